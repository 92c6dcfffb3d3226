"""The keys of today's stacks, in the dialects of the frameworks that have them."""

import pytest
import yaml

DENSE = {
    "model": "llama3-8b",
    "cluster": {"gpu": "b200", "gpus": 8},
    "workload": {"seq_len": 4096, "global_batch": 32},
}
SPARSE = DENSE | {"model": "qwen3-30b-a3b"}
SHARDED = {"dp": 8, "zero": 3}
FILES = {
    "torchtitan": "job.py",
    "torchtitan-0.2": "job.toml",
    "nemo-automodel": "job.yaml",
    "deepspeed": "job.json",
}


@pytest.fixture
def round_trip(meshwright, write_plan):
    def round_trip(target, **sections):
        plan = write_plan(framework=target.removesuffix("-0.2"), **sections)
        name = FILES.get(target, "job.sh")
        meshwright("export", plan, "--to", target, "-o", name)
        given = ("--set", "cluster.gpus=8", "--set", f"model={sections['model']}")
        return yaml.safe_load(meshwright("import", name, *given).stdout)

    return round_trip


@pytest.mark.parametrize(
    ("target", "job", "layout", "runtime"),
    [
        ("megatron", DENSE, {"dp": 8, "zero": 1}, {"matmul_dtype": "mxfp8", "gather_dtype": "fp8"}),
        (
            "megatron",
            DENSE,
            {"dp": 8, "zero": 1},
            {"matmul_dtype": "fp8_blockwise", "optimizer_dtype": "bf16"},
        ),
        ("megatron", DENSE, {"dp": 8, "zero": 1}, {"matmul_dtype": "nvfp4", "optimizer": "muon"}),
        (
            "megatron",
            DENSE,
            {"dp": 4, "ring": 2},
            {"cp_exchange": "all_gather", "expandable_segments": True},
        ),
        ("megatron", SPARSE, {"dp": 8, "ep": 8}, {"ep_dispatch": "deepep", "overlap_ep": True}),
        (
            "torchtitan",
            SPARSE,
            SHARDED | {"ep": 8},
            {"ep_dispatch": "deepep", "matmul_dtype": "mxfp8"},
        ),
        (
            "torchtitan",
            DENSE,
            SHARDED,
            {"master_weights": False, "optimizer_dtype": "bf16", "grad_dtype": "bf16"},
        ),
        ("torchtitan-0.2", DENSE, SHARDED, {"matmul_dtype": "fp8", "gather_dtype": "fp8"}),
        (
            "torchtitan-0.2",
            DENSE,
            SHARDED,
            {"matmul_dtype": "fp8_rowwise", "optimizer_in_backward": True},
        ),
        ("torchtitan-0.2", DENSE, SHARDED | {"dp": 4, "ring": 2}, {"cp_exchange": "p2p"}),
        ("nemo-automodel", SPARSE, SHARDED | {"ep": 8}, {"ep_dispatch": "deepep"}),
        ("nemo-automodel", DENSE, SHARDED, {"matmul_dtype": "fp8", "gather_dtype": "fp8"}),
        ("nemo-automodel", DENSE, SHARDED, {"matmul_dtype": "fp8_rowwise"}),
        (
            "deepspeed",
            DENSE,
            SHARDED,
            {"master_weights": False, "optimizer_dtype": "bf16", "optimizer": "muon"},
        ),
    ],
)
def test_runtime_keys_come_back(round_trip, target, job, layout, runtime):
    back = round_trip(target, **job, layout=layout, runtime=runtime)["runtime"]
    assert back.items() >= runtime.items()


@pytest.mark.parametrize(
    ("target", "layout", "key"),
    [
        ("torchtitan", {"pp": 4, "dp": 2, "zero": 1, "schedule": "dualpipe_v"}, "schedule"),
        ("torchtitan", {"pp": 4, "dp": 2, "zero": 1, "schedule": "zero_bubble_v"}, "schedule"),
        ("nemo-automodel", {"pp": 4, "dp": 2, "zero": 1, "schedule": "zero_bubble_v"}, "schedule"),
        ("megatron", {"dp": 8, "zero": 1, "offload_activations": "1/4"}, "offload_activations"),
        ("deepspeed", SHARDED | {"offload": "layerwise"}, "offload"),
    ],
)
def test_layout_keys_come_back(round_trip, target, layout, key):
    assert round_trip(target, **DENSE, layout=layout)["layout"][key] == layout[key]


@pytest.mark.parametrize("target", ["megatron", "torchtitan", "torchtitan-0.2"])
def test_tokens_become_whole_steps(round_trip, target):
    step = 4096 * 32
    job = DENSE | {"workload": DENSE["workload"] | {"tokens": 100 * step - 1}}
    assert round_trip(target, **job, layout=SHARDED)["workload"]["tokens"] == 100 * step


def test_megatrons_packed_samples_need_the_length_of_a_document(meshwright, write_plan):
    job = DENSE | {"workload": DENSE["workload"] | {"document_len": 512}}
    plan = write_plan(framework="megatron", **job, layout={"dp": 8, "zero": 1})
    meshwright("export", plan, "--to", "megatron", "-o", "job.sh")
    [fault] = meshwright.json("import", "job.sh", status=2)["diagnostics"]
    assert "document_len" in fault["message"]
    meshwright("import", "job.sh", "--set", "workload.document_len=512")


@pytest.mark.parametrize(
    ("command", "expands"),
    [
        (
            "PYTORCH_ALLOC_CONF=backend:native,expandable_segments:True torchrun pretrain_gpt.py",
            True,
        ),
        ("PYTORCH_CUDA_ALLOC_CONF=expandable_segments:False torchrun pretrain_gpt.py", False),
        ("torchrun -m torchtitan.train --training.seq_len 8", False),
    ],
)
def test_the_allocators_option(meshwright, command, expands):
    plan = yaml.safe_load(meshwright("import", "--command", command).stdout)
    assert plan["runtime"]["expandable_segments"] == expands


@pytest.mark.parametrize(
    ("framework", "layout", "needs"),
    [
        ("torch", {"dp": 8, "micro_batch_size": 4}, "num_micro_batches > 1"),
        ("megatron", {"pp": 2, "dp": 4}, "virtual_stages > 1"),
        ("megatron", {"dp": 8, "recompute": ["moe"]}, "recomputes_moe == false"),
        ("torchtitan", SHARDED, "dualpipe_v"),
    ],
)
def test_what_overlapped_experts_need(meshwright, write_plan, framework, layout, needs):
    plan = write_plan(
        framework=framework, **SPARSE, layout=layout | {"ep": 4}, runtime={"overlap_ep": True}
    )
    assert needs in meshwright("check", plan, "--numeric", "off", status=1).stderr


def test_the_search_offers_megatron_only_overlaps_that_it_has(meshwright, write_plan):
    plan = write_plan(
        framework="megatron", **SPARSE, runtime={"overlap_ep": True, "ep_dispatch": "deepep"}
    )
    for found in meshwright.json("plan", plan)["plans"]:
        layout = found["layout"]
        assert layout["ep"] == 1 or layout["pp"] == 1 or layout["virtual_stages"] > 1
