"""What each key of `runtime` does to a prediction."""

import pytest

GIB = 2**30


@pytest.fixture
def explain(meshwright, write_plan):
    def explain(layout, runtime, *, tokens=4096, gpu="h100", nodes=1, status=0, **sections):
        plan = write_plan(
            model="llama3-8b",
            cluster={"gpu": gpu, "nodes": nodes},
            workload={"seq_len": tokens, "global_batch": 16},
            layout=layout,
            runtime=runtime,
            **sections,
        )
        return meshwright.json("explain", plan, status=status)

    return explain


def sign(change):
    return (change > 0) - (change < 0)


TP, DP = {"tp": 2, "dp": 4}, {"dp": 8, "zero": 1}


@pytest.mark.parametrize(
    ("key", "value", "layout", "time", "memory"),
    [
        ("attention", "standard", DP, 1, 1),
        ("attention", "flash2", DP, 1, 0),
        ("fused_kernels", False, DP, 1, 1),
        ("overlap_dp", False, DP, 1, 0),
        ("overlap_dp", False, {"dp_shard": 8}, 1, -1),
        ("overlap_tp", True, TP, -1, 0),
        ("grad_dtype", "bf16", DP, -1, -1),
        ("matmul_dtype", "fp8", DP, -1, -1),
        ("compile_regions", True, {"tp": 8}, -1, 0),
        ("overlap_tp_backward", True, TP, -1, 0),
        ("overlap_pp", True, {"pp": 4, "dp": 2, "virtual_stages": 2}, -1, 0),
        ("regather_tp", True, TP, 1, -1),
        ("recompute_whole_layer", True, DP | {"recompute": "full"}, 1, 0),
        ("fused_projections", True, TP, -1, 0),
        ("fused_accumulation", True, DP, -1, 0),
        ("ddp_buckets", True, DP, 0, 1),
        ("fp32_logit_copies", 1, DP, 1, 1),
    ],
)
def test_each_key_moves_time_and_memory_as_it_should(explain, key, value, layout, time, memory):
    usual, changed = explain(layout, {}), explain(layout, {key: value})
    assert sign(changed["step_time_s"] - usual["step_time_s"]) == time
    assert sign(changed["memory_bytes"] - usual["memory_bytes"]) == memory


def test_standard_attention_saves_two_bytes_a_score_unless_it_is_recomputed(explain):
    def extra(recompute):
        layout = DP | {"recompute": recompute}
        standard = explain(layout, {"attention": "standard"})
        return standard["memory_bytes"] - explain(DP, {})["memory_bytes"]

    layer = 2 * 32 * 4096**2
    assert extra("none") == pytest.approx(32 * layer, rel=0.02)
    assert extra("selective") < 4 * layer


def test_small_kernels_wait_for_the_host(explain):
    short, long = (explain({"tp": 8}, {}, tokens=tokens) for tokens in (256, 512))
    assert long["step_time_s"] == pytest.approx(short["step_time_s"], rel=0.01)
    assert short["time"]["launching_s"] > short["step_time_s"] / 2


def test_stages_reduce_their_gradients_at_the_same_time(explain):
    layout = {"pp": 4, "dp": 2, "zero": 1}
    slow, fast = (
        explain(layout, {}, gpu={"from": "h100", "nvlink": rate}, tokens=16)
        for rate in ("1GB/s", "500GB/s")
    )
    busy = slow["time"]["groups"]["fsdp"]["busy_s"]
    assert 0.8 * busy < slow["step_time_s"] - fast["step_time_s"] < 1.3 * busy


def test_a_framework_sets_defaults_that_the_plan_may_change(explain):
    usual = explain(TP, {}, framework="megatron")["memory_bytes"]
    assert explain(TP, {"regather_tp": True}, framework="megatron")["memory_bytes"] == usual
    assert explain(TP, {"regather_tp": False}, framework="megatron")["memory_bytes"] > usual + GIB


def test_what_the_gpu_lacks_is_named(explain):
    (found,) = explain(DP, {"matmul_dtype": "fp8"}, gpu="a100-80gb", status=2)["diagnostics"]
    assert (found["line"], found["message"]) == (5, "this GPU has no fp8")
    report = explain(DP, {"attention": "flash3"}, gpu="a100-80gb")
    assert report["diagnostics"][0]["severity"] == "warning"
    assert report["step_time_s"] == explain(DP, {}, gpu="a100-80gb")["step_time_s"]


def test_stages_send_only_once_what_every_tp_rank_holds(explain):
    def network_bytes(split, scatter):
        layout = {"pp": 2, "tp": 8, "tp_sequence_parallel": split}
        return explain(layout, {"scatter_pp": scatter}, nodes=2)["sent_bytes"]["network"]

    assert network_bytes(False, False) == 8 * network_bytes(False, True)
    assert network_bytes(True, False) == network_bytes(True, True) == network_bytes(False, True)


@pytest.mark.parametrize(
    ("runtime", "layout"),
    [
        ({"overlap_dp": False}, {"dp": 2, "zero": 0}),
        ({"overlap_dp": False}, {"pp": 2, "dp_replicate": 2, "dp_shard": 2, "zero": 1}),
        ({"overlap_dp": False}, {"dp_replicate": 2, "dp_shard": 2, "zero": 3}),
        ({"regather_tp": True}, {"tp": 2, "pp": 2, "schedule": "zero_bubble"}),
        ({"regather_tp": True}, {"tp": 2, "recompute": "selective"}),
        ({"recompute_whole_layer": True}, {"tp": 2, "ring": 2, "recompute": "full"}),
        ({"fused_projections": True, "overlap_tp_backward": True, "regather_tp": True}, {"tp": 2}),
        ({"scatter_pp": True}, {"pp": 2, "tp": 2, "tp_sequence_parallel": False}),
        ({"attention": "standard"}, {"ulysses": 2, "recompute": "selective"}),
    ],
)
def test_keys_that_change_the_program_keep_its_numbers(
    meshwright, write_plan, tiny, runtime, layout
):
    assert meshwright.json("check", write_plan(**tiny, layout=layout, runtime=runtime))["parity"][
        "ok"
    ]


def test_run_reports_the_values_that_it_used(meshwright, write_plan, tiny):
    plan = write_plan(**tiny, runtime={"overlap_dp": False, "grad_dtype": "bf16"})
    used = meshwright.json("run", plan, "--device", "cpu", "--steps", 1)["runtime"]
    assert (used["overlap_dp"], used["grad_dtype"]) == (False, "fp32")


@pytest.mark.parametrize("split", [False, True])
def test_run_follows_the_keys_that_change_the_ops(meshwright, write_plan, tiny, split):
    keys = ["fused_projections", "overlap_tp_backward", "regather_tp", "scatter_pp"]
    layout = {"pp": 2, "tp": 2, "tp_sequence_parallel": split}
    plan = write_plan(**tiny, layout=layout, runtime=dict.fromkeys(keys, True))
    report = meshwright.json("run", plan, "--device", "cpu", "--steps", 1, "--verify")
    assert all(report["runtime"][key] for key in keys)
    assert report["parity"]["ok"]
