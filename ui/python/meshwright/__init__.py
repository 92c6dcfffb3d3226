"""Plan and check the parallel layout of a large model.

Each function is the command of its name, and returns what that prints with `--format json`. Where
the command would fail, it raises a `PlanError`. `meshwright.testing` checks your own code.
"""

import os
import shlex
import sys
from collections.abc import Sequence
from typing import Unpack

from meshwright import _native
from meshwright._calls import Plan, PlanError, Reading, given, result_of
from meshwright.reports import (
    CheckReport,
    ExplainReport,
    ExportReport,
    PlanReport,
    RanksReport,
    Report,
)

__all__ = ["Plan", "PlanError", "check", "explain", "export", "hang", "plan", "ranks"]
__version__ = _native.version

PathLike = str | os.PathLike[str]
Words = str | Sequence[str | int | os.PathLike[str]]

_MOST_LISTED = 10_000


def plan(
    plan: Plan,
    *,
    top: int = 10,
    exhaustive: bool = False,
    ignore_layout: bool = False,
    **reading: Unpack[Reading],
) -> PlanReport:
    """Ranks the layouts that fit, keeping what `layout` fixes unless `ignore_layout`."""
    if not 1 <= top <= _MOST_LISTED:
        raise ValueError(f"top must be from 1 to {_MOST_LISTED}, not {top}")
    report: PlanReport = result_of(
        _native.plan(given(plan, **reading), top, exhaustive, ignore_layout)
    )
    return report


def ranks(plan: Plan, **reading: Unpack[Reading]) -> RanksReport:
    """The groups, the placement and the data shards."""
    report: RanksReport = result_of(_native.ranks(given(plan, **reading)))
    return report


def _script(words: Words, python: PathLike | None, network: bool) -> tuple[list[str], str, bool]:
    listed = shlex.split(words) if isinstance(words, str) else [str(each) for each in words]
    if not listed:
        raise ValueError("script names no file")
    return listed, os.fspath(python or sys.executable), network


def explain(
    plan: Plan,
    *,
    script: Words | None = None,
    python: PathLike | None = None,
    network: bool = False,
    **reading: Unpack[Reading],
) -> ExplainReport:
    """Where a layout's time and memory go; with `script`, those of your own code."""
    source = given(plan, **reading)
    if script is None:
        answer = _native.explain(source)
    else:
        answer = _native.explain_script(source, _script(script, python, network))
    report: ExplainReport = result_of(answer)
    return report


def check(
    plan: Plan,
    *,
    numeric: bool | None = None,
    strict: bool = False,
    script: Words | None = None,
    reference: Words | None = None,
    steps: int | None = None,
    python: PathLike | None = None,
    network: bool = False,
    **reading: Unpack[Reading],
) -> CheckReport:
    """The static rules, then every rank against a single one.

    By default the numeric pass runs if it should take under a minute, in a build that has LibTorch.
    With `strict`, a warning raises too.

    `script` is what follows `--` on the command line, and is run by this interpreter unless
    `python` names another. `reference`, `steps` and `network` are the flags of those names.
    """
    source = given(plan, **reading)
    if script is None:
        if (reference, steps, python, network) != (None, None, None, False):
            raise TypeError("`reference`, `steps`, `python` and `network` need `script`")
        answer = _native.check(source, numeric, strict)
    else:
        if numeric is not None:
            raise TypeError("`numeric` does not go with `script`; see `reference`")
        if steps is not None and steps < 1:
            raise ValueError(f"steps must be 1 or more, not {steps}")
        if reference is not None and not isinstance(reference, str):
            reference = shlex.join(map(str, reference))
        words = _script(script, python, network)
        answer = _native.check_script(source, words, reference, steps or 0, strict)
    report: CheckReport = result_of(answer)
    return report


def hang(
    dumps: PathLike, plan: Plan | None = None, *, strict: bool = False, **reading: Unpack[Reading]
) -> Report:
    """Reads a folder of flight-recorder dumps. It raises, with the ranks at fault, if any wait."""
    source = None if plan is None else given(plan, **reading)
    report: Report = result_of(_native.hang(os.fspath(dumps), source, strict))
    return report


def export(
    plan: Plan,
    to: str | None = None,
    *,
    into: str | os.PathLike[str] | None = None,
    **reading: Unpack[Reading],
) -> ExportReport:
    """In `text`, the flags, config or code that runs the layout under the framework `to`; or your
    own script or config `into`, with only its layout changed. No file is written.
    """
    if (to is None) == (into is None):
        raise TypeError("give either `to` or `into`")
    answer = _native.export(given(plan, **reading), to or "", os.fspath(into or ""))
    report: ExportReport = result_of(answer)
    return report
