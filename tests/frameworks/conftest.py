"""Fixtures that hold the built program, named in `MESHWRIGHT`, against the real frameworks."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

ROOT = Path(__file__).parents[2]
# Only there to end a hang.
TIMEOUT_SECONDS = 600


class Meshwright:
    """Runs the program in a folder."""

    def __init__(self, program: Path, folder: Path):
        self.program = program
        self.folder = folder

    def __call__(self, *args, script=(), status=(0,)) -> dict:
        """The JSON report on one file, with the exit status, one of `status`, under that name."""
        after = ["--", *script] if script else []
        result = subprocess.run(
            [self.program, *map(str, [*args, "--format", "json", *after])],
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert result.returncode in status, result.stdout + result.stderr
        return json.loads(result.stdout) | {"status": result.returncode}

    def write(self, name: str, content: str | dict) -> Path:
        """A mapping is written as JSON, which is YAML too."""
        path = self.folder / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def offers(self, job: dict, *options) -> list[dict]:
        """Each layout that `plan` lists for the job; none if nothing fits."""
        report = self("plan", self.write("job.yaml", job), *options, status=(0, 1))
        layouts = [each["layout"] for each in report.get("plans", []) + report.get("pareto", [])]
        return [each for n, each in enumerate(layouts) if each not in layouts[:n]]

    def export(self, plan: dict, target: str | None = None) -> str:
        path = self.write("plan.yaml", plan)
        return self("export", path, "--to", target or plan["framework"])["text"]

    def errors(self, path: Path, *options) -> list[dict]:
        """The errors of the static checks on a plan, a script or a config."""
        report = self("check", path, "--numeric", "off", *options, status=(0, 1, 2))
        found = [each for each in report["diagnostics"] if each["severity"] == "error"]
        assert bool(found) == (report["status"] != 0), report
        return found


@pytest.fixture
def meshwright(tmp_path):
    program = Path(os.environ.get("MESHWRIGHT", ROOT / "build/bin/meshwright"))
    return Meshwright(program.resolve(), tmp_path)


@pytest.fixture
def playing():
    """`with playing(rank, world_size):` is that rank, on PyTorch's fake backend."""

    @contextmanager
    def play(rank: int, world_size: int):
        dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world_size)
        try:
            yield
        finally:
            dist.destroy_process_group()

    return play
