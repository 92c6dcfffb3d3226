"""Programs as text: the manual's example, and what `explain --program` prints."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/program.md").read_text()
SWAPPED = re.findall(r"```text\n(.*?)```", PAGE, re.DOTALL)[0]
BIAS, WEIGHT = (f"  all_reduce[%{name}] {{group = dp}}\n" for name in ("bias", "weight"))
MENDED = SWAPPED.replace(WEIGHT + BIAS, BIAS + WEIGHT)
H100 = ("--set", "cluster.gpu=h100")


def test_the_manuals_example_is_diagnosed_and_once_mended_is_costed(meshwright, tmp_path):
    for command in (["check"], ["explain", *H100]):
        (fault,) = meshwright.json(*command, "-", input=SWAPPED, status=1)["diagnostics"]
        assert fault["rule"] == "schedule.mismatch"
        assert f"> {fault['message']}\n" in PAGE

    assert meshwright("check", "-", input=MENDED).stdout.startswith("ok")
    report = meshwright.json("explain", "-", *H100, "--trace", "trace.json", input=MENDED)
    assert report["step_time_s"] > 2e12 / 989e12
    assert report["memory_bytes"] == 4 * 4097 * 4096
    assert report["ranks"][1]["groups"]["dp"]["sent_bytes"] == 4 * 4097 * 4096
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "all_reduce dp" for event in events) == 4


def test_a_printed_program_costs_what_its_plan_does(meshwright):
    plan = ROOT / "configs/examples/llama3-8b-one-node.yaml"
    text = meshwright("explain", plan, "--program").stdout
    assert meshwright.json("explain", plan, "--program")["program"] == text
    assert meshwright("explain", "-", "--program", input=text).stdout == text
    planned = meshwright.json("explain", plan)
    costed = meshwright.json("explain", "-", *H100, input=text)
    assert costed["step_time_s"] == pytest.approx(planned["step_time_s"], rel=0.01)
    assert costed["memory_bytes"] == pytest.approx(planned["memory_bytes"])


def test_bad_text_and_a_missing_cluster_are_refused(meshwright):
    misspelt = MENDED.replace("wait(%bias)", "wait(%bais)")
    assert meshwright.faults("check", "-", input=misspelt, status=2) == [("input.value", 8)]
    assert "cluster.gpu" in meshwright("explain", "-", input=MENDED, status=2).stderr


MAKE = '%x: fp32[8], %y: fp32[8] = opaque {name = "make"}\n'


@pytest.mark.parametrize(
    ("ops", "status", "rule"),
    [
        (f"{MAKE}all_reduce[%x] all_reduce[%y] wait(%x, %y)", 2, "input.value"),
        (f"{MAKE}%z: fp32[32] = all_gather(%x) wait(%x)", 2, "input.value"),
        (f"{MAKE}release(%x) release(%x)", 2, "input.value"),
        ("%x: fp32[world(4, 4, 4, 8)] all_reduce[%x] {group = tp} wait(%x)", 1, "shape.collective"),
    ],
)
def test_a_program_that_would_be_misjudged_is_refused(meshwright, ops, status, rule):
    text = f"program ranks 4\ngroup tp = 2:1\nrole [0..3] {{\n{ops}\n}}"
    assert [found for found, _ in meshwright.faults("check", "-", input=text, status=status)] == [
        rule
    ]
