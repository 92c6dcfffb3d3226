"""Derives the constants of planner/cost/reservation.cpp: what the allocator, CUDA and NCCL add.

The allocator's share comes from replaying its policy over traces of real training steps, which
`explain PLAN --program -- SCRIPT` recorded. With `--add`, such a program becomes a trace.
"""

import argparse
import bisect
import json
import lzma
import math
import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from constants import Constant, ship
from numpy.typing import NDArray
from published import FOLDER, explain, read_runs

MIB = 2**20
GIB = 2**30
TRACES = FOLDER / "traces.jsonl.xz"
# FSDP2 makes what it gathers, and what it scatters into, on two streams of its own.
COMPUTES, GATHERS, SCATTERS = STREAMS = range(3)

# c10/core/AllocatorConfig.h. Tensors of up to 1 MiB have pools of their own, and are left out.
SMALL_SIZE = MIB
MIN_BLOCK = 512
MIN_LARGE_ALLOC = 10 * MIB
LARGE_BUFFER = 20 * MIB
ROUND_LARGE = 2 * MIB

# NVIDIA/nccl#1685, on 8 H100: what is in use besides tensors, before and after an all-to-all.
BEFORE_ALL_TO_ALL = 1.06e9
AFTER_ALL_TO_ALL = 4.34e9
PEERS = 7
# There too: the buffers of one channel to one peer. That a ring has 24 channels is assumed.
CONNECTION = (10 + 2) * MIB
RING_CHANNELS = 24
# nvidia-smi shows 81,559 MiB of an H100, and PyTorch 79.11 GiB.
DRIVER = 81559 * MIB - 79.11 * GIB


def rounded_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Pool:
    """One stream's large blocks, as in c10/cuda/CUDACachingAllocator.cpp on a GPU with room."""

    def __init__(self, *, expandable: bool) -> None:
        self.expandable = expandable
        self.reserved = 0
        self.end = 0  # Of the last segment.
        self.free: list[tuple[int, int]] = []  # Sizes and addresses, sorted.
        self.size_at: dict[int, int] = {}  # Of each free block,
        self.start_before: dict[int, int] = {}  # and its address by its end.

    def allocate(self, size: int) -> tuple[int, int]:
        """The address and the size of the block: the smallest free one that is large enough."""
        size = rounded_up(size, MIN_BLOCK)
        # The end of an expandable segment counts as large as it can grow.
        last = self.start_before.get(self.end) if self.expandable else None
        first = bisect.bisect_left(self.free, (size, 0))
        fitting = [start for _, start in self.free[first : first + 2] if start != last]
        start = fitting[0] if fitting else self.grow(size)
        found = self.take(start)
        if found - size < (MIN_BLOCK if self.expandable else SMALL_SIZE + 1):
            return start, found
        self.release(start + size, found - size)
        return start, size

    def release(self, start: int, size: int) -> int:
        """The address of the free block that it becomes a part of."""
        if start + size in self.size_at:
            size += self.take(start + size)
        if start in self.start_before:
            start = self.start_before[start]
            size += self.take(start)
        bisect.insort(self.free, (size, start))
        self.size_at[start] = size
        self.start_before[start + size] = start
        return start

    def take(self, start: int) -> int:
        size = self.size_at.pop(start)
        del self.start_before[start + size]
        self.free.remove((size, start))
        return size

    def grow(self, size: int) -> int:
        if self.expandable:
            last = self.start_before.get(self.end, self.end)
            more = rounded_up(max(0, last + size - self.end), LARGE_BUFFER)
            if more == 0:
                return last
        else:
            self.end += 1  # Blocks of two segments never merge.
            more = LARGE_BUFFER if size < MIN_LARGE_ALLOC else rounded_up(size, ROUND_LARGE)
        self.reserved += more
        self.end += more
        return self.release(self.end - more, more)


@dataclass(frozen=True)
class Trace:
    """`step` has `[bytes, stream]` for a tensor that is made, and its number when it is freed."""

    name: str
    weights: list[int]
    optimizer: list[int]
    step: list[list[int] | int]
    update: int  # The event before which the first step makes the optimizer's state.

    def allocated(self, streams: Container[int]) -> NDArray[np.int64]:
        """The bytes on those streams after each event, beside the weights and the optimizer."""
        sizes = [each[0] * (each[1] in streams) for each in self.step if isinstance(each, list)]
        made = iter(sizes)
        return np.cumsum(
            [next(made) if isinstance(each, list) else -sizes[each] for each in self.step]
        )

    def passing(self) -> int:
        return int(self.allocated(STREAMS).max())

    def late_shards(self) -> int:
        """Of gradients, that FSDP has yet to make at the peak."""
        shards = self.allocated([SCATTERS])
        return int(shards.max() - shards[self.allocated(STREAMS).argmax()])

    def largest(self) -> int:
        return max(event[0] for event in self.step if isinstance(event, list))

    def waste(self, *, expandable: bool, steps: int = 3) -> int:
        """The bytes reserved after some steps, less the most that were allocated."""
        pools: dict[int, Pool] = defaultdict(lambda: Pool(expandable=expandable))
        for size in self.weights:
            pools[COMPUTES].allocate(size)
        for step in range(steps):
            made: list[tuple[Pool, tuple[int, int]]] = []
            for index, event in enumerate(self.step):
                for size in self.optimizer if (step, index) == (0, self.update) else ():
                    pools[COMPUTES].allocate(size)
                if isinstance(event, list):
                    made.append((pools[event[1]], pools[event[1]].allocate(event[0])))
                else:
                    made[event][0].release(*made[event][1])
        allocated = sum(self.weights) + sum(self.optimizer) + self.passing()
        return sum(pool.reserved for pool in pools.values()) - allocated


