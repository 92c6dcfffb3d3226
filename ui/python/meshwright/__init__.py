"""Plan and check the parallel layout of a large model.

Each function is the command of its name, and returns what that prints with `--format json`. Where
the command would fail, it raises a `PlanError`. `meshwright.testing` checks your own code.
"""

import os
from typing import Unpack

from meshwright import _native
from meshwright._calls import Plan, PlanError, Reading, given, result_of
from meshwright.reports import CheckReport, ExplainReport, ExportReport, PlanReport, RanksReport

__all__ = ["Plan", "PlanError", "check", "explain", "export", "plan", "ranks"]
__version__ = _native.version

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


def explain(plan: Plan, **reading: Unpack[Reading]) -> ExplainReport:
    """Where a layout's time and memory go."""
    report: ExplainReport = result_of(_native.explain(given(plan, **reading)))
    return report


def check(
    plan: Plan, *, numeric: bool | None = None, strict: bool = False, **reading: Unpack[Reading]
) -> CheckReport:
    """The static rules, then every rank against a single one.

    By default the numeric pass runs up to 1,024 ranks, in a build that has LibTorch. With `strict`,
    a warning raises too.
    """
    report: CheckReport = result_of(_native.check(given(plan, **reading), numeric, strict))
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
