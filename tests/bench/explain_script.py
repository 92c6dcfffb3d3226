"""`explain` of a training script: its time at full size, and its peak beside a real allocator's."""

import json
import sys
from collections.abc import Iterator

from figures import Figure, seconds, under
from processes import PEERS, Json, Meshwright, Outcome, least, run_peer

SCRIPT = "llama_fsdp.py"
ROUNDS = 2
SIZE_KEYS = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
LLAMA_8B = dict(zip(SIZE_KEYS, (128256, 4096, 14336, 32, 32, 8), strict=True))
SMALL = dict(zip(SIZE_KEYS, (4096, 512, 1408, 4, 8, 8), strict=True))
SMALL_WORLD = 4


def explain(meshwright: Meshwright, gpus: int, options: Json) -> Outcome:
    plan = {"cluster": {"gpu": "h100", "gpus": gpus}, "layout": {"dp_shard": gpus}}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    script = ["--python", sys.executable, "--", str(PEERS / SCRIPT), *flags]
    return meshwright.run("explain", plan, *script, threads=1)


def peak_beside_allocator(meshwright: Meshwright, name: str, **more: object) -> Figure:
    options = {"config": json.dumps(SMALL), **more}
    ours = explain(meshwright, SMALL_WORLD, options).report["memory_bytes"]
    real = run_peer(SCRIPT, options | {"alone": SMALL_WORLD}, threads=1).report["memory_bytes"]
    measured = f"{ours / 2**20:.2f} MiB, real {real / 2**20:.2f}: {ours / real - 1:+.2%}"
    return Figure(name, measured, "within 1%", abs(ours / real - 1) <= 0.01)


def measure(meshwright: Meshwright) -> Iterator[Figure]:
    options = {"config": json.dumps(LLAMA_8B), "seq_len": 8192}
    runs = [explain(meshwright, 512, options) for _ in range(ROUNDS)]
    yield under("Llama 8B on 512, CPU time", seconds, least(runs, lambda run: run.cpu_s), 30)
    # Most CPUs are slow in bf16.
    yield peak_beside_allocator(meshwright, "peak in bf16", seq_len=64)
    yield peak_beside_allocator(
        meshwright, "peak in fp32, recomputed", seq_len=2048, dtype="float32", recompute=1
    )
