"""Ranges, verdicts, the first choice of `plan`, and the figures of a whole training run."""

import pytest

JOB = {
    "model": "llama3-8b",
    "cluster": {"gpu": "h100"},
    "workload": {"seq_len": 8192, "global_batch": 32},
}
FSDP = {"layout": {"dp_shard": 8}}


def with_memory(free):
    return {"cluster": {"gpu": {"from": "h100", "memory": f"{free}B", "context_memory": 0}}}


def test_the_verdict_follows_the_range_of_memory(meshwright, write_plan):
    low, high = meshwright.json("explain", write_plan(**JOB | FSDP))["memory_range_bytes"]
    for free, verdict, rules, status in [
        (high + 1, "fits", [], 0),
        (high - 2, "tight", ["memory.tight"], 0),
        (low + 1, "tight", ["memory.tight"], 0),
        (low - 2, "no", ["memory.does_not_fit"], 1),
    ]:
        plan = write_plan(**JOB | FSDP | with_memory(free))
        report = meshwright.json("explain", plan)
        assert (report["verdict"], report["fits"]) == (verdict, verdict != "no")
        found = meshwright.faults("check", plan, "--numeric", "off", status=status)
        assert [rule for rule, _ in found] == rules


def test_a_tight_layout_is_listed_but_first_only_where_no_other_fits(meshwright, write_plan):
    _, high = meshwright.json("explain", write_plan(**JOB | FSDP))["memory_range_bytes"]
    fixed = {"dp_shard": 8, "zero": 3, "micro_batch_size": 1}
    job = JOB | with_memory(high - 2)
    first, second, *_ = meshwright.json("plan", write_plan(**job, layout=fixed))["plans"]
    assert (first["verdict"], second["verdict"]) == ("fits", "tight")
    assert second["step_time_s"] < first["step_time_s"]

    fixed |= {
        "recompute": "none",
        "offload": "none",
        "offload_optimizer": False,
        "offload_activations": False,
    }
    plan = write_plan(**job, layout=fixed)
    assert meshwright.json("plan", plan)["plans"][0]["verdict"] == "tight"
    assert "TIGHT" in meshwright("plan", plan).stdout


def test_a_tie_goes_to_the_simpler_layout_however_many_are_listed(meshwright, examples):
    plan = examples / "llama3-70b.yaml"
    plans = meshwright.json("plan", plan)["plans"]
    roomy = [each for each in plans if each["verdict"] == "fits"]
    fastest = min(each["step_time_s"] for each in roomy)

    def axes(each):
        return sum(each["layout"][axis] > 1 for axis in ("pp", "ring", "ulysses", "tp"))

    tie = [each for each in roomy if each["step_time_s"] <= 1.02 * fastest]
    assert plans[0] in tie
    assert axes(plans[0]) == min(map(axes, tie))
    assert meshwright.json("plan", plan, "--top", 1)["plans"] == plans[:1]


def test_a_range_is_wider_where_it_says_why(meshwright, write_plan):
    def width_and_reasons(**cluster):
        report = meshwright.json("explain", write_plan(**JOB | FSDP | {"cluster": cluster}))
        low, high = report["time_range_s"]
        assert low < report["step_time_s"] < high
        return high / low, " ".join(report["time_range_reasons"])

    usual, reasons = width_and_reasons(gpu="h100")
    assert not reasons
    width, reasons = width_and_reasons(gpu="h100", nodes=8, gpus_per_node=1, network="10Gb/s")
    assert width > 1.1 * usual
    assert "waiting for other ranks" in reasons
    width, reasons = width_and_reasons(gpu="a6000")
    assert width > usual
    assert "this GPU" in reasons


def test_the_kinds_of_kernel_add_up_to_compute(meshwright, write_plan):
    job = JOB | {"model": "qwen3-30b-a3b", "layout": {"dp_shard": 8, "ep": 8}}
    time = meshwright.json("explain", write_plan(**job))["time"]
    assert min(time["kernels_s"].values()) > 0
    assert sum(time["kernels_s"].values()) == pytest.approx(time["compute_s"] - time["launching_s"])


def test_sizes_give_days_cost_and_efficiency(meshwright, write_plan, tmp_path):
    plan = write_plan(
        model="llama3-70b",
        cluster={"gpu": "h100", "gpus": [1, 64, 128], "price": 2.5},
        workload={"seq_len": 4096, "global_batch": 256, "tokens": 1e12},
    )
    none, small, large = meshwright.json("plan", plan, "-o", "best.yaml")["sizes"]
    assert (none["gpus"], none["plans"]) == (1, [])
    assert "no layout fits" in none["why_none"]
    for size in (small, large):
        first = size["plans"][0]
        hours = 1e12 / (256 * 4096) * first["step_time_s"] / 3600
        assert first["days"] == pytest.approx(hours / 24)
        assert first["cost"] == pytest.approx(hours * size["gpus"] * 2.5)
    assert small["efficiency"] == 1
    assert large["efficiency"] == pytest.approx(
        small["plans"][0]["cost"] / large["plans"][0]["cost"]
    )
    assert meshwright.json("explain", tmp_path / "best.yaml")["days"] == small["plans"][0]["days"]


def test_it_says_when_fewer_gpus_are_faster(meshwright, write_plan):
    def report_on(gpus):
        return meshwright.json(
            "plan", write_plan(**JOB | {"cluster": {"gpu": "h100", "gpus": gpus}})
        )

    awkward = report_on(17)
    assert awkward["fewer_gpus"]["gpus"] == 16
    assert awkward["fewer_gpus"]["step_time_s"] < awkward["plans"][0]["step_time_s"]
    assert "fewer_gpus" not in report_on(16)


def test_pruning_keeps_what_recomputes_in_order_to_offload_less(meshwright, write_plan):
    plan = write_plan(**JOB, layout={"offload_activations": True})
    pruned, whole = (
        meshwright.json("plan", plan, "--top", 3, *more) for more in ([], ["--exhaustive"])
    )
    assert pruned["plans"] == whole["plans"]
