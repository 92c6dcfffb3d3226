"""What all calls share: how a plan goes in, and how a report or a fault comes out."""

import json
import operator
import os
from collections.abc import Mapping
from typing import Any

from meshwright.reports import Diagnostic, Report

Plan = str | os.PathLike[str] | Mapping[str, Any]
"""The path of a plan file, or its contents. Paths inside those are from the working directory."""


class PlanError(Exception):
    """A call that would end the command with status 1 or 2. Its text is what that prints."""

    def __init__(self, text: str, report: Report) -> None:
        super().__init__(text, report)
        self.report = report

    def __str__(self) -> str:
        return str(self.args[0])

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.report["diagnostics"]


def _plain(value: Any) -> Any:
    """For what JSON has no type: paths, other mappings, and the numbers of NumPy."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else operator.index(value)


def as_json(value: object) -> str:
    return json.dumps(value, default=_plain, ensure_ascii=False)


def file_and_source(plan: Plan) -> tuple[str, str | None]:
    if not isinstance(plan, Mapping):
        return os.fspath(plan), None
    # A line for each section, so that a diagnostic shows the one that it is about.
    return "<plan>", "".join(f"{as_json(key)}: {as_json(value)}\n" for key, value in plan.items())


def result_of(answer: tuple[bytes, bytes]) -> Any:
    __tracebackhide__ = True  # pytest then shows the caller's line.
    report = json.loads(answer[0])
    if not report["ok"]:
        raise PlanError(answer[1].decode(errors="replace").rstrip(), report)
    return report
