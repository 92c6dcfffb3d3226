"""How fast `plan` costs layouts, and how soon it answers for a large cluster."""

from collections.abc import Iterator

from figures import Figure, mebibytes, seconds, under
from processes import Json, Meshwright, least

ROUNDS = 3
LAYOUTS_PER_SECOND = 100_000
GPT3: Json = {
    "model": "gpt3-175b",
    "cluster": {"gpu": "a100-80gb", "nodes": 512},
    "framework": "megatron",
    "workload": {"seq_len": 2048, "global_batch": 4096},
}
LLAMA: Json = {
    "model": "llama3-405b",
    "cluster": {"gpu": "h100", "nodes": 2048, "nodes_per_switch": 384, "oversubscription": 7},
    "workload": {"seq_len": 8192, "global_batch": 2048},
}

DEEPSEEK: Json = {
    "model": "deepseek-v3",
    "cluster": {"gpu": "h800", "nodes": 256},
    "workload": {"seq_len": 4096, "global_batch": 15360},
    "runtime": {"matmul_dtype": "fp8_blockwise", "ep_dispatch": "deepep", "overlap_ep": True},
}


def measure(meshwright: Meshwright) -> Iterator[Figure]:
    runs = [meshwright.run("plan", GPT3, "--exhaustive", threads=1) for _ in range(ROUNDS)]
    costed = runs[0].report["costed"]
    rate = costed / least(runs, lambda run: run.cpu_s)
    yield Figure(
        "GPT-3, 4,096 GPUs, exhaustive",
        f"{rate:,.0f} a CPU-second, of {costed:,}",
        f"{LAYOUTS_PER_SECOND:,} or more",
        rate >= LAYOUTS_PER_SECOND,
    )

    for name, job in [("405B, 16,384 GPUs", LLAMA), ("DeepSeek-V3, 2,048 GPUs", DEEPSEEK)]:
        runs = [meshwright.run("plan", job, threads=1) for _ in range(ROUNDS)]
        yield under(f"{name}, CPU time", seconds, least(runs, lambda run: run.cpu_s), 2)
        peak = least(runs, lambda run: run.peak_rss_bytes)
        yield under(f"{name}, peak RSS", mebibytes, peak, 500 * 2**20)
