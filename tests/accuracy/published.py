"""Runs that others have published, as plans, and what Meshwright predicts for them."""

import csv
import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

Json = dict[str, Any]
# The figures that override the preset of a GPU, from the preset's name.
Overrides = Callable[[str], Json]

FOLDER = Path(__file__).parent

# The settings of these sources leave less to guess, so more is asked of them.
CLOSER_TOLERANCES = {
    "dgxc": 0.06,
    "dgxc_fp8": 0.08,
    "korthikanti22": 0.035,
    "llmfoundry": 0.08,
    "simumax_b200": 0.06,
    "vtrain_multi": 0.08,
    "wan": 0.1,
}


def tolerance_of(source: str) -> float:
    """The most that its median error in time may be."""
    return CLOSER_TOLERANCES.get(source, 0.15)


@dataclass(frozen=True)
class Run:
    source: str
    plan: Json
    measured: dict[str, float]  # Under the keys of `explain`'s report.
    name: str = ""
    ran: bool = False  # On a GPU with just the plan's memory.
    sweep: str = ""

    @property
    def kind(self) -> str:
        return str(self.plan["workload"].get("kind", "train"))

    @property
    def gpu(self) -> str:
        gpu = self.plan["cluster"]["gpu"]
        return str(gpu["from"] if isinstance(gpu, dict) else gpu)

    def key_ending(self, unit: str) -> str | None:
        return next((key for key in self.measured if key.endswith(unit)), None)

    def ratio(self, report: Json, unit: str = "_s") -> float:
        """The prediction over the measurement, of the time or with `_bytes` of the memory."""
        key = self.key_ending(unit)
        assert key is not None
        return float(report[key] / self.measured[key])


@cache
def value_of(text: str) -> Any:
    return yaml.safe_load(text)


def run_of_row(row: dict[str, str]) -> Run:
    """A column with a dot in its name is a key of the plan."""
    plan: Json = {"framework": row["framework"]}
    for column, text in row.items():
        if "." in column and text:
            section, key = column.split(".")
            plan.setdefault(section, {})[key] = value_of(text)
    measured = {"step_time_s": float(row["step_time_s"])}
    if row["allocated_gib"]:
        measured["memory_bytes"] = float(row["allocated_gib"]) * 2**30
    return Run(row["source"], plan, measured)


def read_table(path: Path) -> list[Run]:
    with path.open(newline="") as file:
        return [run_of_row(row) for row in csv.DictReader(file) if row["step_time_s"]]


def read_runs(unit: str = "_s") -> list[Run]:
    """Those that have a figure in that unit."""
    lines = (FOLDER / "runs.jsonl").read_text().splitlines()
    runs = read_table(FOLDER / "runs.csv") + [Run(**json.loads(line)) for line in lines]
    return [run for run in runs if run.key_ending(unit)]


def explain_texts(program: Path, texts: Sequence[str], *options: str) -> list[Json]:
    """The report on each plan or program, all from one process."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(number)) for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        command: list[str | Path] = [program, "explain", *paths, "--format", "json", *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    if done.returncode != 0:
        raise RuntimeError(
            [each for each in reports if "step_time_s" not in each][:3] or done.stderr
        )
    return reports


def explain(
    program: Path, runs: Sequence[Run], overrides: Overrides = lambda gpu: {}
) -> list[Json]:
    def text_of(run: Run) -> str:
        cluster = run.plan["cluster"]
        written = cluster["gpu"] if isinstance(cluster["gpu"], dict) else {"from": run.gpu}
        gpu = written | overrides(run.gpu)
        return json.dumps(run.plan | {"cluster": cluster | {"gpu": gpu}})

    return explain_texts(program, [text_of(run) for run in runs])
