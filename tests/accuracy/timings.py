"""NVIDIA's timings of single kernels and collectives, as programs, and what Meshwright predicts."""

import csv
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from published import FOLDER, Overrides, explain_texts

# A benchmark is too short to heat a GPU, and runs with no framework around it.
BENCHMARK = {
    "sustained_rate": 1,
    "speed_spread": 0,
    "op_overhead": 0,
    "extra_traffic": 0,
    "kernel_dispatch": 0,
    "eager_dispatch": 0,
    "group_dispatch": 0,
    "narrow_gain": 1,
    "attention_gain": 1,
    "plain_overhead": 0,
    "inference_dispatch": 0,
    "collective_dispatch": 0,
}
VARIANTS = {
    "bf16": "",
    "fp8": "in_fp8, casts_input",
    "fp8_blockwise": "in_fp8, fine_scales, casts_input",
    "nvfp4": "in_fp4, casts_input",
}
ELEMENT_BYTES = {"bf16": 2, "fp8": 1, "fp8_blockwise": 1, "nvfp4": 0.5625}
COLLECTIVES = ("all_gather", "all_reduce", "all_to_all", "reduce_scatter", "deepep")


@dataclass(frozen=True)
class Timing:
    kind: str
    gpu: str
    format: str
    sizes: tuple[int, ...]  # The arguments of the function that has the kind's name.
    seconds: float


def read_timings() -> list[Timing]:
    with (FOLDER / "kernels.csv").open(newline="") as file:
        return [
            Timing(kind, gpu, form, tuple(map(int, sizes.split())), float(microseconds) / 1e6)
            for kind, gpu, form, sizes, microseconds in list(csv.reader(file))[1:]
        ]


def stored(form: str, use: str) -> str:
    return f"{{use = {use}, element_bytes = {ELEMENT_BYTES[form]}}}"


def gemm(form: str, m: int, n: int, k: int) -> str:
    return f"""%x: bf16[{m}, 1, {k}] %w: bf16[{n}, {k}] {stored(form, "weights")}
        %y: bf16[{m}, 1, {n}] = linear(%x, %w) with {{variants = [{VARIANTS[form]}]}}"""


def experts(form: str, rows: int, count: int, hidden: int, ffn: int) -> str:
    """The rows are spread evenly, so fewer rows than experts leave some weights unread."""
    how = f"with {{variants = [{', '.join(filter(None, ['inference', VARIANTS[form]]))}]}}"
    up = f"bf16[{count}, {ffn}, {hidden}] {stored(form, 'weights')}"
    wide = f"bf16[{rows}, 1, {ffn}]"
    return f"""%x: bf16[{rows}, 1, {hidden}] %counts: int64[{min(1, rows / count)} of {count}]
        %w1: {up} %w3: {up} %w2: bf16[{count}, {hidden}, {ffn}] {stored(form, "weights")}
        %gate: {wide}, %up: {wide} = grouped_linear(%x, %w1, %w3, %counts) {how}
        %h: {wide} = swiglu(%gate, %up)
        %y: bf16[{rows}, 1, {hidden}] = grouped_linear(%h, %w2, %counts) {how}
        opaque {{name = "route and sum", bytes = {2 * rows * hidden * 2}}}"""


def attention(
    form: str, batch: int, tokens: int, heads: int, kv_heads: int, qk: int, v: int
) -> str:
    def of(features: int) -> str:
        return f"{form}[{tokens}, {batch}, {features}]"

    return f"""%q: {of(heads * qk)} %k: {of(kv_heads * qk)} %v: {of(kv_heads * v)}
        %o: {of(heads * v)}, %lse: fp32[{batch}, {heads}, {tokens}] = attention(%q, %k, %v)
        {{head_dim = {qk}, keys = {tokens}, causal = true, share = 0.5}}"""


def decode(
    form: str, batch: int, keys: int, heads: int, kv_heads: int, width: int, values: str = "%v"
) -> str:
    cache = f"bf16[{keys}, {batch}, {kv_heads * width}] {stored(form, 'cache')}"
    query = f"bf16[1, {batch}, {heads * width}]"
    return f"""%q: {query} %k: {cache} %v: {cache}
        %o: {query}, %lse: fp32[{batch}, {heads}, 1] = attention(%q, %k, {values})
        {{head_dim = {width}, keys = {keys}, paged = true}}"""


def latent_decode(form: str, batch: int, keys: int, heads: int) -> str:
    """DeepSeek-V3's: one cache of 512 + 64 features serves as both keys and values."""
    return decode(form, batch, keys, heads, 1, 576, "%k")


def delta_rule(form: str, batch: int, tokens: int, key_heads: int, heads: int) -> str:
    def of(features: int) -> str:
        return f"{form}[{tokens}, {batch}, {features}]"

    return f"""%q: {of(128 * key_heads)} %k: {of(128 * key_heads)} %v: {of(128 * heads)}
        %dt: {of(heads)} %bias: {form}[1, 1, {heads}] %a: {form}[1, 1, {heads}] %beta: {of(heads)}
        %o: {of(128 * heads)} = delta_rule(%q, %k, %v, %dt, %bias, %a, %beta) {{key_dim = 128}}"""


KERNELS: dict[str, Callable[..., str]] = {
    each.__name__: each for each in (gemm, experts, attention, decode, latent_decode, delta_rule)
}


def kernels_program(timings: Sequence[Timing]) -> str:
    """Each rank runs one kernel."""
    roles = [
        f"role [{rank}] {{ {KERNELS[each.kind](each.format, *each.sizes)} }}"
        for rank, each in enumerate(timings)
    ]
    return "\n".join([f"program ranks {len(roles)}", *roles])


def collective_program(timing: Timing) -> str:
    ranks, size, *routing = timing.sizes
    over = f"group = world, members = {ranks}"
    whole, part = f"bf16[{size // 2}]", f"bf16[{size // 2 // ranks}]"
    if timing.kind == "deepep":
        top_k, hidden = routing
        rows = f"bf16[{size * top_k}, 1, {hidden}]"
        body = f"""%x: {rows} %n: int64[{ranks}] {{on_host = true}}
            %y: {rows} = exchange_rows(%x, %n, %n) {{{over}, top_k = {top_k}}}"""
    else:
        source = part if timing.kind == "all_gather" else whole
        result = part if timing.kind == "reduce_scatter" else whole
        body = f"%x: {source} %y: {result} = {timing.kind}(%x) {{{over}}}"
    return f"program ranks {ranks}\nrole [0..{ranks - 1}] {{ {body} wait(%y) }}"


def predict(
    program: Path, timings: Sequence[Timing], overrides: Overrides = lambda gpu: {}
) -> list[float]:
    seconds: dict[Timing, float] = {}
    for gpu, group in groupby(sorted(timings, key=lambda each: each.gpu), lambda each: each.gpu):
        own = list(group)
        kernels = [each for each in own if each.kind not in COLLECTIVES]
        collectives = [each for each in own if each.kind in COLLECTIVES]
        texts = [collective_program(each) for each in collectives]
        texts += [kernels_program(kernels)] if kernels else []
        figures = json.dumps({"from": gpu} | overrides(gpu) | BENCHMARK)
        reports = explain_texts(program, texts, "--set", f"cluster.gpu={figures}")
        seconds |= {
            each: said["step_time_s"] for each, said in zip(collectives, reports, strict=False)
        }
        if kernels:
            seconds |= {kernels[row["rank"]]: row["compute_s"] for row in reports[-1]["ranks"]}
    return [seconds[each] for each in timings]
