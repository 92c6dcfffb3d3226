"""What all calls share: how a plan goes in, and how a report or a fault comes out."""

import json
import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from meshwright.reports import Diagnostic, Report

Plan = str | os.PathLike[str] | Mapping[str, Any]
"""The path of a plan, a launch script or a config; or a plan's contents, in which paths are from
the working directory."""


class Reading(TypedDict, total=False):
    """The keywords of every function: `--set`, `--from`, `--recipe` and `--ignore-setting`."""

    set: Mapping[str, object]
    from_: str
    recipe: str
    ignore_settings: Sequence[str]


class Given(NamedTuple):
    file: str
    source: str | None
    set: Sequence[str] = ()
    from_: str = ""
    recipe: str = ""
    ignored: Sequence[str] = ()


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


def given(
    plan: Plan,
    *,
    set: Mapping[str, object] | None = None,
    from_: str = "",
    recipe: str = "",
    ignore_settings: Sequence[str] = (),
) -> Given:
    changes = [f"{key}={as_json(value)}" for key, value in (set or {}).items()]
    ignored = [ignore_settings] if isinstance(ignore_settings, str) else list(ignore_settings)
    if not isinstance(plan, Mapping):
        return Given(os.fspath(plan), None, changes, from_, recipe, ignored)
    # A line for each section, so that a diagnostic shows the one that it is about.
    text = "".join(f"{as_json(key)}: {as_json(value)}\n" for key, value in plan.items())
    return Given("<plan>", text, changes, from_, recipe, ignored)


def result_of(answer: tuple[bytes, bytes]) -> Any:
    __tracebackhide__ = True  # pytest then shows the caller's line.
    report = json.loads(answer[0])
    if not report["ok"]:
        raise PlanError(answer[1].decode(errors="replace").rstrip(), report)
    return report
