from collections.abc import Mapping

from meshwright import _native
from meshwright._calls import Given, Plan, as_json, given, result_of
from meshwright.reports import CheckReport


def check_with(
    plan: Plan, section: str, changes: Mapping[str, object], strict: bool
) -> CheckReport:
    """The static rules, on a plan into which what the user's code did has been written."""
    __tracebackhide__ = True
    written = given(plan)
    try:
        text = _native.amended(written, section, as_json(changes)).decode()
    except RuntimeError:
        result_of(_native.check(written, False, strict))  # It says why this is no plan.
        raise
    amended = Given(f"{written.file} with your code", text)
    report: CheckReport = result_of(_native.check(amended, False, strict))
    return report
