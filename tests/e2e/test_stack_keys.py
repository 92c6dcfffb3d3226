"""What today's stacks do: each key's cost against arithmetic, and its ops against a single rank."""

import pytest

LAYER_MATRICES = 32 * (2 * 4096 * 4096 + 2 * 4096 * 1024 + 3 * 4096 * 14336)
PARAMETERS = 8_030_261_248


@pytest.fixture
def explain(meshwright, write_plan):
    def explain(layout=None, runtime=None, model="llama3-8b", cluster=None, **workload):
        plan = write_plan(
            model=model,
            cluster={"gpu": "h100"} | (cluster or {}),
            workload={"seq_len": 4096, "global_batch": 16} | workload,
            layout=layout or {"dp": 8},
            runtime=runtime,
        )
        return meshwright.json("explain", plan)

    return explain


def held(report, use):
    return report["stages"][0][f"{use}_bytes"]


@pytest.mark.parametrize(("dtype", "each"), [("fp32", 8), ("bf16", 4), ("int8", 2)])
def test_the_optimizer_keeps_two_moments_in_its_type(explain, dtype, each):
    assert held(explain(runtime={"optimizer_dtype": dtype}), "optimizer") == each * PARAMETERS


def test_muon_keeps_one_moment_of_the_layers_and_takes_longer(explain):
    adamw, muon = explain(), explain(runtime={"optimizer": "muon"})
    saved = held(adamw, "optimizer") - held(muon, "optimizer")
    assert saved == pytest.approx(4 * LAYER_MATRICES, rel=1e-3)
    assert muon["step_time_s"] > adamw["step_time_s"]


def test_without_master_weights_there_is_one_copy_in_16_bits(explain):
    assert held(explain(), "weights") == 6 * PARAMETERS
    assert held(explain(runtime={"master_weights": False}), "weights") == 2 * PARAMETERS


def test_an_optimizer_in_the_backward_pass_never_holds_all_gradients(explain):
    def peak(**runtime):
        return explain({"dp": 8, "recompute": "full"}, runtime, global_batch=8, seq_len=512)[
            "memory_bytes"
        ]

    assert peak() - peak(optimizer_in_backward=True) > 0.85 * 4 * PARAMETERS


def test_weights_gathered_in_fp8_halve_the_layers_traffic(explain):
    def sent(**more):
        report = explain({"dp_shard": 8}, {"matmul_dtype": "fp8"} | more, global_batch=8)
        return report["time"]["groups"]["fsdp"]["sent_bytes"]

    # A byte less in each of two gathers, of which a rank sends seven eighths.
    assert sent() - sent(gather_dtype="fp8") == pytest.approx(2 * LAYER_MATRICES * 7 / 8, rel=1e-3)


def test_fp8_saves_and_gathers_the_inputs_of_products_in_one_byte(explain):
    wide, narrow = (explain({"tp": 8}, {"matmul_dtype": each}) for each in ("bf16", "fp8"))
    assert held(narrow, "activations") < 0.9 * held(wide, "activations")
    sent = [each["time"]["groups"]["tp"]["sent_bytes"] for each in (wide, narrow)]
    assert 0.74 < sent[1] / sent[0] < 0.9


def test_deepep_sends_a_token_once_to_each_rank_and_crosses_the_network_less(explain):
    def experts(**runtime):
        report = explain(
            {"dp": 16, "ep": 16}, runtime, "qwen3-30b-a3b", {"nodes": 2}, global_batch=32
        )
        return report["time"]["groups"]["ep_etp"]

    plain, deepep = experts(), experts(ep_dispatch="deepep")
    ranks_reached = 16 * (1 - (15 / 16) ** 8)
    assert deepep["sent_bytes"] / plain["sent_bytes"] == pytest.approx(ranks_reached / 8, rel=1e-3)
    assert deepep["busy_s"] < 0.5 * plain["busy_s"]
    overlapped = experts(ep_dispatch="deepep", overlap_ep=True)
    assert overlapped["busy_s"] == deepep["busy_s"]
    assert overlapped["exposed_s"] < 0.5 * deepep["exposed_s"]


def test_packed_documents_shorten_attention_alone(explain):
    whole, packed = (
        explain(seq_len=65536, **more)["time"]["kernels_s"]
        for more in ({}, {"document_len": 16384})
    )
    assert packed["attention"] == pytest.approx(whole["attention"] / 4, rel=0.15)
    assert packed["gemms"] == whole["gemms"]


