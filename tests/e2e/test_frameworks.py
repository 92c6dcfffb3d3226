"""Each framework's groups, defaults and rules."""

import itertools

import pytest
import yaml
from conftest import ROOT

SIZES = {"layers": 4, "hidden": 32, "heads": 8, "kv_heads": 4, "ffn": 48, "vocab": 64}
LLAMA = {
    "model": {"family": "llama", **SIZES},
    "workload": {"seq_len": 32, "global_batch": 8},
}
MOE = LLAMA | {"model": LLAMA["model"] | {"experts": 4, "top_k": 2, "expert_ffn": 8}}
SAMPLING = {"kind": "denoise", "guidance": True, "global_batch": 2, "text_len": 4}
WAN = {"model": "wan-tiny", "workload": SAMPLING | {"latent": [4, 8, 8]}}
MAGI2 = {"model": "magi2-tiny", "workload": SAMPLING | {"latent": [2, 1, 3], "audio_len": 6}}


@pytest.fixture
def ranks(meshwright, write_plan):
    def call(framework, layout, **sections):
        return meshwright.json("ranks", write_plan(framework=framework, layout=layout, **sections))

    return call


@pytest.mark.parametrize(
    "mesh",
    [(1, 1, 1, 1, 1), (1, 2, 2, 1, 1), (1, 1, 2, 1, 1), (2, 3, 2, 1, 2), (2, 2, 4, 2, 2)],
)
def test_every_data_rank_of_nemo_automodel(ranks, mesh):
    layout = dict(zip(["pp", "dp_replicate", "dp_shard", "cp", "tp"], mesh, strict=True))
    places = itertools.product(*map(range, mesh))
    wanted = [replica * mesh[2] + shard for _, replica, shard, _, _ in places]
    assert ranks("nemo-automodel", layout)["data_rank"] == wanted


@pytest.mark.parametrize(("dp", "tp"), [(1, 1), (1, 4), (4, 1), (3, 4), (6, 2)])
def test_every_data_rank_of_lightning(ranks, dp, tp):
    wanted = [shard for shard in range(dp) for _ in range(tp)]
    assert ranks("lightning", {"dp": dp, "tp": tp})["data_rank"] == wanted


def test_24_samples_over_6_data_ranks(ranks):
    layout = {"pp": 2, "dp_replicate": 3, "dp_shard": 2, "tp": 2, "micro_batch_size": 2}
    report = ranks("nemo-automodel", layout, workload={"global_batch": 12, "samples": 24})
    assert set(report["data_rank"]) == set(range(6))
    assert report["samples"] == [list(range(shard, 24, 6)) for shard in report["data_rank"]]


REPLICAS = "dp_replicate: 2, dp_shard: 2"


@pytest.mark.parametrize(
    ("framework", "layout", "group", "of_rank_0"),
    [
        ("torch", f"{REPLICAS}, ring: 2", "fsdp", [0, 1, 2, 3]),
        ("megatron", REPLICAS, "fsdp", [0, 1, 2, 3]),
        ("deepspeed", REPLICAS, "fsdp", [0, 1, 2, 3]),
        ("megatron", "dp: 4, tp: 2, ep: 2", "ep", [0, 2]),
        ("torchtitan", "dp: 4, tp: 2, ep: 2", "ep", [0, 1]),
        ("torchtitan", f"{REPLICAS}, ep: 2", "expert_fsdp", [0]),
        ("nemo-automodel", f"{REPLICAS}, ep: 2", "expert_fsdp", [0, 2]),
        ("nanotron", "pp: 2, dp: 2, tp: 2", "pp", [0, 4]),
        ("vllm", "pp: 2, dp: 2, tp: 2, ep: 4", "ep", [0, 1, 4, 5]),
        ("vllm-omni", "cfg: 2, ulysses: 3, hsdp: {replicate: 3, shard: 2}", "fsdp", [0, 1]),
        ("xdit", "pp: 2, cfg: 2", "pp", [0, 1]),
        ("fastvideo", "dp: 2, ulysses: 2", "fsdp_replicate", [0, 1, 2, 3]),
    ],
)
def test_groups(ranks, framework, layout, group, of_rank_0):
    assert ranks(framework, yaml.safe_load(f"{{{layout}}}"))["groups"][group][0] == of_rank_0


