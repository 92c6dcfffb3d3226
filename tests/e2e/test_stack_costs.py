"""Dropout, expert kernels, fp8's casts and gradients' reductions, each against arithmetic."""

import pytest


@pytest.fixture
def explain(meshwright, write_plan):
    def explain(layout, runtime=None, model="llama3-8b", cluster=None, **workload):
        plan = write_plan(
            model=model,
            cluster={"gpu": "h100"} | (cluster or {}),
            workload={"seq_len": 4096, "global_batch": 16} | workload,
            layout=layout,
            runtime=runtime,
        )
        return meshwright.json("explain", plan)

    return explain


@pytest.mark.parametrize(
    ("layout", "masks"),
    [
        ({"dp": 8}, 2 * 32 + 1),
        ({"dp": 8, "recompute": ["norms", "mlp"]}, 2 * 32 + 1),
        ({"dp": 8, "recompute": "full"}, 1),
        ({"dp": 4, "tp": 2}, (2 * 32 + 1) / 2),
    ],
)
def test_hidden_dropout_saves_two_masks_a_layer(explain, layout, masks):
    plain, dropped = (explain(layout, seq_len=16384, hidden_dropout=p) for p in (0, 0.1))
    assert dropped["memory_bytes"] - plain["memory_bytes"] == masks * 16384 * 4096


@pytest.mark.parametrize(("kernel", "each"), [("standard", 2 + 1), ("flash2", 0)])
def test_attention_dropout_saves_a_result_and_a_mask_where_scores_are_saved(explain, kernel, each):
    runtime = {"attention": kernel}
    plain, dropped = (explain({"dp": 8}, runtime, attention_dropout=p) for p in (0, 0.1))
    assert dropped["memory_bytes"] - plain["memory_bytes"] == each * 32 * 32 * 4096**2


def test_a_loop_over_experts_costs_the_host_a_launch_for_each(explain):
    def step(kernel, ep):
        layout, runtime = {"dp": 8, "ep": ep}, {"expert_kernel": kernel}
        return explain(layout, runtime, "qwen3-30b-a3b", seq_len=512, global_batch=8)["step_time_s"]

    # Each of 48 layers has 16 local experts with 3 matrices, and multiplies 3 times with each.
    assert step("loop", 8) - step("grouped", 8) > 48 * 15 * 3 * 3 * 20e-6
    assert step("loop", 4) > 1.5 * step("loop", 8)


def test_fp8_costs_the_host_its_casts(explain):
    usual, fp8 = (explain({"tp": 8}, {"matmul_dtype": t}, seq_len=256) for t in ("bf16", "fp8"))
    assert usual["time"]["launching_s"] > usual["step_time_s"] / 2
    assert 1.05 < fp8["step_time_s"] / usual["step_time_s"] < 1.3


def test_reductions_that_outlast_a_backward_pass_do_not_add_up_over_the_stages(explain):
    def step(overlap):
        layout = {"pp": 8, "dp": 16, "schedule": "gpipe"}
        cluster = {"nodes": 16, "network": "50Gb/s"}
        return explain(layout, {"overlap_dp": overlap}, cluster=cluster, global_batch=128)[
            "step_time_s"
        ]

    assert step(True) < 1.02 * step(False)


def test_a_second_replica_needs_no_more_gradients_than_the_first(explain):
    def gradients(gpus, runtime=None):
        layout = {
            "pp": 8,
            "dp": gpus // 8,
            "ep": 8,
            "zero": 1,
            "offload": "layerwise",
            "recompute": "full",
        }
        report = explain(layout, runtime, "deepseek-v3", {"gpus": gpus}, global_batch=256)
        return report["stages"][-1]["gradients_bytes"]

    assert gradients(128) == pytest.approx(gradients(64), rel=0.001)
    assert gradients(128, {"reduce_in_place": False}) > 1.2 * gradients(64)