def test_offloaded_activations_move_to_the_host_by_their_share(explain):
    none, half, whole = (
        explain({"dp": 8, "offload_activations": each}) for each in (False, 0.5, True)
    )
    saved = [held(none, "activations") - held(each, "activations") for each in (half, whole)]
    assert saved[0] == pytest.approx(saved[1] / 2, rel=0.1)
    assert none["host_bytes"] == 0
    assert whole["host_bytes"] == 2 * half["host_bytes"] >= 8 * saved[1]


def test_grace_takes_offloaded_activations_faster_than_pcie(explain):
    def copying(gpu):
        report = explain({"dp": 8, "offload_activations": True}, cluster={"gpu": gpu})
        return report["time"]["groups"]["host"]["busy_s"]

    assert copying("gb200") < copying("b200") / 3


def test_a_power_cap_slows_products_and_a_higher_limit_changes_nothing(explain):
    usual, capped, raised = (
        explain(cluster={"gpu": {"from": "h100", "power": each}})["time"]["kernels_s"]
        for each in ("700W", "500W", "1kW")
    )
    assert 1.03 < capped["gemms"] / usual["gemms"] < 700 / 500
    assert capped["other"] == usual["other"]
    assert raised == usual


def test_a_rack_of_gb200_is_one_nvlink_domain(explain):
    report = explain({"dp_shard": 64}, cluster={"gpu": "gb200", "gpus": 64}, global_batch=64)
    assert report["nvlink_domain"] == 72
    assert report["time"]["groups"]["fsdp"]["link"] == "NVLink"


@pytest.mark.parametrize("schedule", ["zero_bubble_v", "dualpipe_v"])
def test_a_v_has_a_smaller_bubble_and_even_memory(explain, schedule):
    plain, folded = (
        explain({"pp": 8, "schedule": each}, global_batch=64) for each in ("1f1b", schedule)
    )
    assert folded["time"]["bubble_s"] < 0.6 * plain["time"]["bubble_s"]
    middle = [stage["activations_bytes"] for stage in folded["stages"][1:]]
    assert max(middle) < 1.25 * min(middle)


CHANGED_OPS = [
    ({"pp": 2, "schedule": "zero_bubble_v"}, {}, {}),
    ({"pp": 2, "dp_shard": 2, "schedule": "dualpipe_v"}, {}, {"clip_norm": 0.1}),
    ({"ring": 3}, {"cp_exchange": "all_gather"}, {"document_len": 5}),
    ({"dp_shard": 2, "offload_activations": True}, {"optimizer_in_backward": True}, {}),
]


@pytest.mark.parametrize(("layout", "runtime", "workload"), CHANGED_OPS)
def test_what_changes_the_ops_equals_one_rank_on_real_processes(
    meshwright, write_plan, layout, runtime, workload
):
    plan = write_plan(
        model={"family": "llama", "layers": 4, "hidden": 16, "heads": 4, "ffn": 24, "vocab": 31},
        workload={"seq_len": 12, "global_batch": 10, "dtype": "fp32"} | workload,
        layout=layout,
        runtime=runtime,
    )
    assert meshwright.json("check", plan)["parity"]["ok"]
    ran = meshwright.json("run", plan, "--device", "cpu", "--verify", "--steps", 2)
    assert ran["parity"]["ok"]


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"runtime": {"gather_dtype": "fp8"}}, "multiplied in it"),
        ({"runtime": {"optimizer_in_backward": True}}, "clipping"),
        ({"layout": {"pp": 8, "schedule": "dualpipe_v"}}, "16 virtual stages"),
        ({"layout": {"pp": 8, "schedule": "zero_bubble_v", "virtual_stages": 4}}, "two chunks"),
        (
            {
                "layout": {
                    "dp": 8,
                    "recompute": "full",
                    "recompute_layers": 0.5,
                    "offload_activations": 0.25,
                }
            },
            "two kinds of layer",
        ),
        ({"cluster": {"gpu": "h100", "nodes": [1, 2]}}, "2 sizes"),
    ],
)
def test_what_cannot_be_is_refused(meshwright, write_plan, sections, words):
    usual = {
        "model": "llama3-8b",
        "cluster": {"gpu": "h100"},
        "workload": {"seq_len": 512, "global_batch": 8, "clip_norm": 1},
        "layout": {"dp": 8},
    }
    status = 2 if "runtime" in sections else 1
    report = meshwright.json("explain", write_plan(**usual | sections), status=status)
    [found] = report["diagnostics"]
    assert words in found["message"]


def test_zero_1_keeps_whole_gradients_even_in_a_step_of_one_pass(explain):
    one, two = (explain({"dp": 8, "zero": 1}, seq_len=512, global_batch=each) for each in (8, 16))
    assert one["memory_bytes"] == two["memory_bytes"]
