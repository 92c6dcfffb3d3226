"""Sequence parallelism: what `uaa` costs beside strict Ulysses, and how fast a ring is checked."""

import os
from collections.abc import Iterator

from figures import Figure, mebibytes, seconds, under
from processes import Json, Meshwright, ProcessError, run

LLAMA_405B: Json = {
    "model": "llama3-405b",
    "workload": {"seq_len": 8192, "global_batch": 2048},
    "layout": {"pp": 16, "dp": 64, "ring": 2, "tp": 8, "zero": 1},
}


def measure_ulysses(meshwright: Meshwright) -> Iterator[Figure]:
    for ulysses, ring in ((4, 1), (2, 2)):
        flags = [f"--ulysses={ulysses}", f"--ring={ring}", "--device=cpu", "--format=json"]
        report = run([str(meshwright.binary), "bench", "ulysses", *flags], threads=1).report
        uaa, strict = report["uaa_ms_per_iter_max"], report["strict_ms_per_iter_max"]
        yield Figure(
            f"uaa, ulysses {ulysses} × ring {ring}",
            f"{uaa:.1f} ms, strict {strict:.1f} ms: {uaa / strict:.2f}x",
            "under 3x",
            uaa < 3 * strict,
        )


def measure_ring(meshwright: Meshwright) -> Iterator[Figure]:
    outcome = meshwright.run("check", LLAMA_405B, threads=len(os.sched_getaffinity(0)))
    parity = outcome.report["parity"]
    if parity["ranks"] != 16_384:
        raise ProcessError(f"`check` did not simulate every rank: {parity}")
    yield under("405B's twin, process CPU time", seconds, outcome.cpu_s, 20)
    yield under("405B's twin, peak RSS", mebibytes, outcome.peak_rss_bytes, 2 * 2**30)
    yield under("405B's twin, tolerance used", "{:.0%}".format, parity["tolerance_used"], 0.25)
