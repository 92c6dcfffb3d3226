"""A training step of `run`, beside the same model in eager PyTorch."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from figures import Figure, below_peer, mebibytes, seconds
from processes import Json, Meshwright, Outcome, least, run_peer, take_turns

ROUNDS = 3
# 51 million parameters.
SIZES = {"layers": 12, "hidden": 512, "heads": 8, "kv_heads": 4, "ffn": 1792, "vocab": 8192}


@dataclass(frozen=True)
class Work:
    name: str
    device: str
    dtype: str
    ranks: int
    batch: int  # On each rank.
    seq_len: int
    steps: int

    @property
    def threads(self) -> int:
        return max(1, len(os.sched_getaffinity(0)) // self.ranks)


def plan(work: Work) -> Json:
    sharding = {"dp_shard": work.ranks, "zero": 3} if work.ranks > 1 else {}
    return {
        "model": {"family": "llama", **SIZES},
        "workload": {
            "seq_len": work.seq_len,
            "global_batch": work.batch * work.ranks,
            "dtype": work.dtype,
        },
        "layout": {"micro_batch_size": work.batch, **sharding},
    }


def run(meshwright: Meshwright, work: Work) -> Outcome:
    flags = ("--device", work.device, "--steps", str(work.steps))
    return meshwright.run("run", plan(work), *flags, threads=work.threads)


def eager(work: Work) -> Outcome:
    options = SIZES | {key: value for key, value in vars(work).items() if key != "name"}
    return run_peer("eager_step.py", options, threads=work.threads)


def compare(meshwright: Meshwright, work: Work) -> Iterator[Figure]:
    def step_time(outcome: Outcome) -> float:
        return float(outcome.report["step_time_s"])

    def memory(outcome: Outcome) -> float:
        on_gpu = work.device == "cuda"
        return float(outcome.report["memory_bytes"] if on_gpu else outcome.peak_rss_bytes)

    ours, peer = take_turns(ROUNDS, lambda: run(meshwright, work), lambda: eager(work))
    for name, unit, figure in (("step", seconds, step_time), ("peak memory", mebibytes, memory)):
        yield below_peer(f"{work.name}, {name}", unit, least(ours, figure), least(peer, figure))


def measure_cpu(meshwright: Meshwright) -> Iterator[Figure]:
    for name, ranks in (("1 rank", 1), ("2 ranks, FSDP2", 2)):
        work = Work(name, "cpu", "fp32", ranks, batch=2, seq_len=256, steps=3)
        yield from compare(meshwright, work)


def measure_gpu(meshwright: Meshwright) -> Iterator[Figure]:
    work = Work("1 GPU", "cuda", "bf16", ranks=1, batch=32, seq_len=1024, steps=20)
    yield from compare(meshwright, work)


def measure_experts(meshwright: Meshwright) -> Iterator[Figure]:
    work = Work("64 experts", "cpu", "fp32", ranks=1, batch=2, seq_len=256, steps=3)
    sizes = SIZES | {"layers": 4, "experts": 64, "top_k": 8, "expert_ffn": 128}
    job = plan(work) | {"model": {"family": "llama", **sizes}}
    flags = ("--device", work.device, "--steps", str(work.steps))
    options = sizes | {"batch": work.batch, "seq_len": work.seq_len, "steps": work.steps}
    ours, peer = take_turns(
        ROUNDS,
        lambda: meshwright.run("run", job, *flags, threads=work.threads),
        lambda: run_peer("experts_step.py", options, threads=work.threads),
    )
    times = (least(runs, lambda run: run.report["step_time_s"]) for runs in (ours, peer))
    yield below_peer(f"{work.name}, step", seconds, *times)
