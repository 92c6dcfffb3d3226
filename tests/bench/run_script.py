"""What `run` adds to a step of the user's script."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from figures import Figure, seconds
from processes import PEERS, Meshwright, run

ROUNDS = 5
STEPS = 100


def measure(meshwright: Meshwright) -> Iterator[Figure]:
    """The machine's speed varies by far more than 2%. So the script's step is a fixed wait, as on
    a host that waits for its GPU, and it times itself both alone and under `run`."""
    script = str(PEERS / "paced_step.py")
    alone, measured = [], []
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        result = Path(folder, "result.json")
        words = [script, str(STEPS), str(result)]
        flags = ["--steps", str(STEPS + 1), "--python", sys.executable, "--", *words]
        for _ in range(ROUNDS):
            alone.append(run([sys.executable, *words], threads=1).report["step_time_s"])
            meshwright.run("run", {"layout": {"dp": 1}}, *flags, threads=1)
            measured.append(json.loads(result.read_text())["step_time_s"])
    ours, plain = statistics.median(measured), statistics.median(alone)
    shown = f"{seconds(ours)}, alone {seconds(plain)}: {ours / plain - 1:+.2%}"
    yield Figure("a step under `run`", shown, "under +2%", ours < 1.02 * plain)
