"""The explorer's real window, under Xvfb."""

import shutil
import struct
from contextlib import ExitStack

import pytest
import yaml
from desktop import display, explorer
from scripts import MEGATRON

SIZE = "1280x720"
JOB = """\
# Two nodes.
model: llama3-8b
cluster: {gpu: h100, nodes: 2}  # rented
workload: {seq_len: 4096, global_batch: 32}
layout: {pp: 2, tp: 4, ring: 1, ulysses: 1}
expect: {min_mfu: 0.01}
"""
COMPLETE = JOB.replace("ring: 1", "dp: 2, zero: 1, ring: 1")

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


@pytest.fixture(scope="module")
def variables():
    with display(SIZE) as variables:
        yield variables


@pytest.fixture
def open_window(meshwright, variables, tmp_path):
    with ExitStack() as stack:

        def open_window(text):
            (tmp_path / "plan.yaml").write_text(text)
            return stack.enter_context(
                explorer(meshwright.program, tmp_path, SIZE, "plan.yaml", variables=variables)
            )

        yield open_window


def open_file(window, path):
    window.press("ctrl+o")
    window.until(lambda frame: "path" in frame["widgets"])
    window.press("ctrl+a")
    window.type(path.name)
    return window.press("Return")


def test_a_saved_plan_costs_what_the_window_showed(meshwright, open_window, tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text(JOB)
    window = open_window(COMPLETE.replace("nodes: 2", "nodes: 1").replace("dp: 2", "dp: 1"))
    open_file(window, job)
    best = window.until(lambda frame: frame["layout"] and frame["layout"]["dp"] == 2)
    assert not best["edited"]

    window.click("candidate.2")
    picked = window.until(lambda frame: frame["edited"])
    assert picked["layout"] != best["layout"]
    assert picked["step_time_s"] >= best["step_time_s"]

    outermost, *_, innermost = picked["layout"]["order"]
    window.drag(f"order.{innermost}", onto=f"order.{outermost}")
    moved = window.until(lambda frame: frame["layout"]["order"][0] == innermost)
    assert moved["step_time_s"] > picked["step_time_s"]

    window.press("ctrl+z")
    undone = window.until(lambda frame: frame["layout"] == picked["layout"])
    assert undone["step_time_s"] == picked["step_time_s"]
    window.press("ctrl+y")
    window.until(lambda frame: frame["layout"] == moved["layout"])
    window.press("ctrl+s")
    window.until(lambda frame: not frame["edited"])
    window.send("key", "ctrl+q")
    assert window.process.wait(60) == 0

    assert meshwright.json("check", job, "--numeric", "off")["ok"]
    explained = meshwright.json("explain", job)
    assert explained["layout"]["order"] == moved["layout"]["order"]
    assert explained["step_time_s"] == moved["step_time_s"]
    assert explained["reserved_bytes"] == pytest.approx(moved["reserved_bytes"], abs=1)
    assert yaml.safe_load(job.read_text())["expect"] == {"min_mfu": 0.01}
    assert "# rented" in job.read_text()


def test_a_script_opens_as_a_new_plan_and_is_not_saved_over(open_window, tmp_path):
    script = tmp_path / "train.sh"
    script.write_text(MEGATRON)
    window = open_window(COMPLETE)
    open_file(window, script)
    window.until(lambda frame: frame["layout"] and frame["layout"]["dp"] == 4)
    window.press("ctrl+s")
    window.until(lambda frame: "path" in frame["widgets"])
    window.press("ctrl+a")
    window.type(script.name)
    window.click("Replace")
    assert window.until(lambda frame: frame["notice"])["notice"] == ["input.overwrite"]
    assert script.read_text() == MEGATRON


def test_work_survives_a_bad_file_and_is_dropped_only_when_asked(open_window, tmp_path):
    (tmp_path / "bad.yaml").write_text("layout: {tpp: 2}")
    window = open_window(COMPLETE)
    window.click("Wiring")
    window.click("wiring.data_world")
    window.type("3")
    window.press("Return")
    edited = window.until(lambda frame: any(rule.startswith("data.") for rule in frame["problems"]))

    open_file(window, tmp_path / "bad.yaml")
    window.click("Discard")
    refused = window.until(lambda frame: frame["notice"])
    assert refused["notice"] == ["input.unknown_key"]
    assert refused["edited"]
    assert refused["problems"] == edited["problems"]
    window.press("Escape")

    window.press("ctrl+q")
    window.point("Discard")
    window.send("click", 1)
    assert window.process.wait(60) == 0
    assert (tmp_path / "plan.yaml").read_text() == COMPLETE


def test_escape_and_undo_in_a_field_bring_back_all_that_typing_changed(open_window):
    window = open_window(COMPLETE.replace("zero: 1", "zero: 1, schedule: gpipe"))
    before = window.until(lambda frame: frame["layout"])["layout"]
    for keys in ("Escape", "ctrl+z"):
        window.click("layout.pp")
        window.press("ctrl+a")
        window.type("1")
        window.until(lambda frame: frame["layout"]["pp"] == 1)
        window.press(keys)
        assert not window.until(lambda frame: frame["layout"] == before)["edited"]


@pytest.mark.parametrize("view", ["mesh", "costs", "timeline", "compare"])
def test_a_screenshot_has_the_size_asked_for(meshwright, variables, tmp_path, view):
    (tmp_path / "plan.yaml").write_text(COMPLETE)
    flags = ("--view", view, "--size", "900x600", "--screenshot", "shot.png")
    meshwright("ui", "plan.yaml", *flags, env=variables)
    image = (tmp_path / "shot.png").read_bytes()
    assert image.startswith(b"\x89PNG")
    assert struct.unpack(">II", image[16:24]) == (900, 600)
    # An empty window would take a few kilobytes.
    assert len(image) > 30_000
