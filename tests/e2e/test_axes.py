"""Video models, rings, experts and offload: in simulation, and on real processes."""

import pytest
import yaml

CPU = ("--device", "cpu", "--steps", 2)
# Wan's block has 27 parameters, and the rest of the model 15.
WAN_PARAMETERS = 2 * 27 + 15


@pytest.fixture(params=["check", "run"])
def verify(request, meshwright):
    """Holds a plan against the oracle, and gives the report."""

    def verify(plan):
        flags = ("--verify", *CPU) if request.param == "run" else ()
        report = meshwright.json(request.param, plan, *flags)
        assert report["parity"]["ok"]
        assert report["parity"]["missing"] == []
        return report

    return verify


@pytest.mark.parametrize("name", ["wan-sp2", "wan-sp2-padded"])
def test_wan_gives_one_ranks_gradient_for_every_parameter(verify, examples, name):
    parity = verify(examples / f"{name}.yaml")["parity"]
    # The outputs, the loss, and each parameter's gradient and update.
    assert (parity["ranks"], parity["tensors"]) == (2, 2 + 2 * WAN_PARAMETERS)


@pytest.mark.parametrize("name", ["offload", "offload-allgather", "hsdp"])
def test_magi2_replays_exactly_and_compiles_once(verify, examples, name):
    report = verify(examples / f"magi2-{name}.yaml")
    assert (report["parity"]["ranks"], report["parity"]["replay_exact"]) == (4, True)
    if "compiles" in report:
        assert report["compiles"][0] > 0
        assert report["compiles"][1] == 0


def test_blocks_of_one_kind_share_their_regions(meshwright, write_plan, tiny):
    def compiles(layers):
        tiny["model"]["layers"] = layers
        plan = write_plan(**tiny, runtime={"compile_regions": True})
        return meshwright.json("run", plan, *CPU)["compiles"]

    assert compiles(1) == compiles(3) == [3, 0]


def test_a_causal_ring_with_an_offloaded_optimizer(verify, write_plan, tiny):
    tiny["workload"]["seq_len"] = 30
    layout = {"ring": 3, "zero": 1, "offload_optimizer": True, "micro_batch_size": 4}
    verify(write_plan(**tiny, layout=layout))


def test_gpt_with_its_tied_embedding_on_two_stages(verify, write_plan, tiny):
    tiny["model"] |= {"family": "gpt", "kv_heads": 8}
    verify(write_plan(**tiny, layout={"pp": 2}))


def test_experts_that_get_no_token(verify, write_plan, tiny):
    # Two routes a rank cannot reach eight experts, and often miss a whole rank.
    tiny["model"] |= {"experts": 8, "top_k": 1, "expert_ffn": 16}
    tiny["workload"] = {"seq_len": 2, "global_batch": 8, "clip_norm": 1.0}
    verify(write_plan(**tiny, layout={"dp": 4, "ep": 4}))


def test_offload_keeps_two_layers_on_the_device(meshwright, write_plan, examples):
    job = yaml.safe_load((examples / "wan-720p.yaml").read_text())
    job["cluster"]["gpus"] = 1
    job["model"] = {"from": job["model"], "parts": ["transformer"]}

    def weights(offload):
        report = meshwright.json("explain", write_plan(**job, layout={"offload": offload}))
        return report["memory_bytes"]

    hidden, ffn = 5120, 13824
    layer_bytes = 2 * (8 * hidden**2 + 2 * hidden * ffn + ffn + 21 * hidden)
    assert weights("none") - weights("layerwise") == pytest.approx(38 * layer_bytes, rel=1e-6)


SMALL = ("--local-tokens", 8, "--heads", 4, "--head-dim", 2, "--iters", 3, "--device", "cpu")


def test_bench_ulysses_reports_both_modes(meshwright):
    report = meshwright.json("bench", "ulysses", "--ulysses", 2, "--ring", 2, *SMALL)
    assert (report["world_size"], report["ulysses_degree"], report["ring_world_size"]) == (4, 2, 2)
    assert report["shape"] == {"bsz": 1, "s_local": 8, "head_cnt": 4, "head_dim": 2}
    assert report["comm_bytes_per_iter_per_rank"] == 4 * 2 * (8 * 4 * 2 * 2)
    ratio = report["uaa_ms_per_iter_max"] / report["strict_ms_per_iter_max"]
    assert report["uaa_over_strict_ratio"] == pytest.approx(ratio)


def test_bench_ulysses_takes_a_plans_shape_and_is_a_gate(meshwright, examples):
    limits = ("--max-ms", "1e-9", "--max-ratio", "1e-9", "--iters", 2, "--device", "cpu")
    report = meshwright.json("bench", "ulysses", examples / "wan-sp2.yaml", *limits, status=1)
    assert report["shape"] == {"bsz": 1, "s_local": 32, "head_cnt": 4, "head_dim": 8}
    rules = [found["rule"] for found in report["diagnostics"]]
    assert rules == ["expect.max_ratio", "expect.max_ms"]


@pytest.mark.parametrize(
    ("flags", "status", "rule"), [((), 2, "input.no_groups"), (("--ulysses", 3), 1, "shape.heads")]
)
def test_bench_ulysses_refuses_what_it_cannot_time(meshwright, flags, status, rule):
    assert meshwright.faults("bench", "ulysses", *flags, status=status) == [(rule, None)]
