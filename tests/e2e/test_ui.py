"""The explorer's real window, under Xvfb."""

import json
import shutil
import struct
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from desktop import display, explorer
from scripts import MEGATRON

SIZE = "1280x720"
SCRIPTS = Path(__file__).parents[1] / "scripts"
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

        def open_window(text, name="plan.yaml"):
            (tmp_path / name).write_text(text)
            return stack.enter_context(
                explorer(meshwright.program, tmp_path, SIZE, name, variables=variables)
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
    window.press("Escape")
    window.press("ctrl+s")
    window.until(lambda frame: "path" in frame["widgets"])
    window.press("ctrl+a")
    window.type(script.name)
    window.click("Replace")
    assert window.until(lambda frame: frame["notice"])["notice"] == ["input.overwrite"]
    assert script.read_text() == MEGATRON


def test_a_better_layout_is_applied_to_a_launch_script(meshwright, open_window, examples, tmp_path):
    original = (examples / "megatron-launch.sh").read_text()
    window = open_window(original, "train.sh")
    own = window.until(lambda frame: frame["candidates"] > 1 and frame["layout"])
    assert own["notice"] == ["input.missing_key"]
    window.click("Close")
    window.click("candidate.1")
    better = window.until(lambda frame: frame["edited"] and frame["layout"] != own["layout"])
    assert better["step_time_s"] < 0.8 * own["step_time_s"]

    window.click("Apply…")
    window.place("Save the script")
    assert (tmp_path / "train.sh").read_text() == original
    window.click("Save the script")
    window.until(lambda frame: frame["status"] == "Saved train.sh" and not frame["edited"])
    given = ("train.sh", "--set", "cluster.gpu=h100")
    assert meshwright.json("check", *given)["parity"]["ok"]
    assert meshwright.json("explain", *given)["step_time_s"] == better["step_time_s"]


def test_a_half_typed_list_or_mapping_leaves_the_window_open(open_window):
    window = open_window(COMPLETE)
    window.click("YAML")
    window.click("source")
    window.press("ctrl+a")
    window.type("{model: wan-tiny, workload: {video: '{'}, layout: {recompute: '['}}")
    window.click("Job")
    window.click("Layout")
    assert window.until(lambda frame: frame["problems"])["edited"]


def test_an_item_of_the_costs_offers_what_shrinks_it(open_window):
    window = open_window(COMPLETE)
    before = window.until(lambda frame: frame["layout"])
    window.click("Costs")
    window.click("cost.waiting for tp")
    window.click("remedy.tp: 2")
    after = window.until(lambda frame: frame["layout"]["tp"] == 2)
    assert after["step_time_s"] < before["step_time_s"]


def test_the_timeline_is_searched_and_takes_a_measured_trace(
    meshwright, open_window, examples, tmp_path
):
    plan = examples / "tiny-four-ranks.yaml"
    meshwright("run", plan, "--device", "cpu", "--steps", 1, "--trace", "trace.json")
    window = open_window(plan.read_text())
    window.click("Timeline")
    window.click("search")
    window.type("swiglu_grad")
    window.until(lambda frame: " ops, " in frame["timeline_totals"])
    x, y = window.place("##streams")
    window.act("mousemove", x, y)
    window.act("mousedown", 3)
    window.act("mousemove", x + 200, y)
    window.act("mouseup", 3)
    window.until(lambda frame: frame["timeline_totals"].startswith("In "))
    window.click("Measured…")
    window.until(lambda frame: "path" in frame["widgets"])
    window.press("ctrl+a")
    window.type("trace.json")
    window.press("Return")
    assert window.until(lambda frame: "##measured" in frame["widgets"])["traced_ranks"] == 4
    window.until(lambda frame: "Measured: " in frame["timeline_totals"])
    open_file(window, tmp_path / "plan.yaml")
    window.until(lambda frame: frame["traced_ranks"] == 0)


def test_a_search_of_a_long_step_says_what_it_counts(open_window):
    window = open_window(COMPLETE.replace("global_batch: 32", "global_batch: 2048"))
    window.click("Timeline")
    window.click("search")
    window.type("attention")
    window.until(lambda frame: "of 1,024 micro-batches" in frame["timeline_totals"])


def test_a_saved_finding_lights_its_ranks(meshwright, open_window, write_plan):
    script = (SCRIPTS / "check/schedule.py", "{pp}", "own-norm")
    flags = ("--format", "json", "--python", sys.executable)
    report = meshwright(
        "check", write_plan(layout={"pp": 2, "dp_shard": 2}), *flags, "--", *script, status=1
    )
    shown = open_window(report.stdout, "report.json").until(lambda frame: frame["problems"])
    assert (shown["problems"], shown["layout"]["pp"]) == (["parity.mismatch", "parity.norm"], 2)
    assert shown["lit_ranks"] > 0


def test_the_report_of_a_failed_hang_is_refused_with_its_cause(meshwright, variables, tmp_path):
    (tmp_path / "dumps").mkdir()
    report = meshwright("hang", "dumps", "--format", "json", status=2)
    (tmp_path / "report.json").write_text(report.stdout)
    refusal = meshwright("ui", "report.json", "--screenshot", "shot.png", env=variables, status=2)
    assert "since `dumps` holds no" in " ".join((refusal.stdout + refusal.stderr).split())


def test_a_recorded_script_costs_what_explain_says(meshwright, variables, write_plan, tmp_path):
    plan = write_plan(cluster={"gpu": "h100", "gpus": 2}, layout={"dp_shard": 2})
    call = ("--python", sys.executable, "--", SCRIPTS / "run/train.py")
    flags = ("--view", "costs", "--screenshot", "shot.png", "--log", "frames.jsonl")
    meshwright("ui", plan, *flags, *call, env=variables)
    shown = json.loads((tmp_path / "frames.jsonl").read_text().splitlines()[-1])
    explained = json.loads(meshwright("explain", plan, "--format", "json", *call).stdout)
    assert shown["step_time_s"] == explained["step_time_s"]
    assert "cost.compute" in shown["widgets"]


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


@pytest.mark.parametrize("view", ["mesh", "costs", "timeline", "scaling", "compare"])
def test_a_screenshot_has_the_size_asked_for(meshwright, variables, tmp_path, view):
    (tmp_path / "plan.yaml").write_text(COMPLETE)
    flags = ("--view", view, "--size", "900x600", "--screenshot", "shot.png")
    meshwright("ui", "plan.yaml", *flags, env=variables)
    image = (tmp_path / "shot.png").read_bytes()
    assert image.startswith(b"\x89PNG")
    assert struct.unpack(">II", image[16:24]) == (900, 600)
    # An empty window would take a few kilobytes.
    assert len(image) > 30_000
