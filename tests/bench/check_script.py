"""What `check -- SCRIPT` costs, with its single rank, beside the same script under torchrun."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from figures import Figure, below_peer, mebibytes, seconds, under
from processes import Meshwright, Outcome, ProcessError, least, take_turns

ROUNDS = 3
TP = 2
SCRIPT = str(Path(__file__).parents[1] / "scripts/check/shards.py")


def proportional_bytes(pid: int) -> int:
    """Of a process and its descendants. A page that several share counts once in all."""
    total = 0
    with contextlib.suppress(OSError):
        found = re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)
        total += 1024 * int(found[1]) if found else 0
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(proportional_bytes(int(each)) for each in children.read_text().split())
    return total


def watch(command: Sequence[str]) -> Outcome:
    """Its `peak_rss_bytes` is that of the whole tree, sampled."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        while (ended := os.wait4(process.pid, os.WNOHANG))[0] == 0:
            peak = max(peak, proportional_bytes(process.pid))
            time.sleep(0.05)
        _, status, usage = ended
        process.returncode = os.waitstatus_to_exitcode(status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode != 0:
            raise ProcessError(stdout.read() + stderr.read())
        cpu_s = usage.ru_utime + usage.ru_stime
        return Outcome({"output": stdout.read()}, cpu_s, peak, time.perf_counter() - began)


def check(meshwright: Meshwright, ranks: int) -> Outcome:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as plan:
        json.dump({"layout": {"dp_shard": ranks // TP, "tp": TP}}, plan)
        plan.flush()
        flags = ["--format=json", "--python", sys.executable]
        outcome = watch(
            [str(meshwright.binary), "check", plan.name, *flags, "--", SCRIPT, "--tp={tp}"]
        )
    if not json.loads(outcome.report["output"])["parity"]["ok"]:
        raise ProcessError(f"`check` compared no gradients: {outcome.report['output']}")
    return outcome


def torchrun(ranks: int) -> Outcome:
    flags = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
    return watch([sys.executable, "-m", "torch.distributed.run", *flags, SCRIPT, f"--tp={TP}"])


def measure(meshwright: Meshwright) -> Iterator[Figure]:
    def cpu(runs: Sequence[Outcome]) -> float:
        return least(runs, lambda run: run.cpu_s)

    def memory(runs: Sequence[Outcome]) -> float:
        return least(runs, lambda run: run.peak_rss_bytes)

    ours, peer = take_turns(ROUNDS, lambda: check(meshwright, 8), lambda: torchrun(8))
    yield below_peer("8 ranks, CPU time", seconds, cpu(ours), cpu(peer), factor=5)
    yield below_peer("8 ranks, memory", mebibytes, memory(ours), memory(peer), factor=3)
    large = [check(meshwright, 64) for _ in range(ROUNDS)]
    yield under("64 ranks, CPU time", seconds, cpu(large), 30)
    yield under("64 ranks, memory", mebibytes, memory(large), 3 * 2**30)