def read_traces() -> list[Trace]:
    with lzma.open(TRACES, "rt") as file:
        return [Trace(**json.loads(line)) for line in file]


def tensors_made_by(line: str) -> list[tuple[str, int, str]]:
    """The name, the bytes and the attributes of each that an op of a program makes."""
    widths = {"bf16": 2, "fp16": 2, "fp32": 4, "int64": 8}
    made = []
    for name, dtype, shape, marks in re.findall(r"(%\d+): (\w+)\[([\d, ]+)\]( \{[^}]*\})?", line):
        written = re.search(r"element_bytes = (\d+)", marks)
        size = math.prod(map(int, shape.split(","))) * int(written[1] if written else widths[dtype])
        if size > SMALL_SIZE and "is_view" not in marks and "on_host" not in marks:
            made.append((name, size, marks))
    return made


def trace_of(name: str, program: str) -> Trace:
    """Of a recorded program of one stage, whose step begins with its first kernel."""
    lines = [line.strip() for line in program.splitlines()]
    begin = next(i for i, line in enumerate(lines) if "opaque" in line)
    freed = {each for line in lines if "release" in line for each in re.findall(r"%\d+", line)}
    # What the step before has left is freed at once. That is done at the end here.
    state = [
        each for line in lines[:begin] for each in tensors_made_by(line) if each[0] not in freed
    ]
    step: list[list[int] | int] = []
    numbers: dict[str, int] = {}
    count = update = 0
    for i, line in enumerate(lines[begin:-1], begin):
        if line.startswith("release"):
            step += [numbers.pop(each) for each in re.findall(r"%\d+", line) if each in numbers]
        update = update or ("adam" in line) * len(step)
        gathers = "_foreach_copy_" in lines[i + 1]
        stream = (
            GATHERS if gathers else SCATTERS if "= reduce_scatter" in lines[i - 1] else COMPUTES
        )
        for tensor, size, _ in tensors_made_by(line):
            step.append([size, stream])
            numbers[tensor] = count
            count += 1
    step += numbers.values()
    return Trace(
        name,
        [size for _, size, marks in state if "optimizer" not in marks],
        [size for _, size, marks in state if "optimizer" in marks],
        step,
        min(update, len(step) - 1),
    )


def waste_of(traces: Sequence[Trace], *, expandable: bool) -> float:
    """The mean share of a step's own bytes that is lost beyond the holes with a known cause."""
    shares = [
        (trace.waste(expandable=expandable) - trace.largest() - trace.late_shards())
        / trace.passing()
        for trace in traces
    ]
    return float(np.maximum(shares, 0).mean())


def error_of(program: Path, wastes: dict[str, float]) -> float:
    """The least `memory_error` with which the range holds four in five published figures."""
    runs = read_runs("_bytes")
    trial = 0.5
    shares = []
    reports = explain(program, runs, lambda gpu: wastes | {"memory_error": trial})
    for run, report in zip(runs, reports, strict=True):
        measured = run.measured[run.key_ending("_bytes") or ""]
        passing = (report["memory_range_bytes"][1] - report["reserved_bytes"]) / trial
        outside = max(report["memory_bytes"] - measured, measured - report["reserved_bytes"], 0)
        shares.append(outside / passing)
    return float(np.quantile(shares, 0.8, method="higher"))


def fit_memory(program: Path) -> list[tuple[Constant, float]]:
    """The constants of memory, each with its value in its own unit."""
    traces = read_traces()
    wastes = {
        "segment_waste": waste_of(traces, expandable=False),
        "expandable_waste": waste_of(traces, expandable=True),
    }
    communicator = RING_CHANNELS * CONNECTION
    sizes = {
        "cuda_context": DRIVER + BEFORE_ALL_TO_ALL - communicator,
        "communicator_memory": communicator,
        "peer_memory": (AFTER_ALL_TO_ALL - BEFORE_ALL_TO_ALL) / PEERS,
    }
    shares = wastes | {"memory_error": error_of(program, wastes)}
    return [(Constant(key, share), share) for key, share in shares.items()] + [
        (Constant(key, size / GIB, unit="GiB"), size / GIB) for key, size in sizes.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--add", nargs=2, metavar=("NAME", "FILE"), help="a recorded program")
    parser.add_argument("--write", action="store_true", help="put the results into configs/")
    options = parser.parse_args()
    traces = read_traces()
    if options.add:
        name, file = options.add
        traces = [each for each in traces if each.name != name]
        traces.append(trace_of(name, Path(file).read_text()))
        with lzma.open(TRACES, "wt") as out:
            out.writelines(json.dumps(asdict(trace)) + "\n" for trace in traces)

    print(f"{'GiB':<64}{'a step':>8}{'largest':>9}{'shards':>8}{'lost':>7}{'if expandable':>15}")
    for trace in traces:
        fixed, growing = (trace.waste(expandable=each) / GIB for each in (False, True))
        sizes = f"{trace.passing() / GIB:>8.1f}{trace.largest() / GIB:>9.1f}"
        sizes += f"{trace.late_shards() / GIB:>8.1f}"
        print(f"{trace.name:<64}{sizes}{fixed:>7.1f}{growing:>15.1f}")
    for constant, value in fit_memory(options.program):
        print(f"{constant.key}: {constant.text(value)}")
        if options.write:
            ship(constant, value)


if __name__ == "__main__":
    main()
