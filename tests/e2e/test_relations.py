"""What must hold between the predictions for two jobs that differ in one thing.

docs/accuracy.md lists these relations, and says why each exception is physical. For a longer
search, set MESHWRIGHT_SEEDS to a count.
"""

import json
import math
import os
import random
from collections.abc import Callable
from dataclasses import dataclass

import pytest

SEEDS = range(int(os.environ.get("MESHWRIGHT_SEEDS", "40")))
MODELS = ["llama3-8b", "llama3-70b", "gpt3-175b", "mixtral-8x7b", "qwen3-30b-a3b", "wan2.1-14b"]
EXPERTS = {"mixtral-8x7b", "qwen3-30b-a3b"}
GPUS = ["a100-80gb", "h100", "h100-pcie", "b200", "l40s", "mi300x"]
SWITCHES = [
    "fused_kernels",
    "overlap_dp",
    "overlap_tp",
    "overlap_tp_backward",
    "overlap_pp",
    "fused_projections",
    "fused_accumulation",
    "compile_regions",
]
# The share of its time that an exchange takes from the compute beside it.
SLOWDOWN = 0.13


def draw(seed):
    """A job of real widths, as a flat mapping from dotted keys."""
    dice = random.Random(seed)
    model = dice.choice(MODELS)
    layout = {
        "pp": dice.choice([1, 1, 2, 4, 8]),
        "dp_replicate": dice.choice([1, 1, 2]),
        "dp_shard": dice.choice([1, 2, 4, 16]),
        "ring": dice.choice([1, 1, 2]),
        "ulysses": dice.choice([1, 1, 2]),
        "tp": dice.choice([1, 2, 4]),
    }
    gpus, dp = math.prod(layout.values()), layout["dp_replicate"] * layout["dp_shard"]
    if model in EXPERTS:
        layout["ep"] = math.gcd(gpus // layout["pp"], dice.choice([1, 4, 8]))
        layout["tp_sequence_parallel"] = True
    if layout["pp"] > 1:
        layout["schedule"] = dice.choice(["gpipe", "1f1b", "interleaved", "zero_bubble"])
        layout["virtual_stages"] = 2 if layout["schedule"] == "interleaved" else 1
    layout["zero"] = dice.randrange(4)
    layout["recompute"] = dice.choice(["none", "selective", "full"])
    layout["offload_optimizer"] = dice.randrange(8) == 0
    return {
        "model.from": model,
        "model.layers": 16,
        "cluster.gpu.from": dice.choice(GPUS),
        "cluster.gpus": gpus,
        "cluster.network": dice.choice(["100Gb/s", "800Gb/s", "3200Gb/s"]),
        "workload.seq_len": dice.choice([1024, 4096, 16384]),
        "workload.global_batch": dp * layout["pp"] * dice.choice([1, 2, 4]),
        **{f"layout.{key}": value for key, value in layout.items()},
        **{f"runtime.{key}": dice.random() < 0.5 for key in SWITCHES},
    }


def nested(flat):
    plan = {}
    for key, value in flat.items():
        *parents, last = key.split(".")
        section = plan
        for parent in parents:
            section = section.setdefault(parent, {})
        section[last] = value
    return plan


def time(report):
    return report["step_time_s"]


def memory(report):
    return report["memory_bytes"]


def host(report):
    return report["host_bytes"]


def optimizer(report):
    return max(stage["optimizer_bytes"] for stage in report["stages"])


def shards(job):
    return job["layout.dp_shard"] * job["layout.ring"] * job["layout.ulysses"]


def has_fp8(job):
    return job["cluster.gpu.from"] != "a100-80gb"


def shards_its_state(job):
    """Otherwise mixed precision keeps 18 bytes for a parameter, and fp32 keeps 16."""
    return job["layout.zero"] in (1, 2) and shards(job) > 1 and "layout.ep" not in job


def updates_on_gpu(job):
    return not job["layout.offload_optimizer"]


def prefetches_alike(job):
    """Weights on the host are fetched a layer ahead, even without `overlap_dp`."""
    return job["layout.zero"] < 3 or job["runtime.overlap_dp"]


def slowed_drain(report):
    """Reductions slow each stage's last backward pass, for which the stages before it wait."""
    stages, passes = report["layout"]["pp"], report["layout"]["num_micro_batches"]
    return SLOWDOWN * report["time"]["compute_s"] * (stages - 1) / passes


def slowed_by_transfers(report):
    """The report may be of an end stage, which receives once less for each micro-batch."""
    transfers = report["time"]["groups"].get("pp")
    receives = 2 * report["layout"]["virtual_stages"]
    return SLOWDOWN * transfers["busy_s"] * receives / (receives - 1) if transfers else 0


def share_of(figure, share):
    return lambda report: share * figure(report)


@dataclass
class Relation:
    """`figure` is no higher with `key` at `better` than at `worse`."""

    key: str
    worse: object
    better: object
    figure: Callable = time
    applies: Callable = lambda job: True
    given: dict | None = None
    allowance: Callable = lambda report: 0

    def __str__(self):
        return f"{self.figure.__name__}-{self.key.split('.')[-1]}-{self.worse}-{self.better}"


STANDARD = {"runtime.attention": "standard"}
# A library of fused kernels takes longer over each call than plain PyTorch does.
OF_A_LIBRARY = ("fused_kernels", "fused_accumulation")
QUICK_HOST = {f"cluster.gpu.{key}_dispatch": "1us" for key in ("kernel", "group", "collective")}
QUICK_HOST["cluster.gpu.op_overhead"] = "1us"
RELATIONS = [
    Relation("cluster.network", "200Gb/s", "400Gb/s"),
    Relation("cluster.gpu.nvlink", "200GB/s", "400GB/s"),
    Relation("cluster.gpu.pcie", "16GB/s", "64GB/s"),
    Relation("cluster.gpu.flops", "300TFLOP/s", "600TFLOP/s"),
    Relation("cluster.gpu.memory_bandwidth", "1000GB/s", "2000GB/s"),
    Relation("runtime.overlap_dp", False, True, allowance=slowed_drain),
    Relation("runtime.overlap_pp", False, True, allowance=slowed_by_transfers),
    *(
        Relation(f"runtime.{key}", False, True)
        for key in SWITCHES
        if key not in ("overlap_dp", "overlap_pp", *OF_A_LIBRARY)
    ),
    *(
        Relation(f"runtime.{key}", False, True, given=QUICK_HOST, allowance=share_of(time, 0.02))
        for key in OF_A_LIBRARY
    ),
    # `selective` recomputes other ops under each kernel.
    Relation("runtime.attention", "standard", "flash2", given={"layout.recompute": "none"}),
    Relation("runtime.attention", "flash2", "flash3"),
    Relation("runtime.attention", "standard", "flash2", memory),
    # A narrow GEMM saves less than the cast of its input takes.
    Relation("runtime.matmul_dtype", "bf16", "fp8", time, has_fp8, allowance=share_of(time, 0.1)),
    Relation("runtime.grad_dtype", "fp32", "bf16"),
    Relation("runtime.grad_dtype", "fp32", "bf16", memory),
    # A few large experts fill the GPU one at a time, at the rate of a plain GEMM.
    Relation("runtime.expert_kernel", "loop", "grouped", allowance=share_of(time, 0.1)),
    # A host that updates the weights must also cast them.
    Relation("workload.dtype", "fp32", "bf16", time, updates_on_gpu),
    Relation("workload.dtype", "fp32", "bf16", memory, shards_its_state),
    Relation("workload.hidden_dropout", 0.1, 0, memory),
    Relation("workload.attention_dropout", 0.1, 0, memory, given=STANDARD),
    Relation("workload.seq_len", 4096, 2048),
    Relation("workload.seq_len", 4096, 2048, memory),
    Relation("layout.recompute", "none", "selective", memory),
    # With few layers the peak is in one layer's backward pass, which then holds all its results.
    Relation("layout.recompute", "selective", "full", memory, allowance=share_of(memory, 0.01)),
    Relation("layout.recompute", "selective", "none"),
    Relation("layout.recompute", "full", "selective"),
    Relation("layout.zero", 0, 1, memory),
    *(Relation("layout.zero", zero, zero + 1, optimizer) for zero in range(3)),
    Relation("layout.offload_optimizer", False, True, memory, prefetches_alike),
    Relation("layout.offload_optimizer", True, False, host),
]


@pytest.mark.parametrize("relation", RELATIONS, ids=str)
def test_a_relation_holds(meshwright, tmp_path, relation):
    jobs = {seed: job for seed in SEEDS if relation.applies(job := draw(seed))}
    names = []
    for seed, job in jobs.items():
        for side, value in (("worse", relation.worse), ("better", relation.better)):
            names.append(f"{seed}-{side}.json")
            plan = nested(job | (relation.given or {}) | {relation.key: value})
            (tmp_path / names[-1]).write_text(json.dumps(plan))
    lines = meshwright("explain", *names, "--format", "json").stdout.splitlines()
    reports = [json.loads(line) for line in lines]

    figure = relation.figure
    pairs = dict(zip(jobs, zip(reports[::2], reports[1::2], strict=True), strict=True))
    broken = {
        seed: figure(better) / figure(worse)
        for seed, (worse, better) in pairs.items()
        if figure(better) > figure(worse) * (1 + 1e-9) + relation.allowance(better)
    }
    assert not broken, f"the plans are in {tmp_path}"
    if figure is not optimizer:
        assert any(figure(better) < figure(worse) for worse, better in pairs.values())
