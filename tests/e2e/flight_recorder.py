"""Dumps of PyTorch's flight recorder, written as ProcessGroupNCCL records them."""

import json
import pickle
from collections import Counter

TORCH = "/env/lib/python3.12/site-packages/torch/distributed/distributed_c10d.py"
GRID = {"tp": [[0, 1], [2, 3]], "dp": [[0, 2], [1, 3]]}
STEP = ["all_reduce tp", "all_gather dp"]
STALLED = {0: "all_reduce tp|all_gather dp", 1: "all_reduce tp|all_gather dp", 2: "all_reduce tp"}


class Recorder:
    """One rank's. An op is `NAME AXIS [PEER] [key=value]`, and a batch is ops joined by `+`."""

    def __init__(self, rank, groups, lines):
        self.rank, self.lines = rank, lines
        self.groups = {
            axis: (str(name), members)
            for name, (axis, members) in enumerate(groups)
            if rank in members
        }
        self.counts, self.entries, self.statuses = Counter(), [], {}

    def call(self, text, state):
        ops = [op.split() for op in text.split("+") if op]
        axis, is_transfer = ops[0][1], ops[0][0] in ("send", "recv")
        self.counts[axis, is_transfer] += 1
        line = self.lines.setdefault(text, len(self.lines) + 1)
        for name, _, *rest in ops:
            options = dict(word.split("=") for word in rest if "=" in word)
            state = options.pop("state", state)
            if is_transfer:
                members = self.groups[axis][1]
                arrow = "->" if name == "send" else "<-"
                name += f" {members.index(self.rank)}{arrow}{members.index(int(rest[0]))}"
            self.record(name, axis, "scheduled" if "+" in text else state, line, **options)
        if "+" in text:
            self.record("coalesced", axis, state, line)
        status = self.statuses.setdefault(
            str(list(self.groups).index(axis)), {"last_completed_collective": -1}
        )
        status["last_enqueued_collective"] = self.counts[axis, is_transfer]
        if state == "completed":
            status["last_completed_collective"] = self.counts[axis, is_transfer]

    def record(self, name, axis, state, line, size=8, out=8, dtype="Float"):
        files = [TORCH, "/env/lib/python3.12/contextlib.py", "/job/train.py", "/job/main.py"]
        self.entries.append(
            {"record_id": len(self.entries), "pg_id": list(self.groups).index(axis)}
            | {"process_group": (self.groups[axis][0], description(axis))}
            | {"collective_seq_id": self.counts[axis, False], "p2p_seq_id": self.counts[axis, True]}
            | {"profiling_name": f"nccl:{name}", "state": state, "retired": state == "completed"}
            | {"input_sizes": [[int(size)]], "output_sizes": [[int(out)]], "input_dtypes": [dtype]}
            | {"frames": [{"name": "f", "filename": file, "line": line} for file in files]}
        )

    def dump(self, buffer):
        configs = {
            name: {"name": name, "desc": description(axis), "ranks": str(members)}
            for axis, (name, members) in self.groups.items()
        }
        top = {"version": "2.10", "pg_config": configs, "pg_status": self.statuses}
        return top | {"entries": self.entries[-buffer:]}


def description(axis):
    return "default_pg" if axis == "world" else "undefined"


class Dumps:
    def __init__(self, meshwright):
        self.meshwright, self.folder, self.lines = meshwright, meshwright.folder / "dumps", {}
        self.folder.mkdir()

    def write(self, ops, *, world=4, axes=GRID, step=STEP, lost=(), buffer=2000, name="trace_{}"):
        """After three steps, a rank's `ops` are those that finished, `|`, and the pending."""
        groups = [("world", list(range(world)))]
        groups += [(axis, members) for axis, lists in axes.items() for members in lists]
        for rank in set(range(world)) - set(lost):
            recorder = Recorder(rank, groups, self.lines)
            finished, _, pending = ops.get(rank, "").rpartition("|")
            own = step[rank] if isinstance(step, dict) else step
            for text in ["all_reduce_barrier world", *own * 3, *filter(None, finished.split(","))]:
                recorder.call(text.strip(), "completed")
            for text in filter(None, pending.split(",")):
                recorder.call(text.strip(), "scheduled")
            dump = recorder.dump(buffer)
            data = json.dumps(dump).encode() if name.endswith(".json") else pickle.dumps(dump, 2)
            (self.folder / name.format(rank)).write_bytes(data)

    def errors(self, *args, status=1):
        report = self.meshwright.json("hang", self.folder, *args, status=status)
        return [found for found in report["diagnostics"] if found["severity"] == "error"]

    def roots(self, ops=None, **options):
        if ops is not None:
            self.write(ops, **options)
        return [
            (found["rule"].removeprefix("schedule."), found["ranks"]) for found in self.errors()
        ]

    def refusal(self):
        [found] = self.errors(status=2)
        return f"{found['rule']}: {found['message']}"
