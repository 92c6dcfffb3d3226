"""`run` with the ranks started here."""

import json
import math
from itertools import pairwise

import pytest

CPU = ("--device", "cpu", "--steps", "2")
TWO_CPUS = {"gpu": "cpu", "gpus": 2}


@pytest.mark.parametrize(
    ("layout", "groups"),
    [
        ({}, []),
        ({"pp": 2, "tp": 2, "micro_batch_size": 2}, ["pp", "tp"]),
        ({"dp_shard": 2, "ulysses": 2, "micro_batch_size": 2}, ["dp_sp", "fsdp", "ulysses"]),
        ({"tp": 2, "dp": 2, "tp_sequence_parallel": False}, ["dp_sp", "tp"]),
        ({"pp": 3, "schedule": "gpipe"}, ["pp"]),
    ],
)
def test_every_rank_equals_the_oracle(meshwright, write_plan, tiny, layout, groups):
    report = meshwright.json("run", write_plan(**tiny, layout=layout), "--verify", *CPU)
    assert report["parity"]["ok"]
    assert report["parity"]["ranks"] == report["world_size"] == len(report["ranks"])
    assert report["warmup"] == {"groups": groups, "device": "cpu"}
    assert (report["backend"], report["device"]) == ("gloo", "cpu")


def test_later_steps_train_to_the_same_losses_as_one_rank(meshwright, write_plan, tiny):
    tiny["workload"]["dtype"] = "fp32"

    def losses(**layout):
        return meshwright.json("run", write_plan(**tiny, layout=layout), *CPU)["losses"]

    assert losses(pp=2, dp_shard=2) == pytest.approx(losses(), rel=1e-5)


@pytest.mark.parametrize("schedule", ["1f1b", "zero_bubble_v"])
def test_receives_that_start_early_change_no_loss(meshwright, write_plan, tiny, schedule):
    tiny["model"] |= {"layers": 4, "tied_embeddings": False}

    def losses(overlap):
        layout = {"pp": 2, "schedule": schedule}
        plan = write_plan(**tiny, layout=layout, runtime={"overlap_pp": overlap})
        return meshwright.json("run", plan, *CPU)["losses"]

    assert losses(True) == losses(False)


def test_the_report_puts_measured_beside_predicted(meshwright, write_plan, tiny, tmp_path):
    plan = write_plan(**tiny, cluster=TWO_CPUS, layout={"tp": 2})
    text = meshwright("run", plan, *CPU, "-o", "out/run.json")
    assert any(f"step {step} of 2" in text.stderr for step in (1, 2))
    assert text.stdout.splitlines()[2].split() == ["measured", "predicted"]

    report = json.loads((tmp_path / "out/run.json").read_text())
    explained = meshwright.json("explain", plan)
    assert (report["format"], report["version"]) == ("meshwright-run", 1)
    # The executor fuses no kernels on the CPU, and the prediction beside it knows that.
    unfused = "runtime={fused_kernels: false, fused_accumulation: false, fp32_logit_copies: 2}"
    as_run = meshwright.json("explain", plan, "--set", unfused)["step_time_s"]
    assert report["predicted"]["step_time_s"] == pytest.approx(as_run, rel=0.02)
    assert as_run > 1.1 * explained["step_time_s"]
    assert report["memory_bytes"] == pytest.approx(explained["memory_bytes"], rel=0.15)
    assert report["step_time_s"] == pytest.approx(sum(report["step_times_s"]) / 2)
    assert report["tokens_per_s"] == pytest.approx(32 * 8 / report["step_time_s"])
    flops = explained["mfu"] * explained["step_time_s"]
    assert report["mfu"] * report["step_time_s"] == pytest.approx(flops)
    assert report["time"]["collective_s"] > 0