@pytest.mark.parametrize(
    "file", sorted((ROOT / "configs/frameworks").iterdir()), ids=lambda file: file.stem
)
def test_every_framework_takes_one_rank(meshwright, write_plan, file):
    jobs = {"xdit": WAN | {"model": "wan2.1-14b"}, "vllm-omni": WAN, "fastvideo": WAN}
    plan = write_plan(framework=file.stem, layout={}, **jobs.get(file.stem, LLAMA))
    assert meshwright.faults("check", plan, "--numeric", "off", status=0) == []


DP_PP = "order: [dp, pp, sp, tp], pp: 2, dp: 2"


@pytest.mark.parametrize(
    ("framework", "job", "broken", "area", "nearest"),
    [
        ("megatron", LLAMA, f"{DP_PP}, ring: 2", "mesh", f"{DP_PP}, tp: 2"),
        ("megatron", LLAMA, "pp: 3", "shape", "pp: 3, stage_layers: [1, 2, 1]"),
        ("torchtitan", LLAMA, "tp: 8", "shape", "tp: 4"),
        ("torchtitan", LLAMA, "pp: 4, dp: 4", "schedule", "pp: 4, dp: 4, schedule: gpipe"),
        ("torchtitan", MOE, f"{REPLICAS}, ep: 4", "mesh", f"{REPLICAS}, ep: 2"),
        ("nemo-automodel", LLAMA, "dp_replicate: 2", "mesh", REPLICAS),
        ("lightning", LLAMA, "pp: 2", "mesh", "dp: 2, tp: 2"),
        ("deepspeed", LLAMA, "pp: 2, dp: 2, zero: 2", "mesh", "pp: 2, dp: 2, zero: 1"),
        ("nanotron", LLAMA, "pp: 4, dp: 4", "schedule", "pp: 3, dp: 4"),
        ("nanotron", MOE, "dp: 2, ep: 2", "mesh", "dp: 2"),
        ("vllm", MOE, "dp: 2, tp: 2, ep: 2", "mesh", "dp: 2, tp: 2, ep: 4"),
        ("vllm-omni", WAN, "dp: 2, sp: 2, hsdp: {}", "mesh", "hsdp: {shard: 2}"),
        ("vllm-omni", MAGI2, "dp: 2, sp: 2", "mesh", "dp: 2, sp: 2, offload: layerwise"),
        ("fastvideo", WAN, "dp_shard: 2", "mesh", "hsdp: {shard: 2}"),
        ("xdit", WAN, "tp: 2", "mesh", "ulysses: 2"),
    ],
)
def test_rules(meshwright, write_plan, framework, job, broken, area, nearest):
    def errors(layout, framework, status):
        plan = write_plan(framework=framework, layout=yaml.safe_load(f"{{{layout}}}"), **job)
        found = meshwright.json("check", plan, "--numeric", "off", status=status)["diagnostics"]
        return [each["rule"] for each in found if each["severity"] == "error"]

    assert errors(broken, framework, 1) == [f"{area}.framework"]
    assert errors(broken, "torch", 0) == []
    assert errors(nearest, framework, 0) == []


def test_a_broken_rule_is_worded_and_the_program_still_built(meshwright, write_plan):
    plan = write_plan(framework="torchtitan", layout={"tp": 8}, cluster={"gpu": "h100"}, **LLAMA)
    [found] = meshwright.json("check", plan, "--numeric", "off", status=1)["diagnostics"]
    assert found["message"] == "torchtitan needs `tp | kv_heads`, but tp is 8 and kv_heads is 4"
    assert meshwright.json("explain", plan)["fits"]
