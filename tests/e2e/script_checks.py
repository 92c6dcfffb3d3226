"""Checks scripts with the interpreter that runs the tests, or the one in `MESHWRIGHT_PYTHON`."""

import os
import sys
import textwrap
from pathlib import Path

SCRIPTS = Path(__file__).parents[1] / "scripts/check"
PYTHON = os.environ.get("MESHWRIGHT_PYTHON", sys.executable)
PRELUDE = """\
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("nccl"); rank = dist.get_rank(); x = torch.ones(4, device="cuda")
"""


def command(meshwright, layout, words, *flags):
    """The arguments of `check`."""
    (meshwright.folder / "plan.yaml").write_text(f"layout: {layout}\n")
    return ["check", "plan.yaml", "--python", PYTHON, *flags, "--", *words]


def with_code(meshwright, code, *flags, dp=2):
    """The same, for lines that follow the prelude. Their own numbers start at 3."""
    (meshwright.folder / "train.py").write_text(PRELUDE + textwrap.dedent(code).lstrip("\n"))
    return command(meshwright, {"dp": dp}, ["train.py"], *flags)


def sites_of(diagnostic):
    return {site["line"]: site["ranks"] for site in diagnostic["sites"]}