def test_a_trace_has_every_rank_and_no_overlap_on_a_thread(meshwright, write_plan, tiny, tmp_path):
    meshwright("run", write_plan(**tiny, layout={"dp_shard": 2}), *CPU, "--trace", "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert {span["pid"] for span in spans} == {0, 1}
    assert {"linear", "all_gather fsdp", "wait all_gather fsdp"} <= {s["name"] for s in spans}
    spans.sort(key=lambda span: (span["pid"], span["tid"], span["ts"]))
    for first, second in pairwise(spans):
        if (first["pid"], first["tid"]) == (second["pid"], second["tid"]):
            assert first["ts"] + first["dur"] <= second["ts"] + 0.002


def test_a_disk_that_fills_does_not_lose_the_report(meshwright, write_plan, tiny):
    report = meshwright.json("run", write_plan(**tiny), *CPU, "-o", "/dev/full", status=2)
    assert len(report["step_times_s"]) == 2


def test_top_ranks_layouts_by_what_it_measured(meshwright, write_plan, tiny):
    plan = write_plan(**tiny, cluster=TWO_CPUS)
    report = meshwright.json("run", plan, "--top", 3, *CPU)
    times = [run["step_time_s"] for run in report["runs"]]
    assert times == sorted(times)
    assert report["layout"] == report["runs"][0]["layout"]
    planned = meshwright.json("plan", plan, "--top", 3)["plans"]
    assert {str(run["layout"]) for run in report["runs"]} == {str(p["layout"]) for p in planned}


@pytest.mark.parametrize("rank", [0, 500, 1000])
def test_solo_runs_one_rank_of_a_large_plan(meshwright, write_plan, rank):
    plan = write_plan(
        model={"family": "llama", "layers": 4, "hidden": 256, "heads": 8, "ffn": 512, "vocab": 999},
        cluster={"gpu": "h100", "nodes": 128},
        workload={"seq_len": 64, "global_batch": 256, "dtype": "fp32"},
        layout={"pp": 4, "dp": 32, "tp": 8, "zero": 1},
    )
    report = meshwright.json("run", plan, "--solo", rank, *CPU)
    assert report["world_size"] == 1024
    assert report["solo"] == {
        "rank": rank,
        "measured": ["compute", "memory"],
        "modelled": ["collective", "waiting"],
    }
    stage = meshwright.json("explain", plan)["stages"][rank // 256]
    assert report["memory_bytes"] == pytest.approx(stage["memory_bytes"], rel=0.15)
    parts = [report["time"][part] for part in ("compute_s", "collective_s", "waiting_s")]
    assert min(parts) > 0
    assert math.isclose(sum(parts), report["step_time_s"])


def test_a_plan_that_does_not_fit_runs_only_as_its_twin(meshwright, write_plan):
    plan = write_plan(
        model="llama3-70b",
        cluster={"gpu": "h100", "gpus": 2},
        workload={"seq_len": 8192, "global_batch": 8},
        layout={"tp": 2},
    )
    refused = meshwright("run", plan, *CPU, status=1)
    assert "memory.does_not_fit" in refused.stderr
    assert "starting" not in refused.stderr
    report = meshwright.json("run", plan, "--twin", "--verify", *CPU)
    assert report["parity"]["ok"]
    assert [found["severity"] for found in report["diagnostics"]] == ["warning"]


@pytest.mark.parametrize(
    ("changes", "flags", "status", "rule"),
    [
        ({"layout": {"tp": 3}}, ["--twin"], 1, "shape.heads"),
        ({"layout": {"tp": 2}}, ["--solo", "2"], 2, "input.solo"),
        ({}, ["--device", "tpu"], 2, "input.device"),
        ({}, ["--device", "cuda:99"], 2, "input.device"),
        ({"model": "llama3-8b"}, ["--verify"], 2, "input.limit"),
        ({"model": "llama3-405b"}, ["--device", "cpu"], 1, "memory.out_of_memory"),
    ],
)
def test_what_cannot_run_is_not_started(
    meshwright, write_plan, tiny, tmp_path, changes, flags, status, rule
):
    (tmp_path / "old.json").write_text("kept")
    result = meshwright(
        "run", write_plan(**tiny | changes), *flags, "-o", "old.json", "--force", status=status
    )
    assert f"error[{rule}]" in result.stderr
    assert "starting" not in result.stderr
    assert (tmp_path / "old.json").read_text() == "kept"
