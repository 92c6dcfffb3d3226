"""Asks `import` which settings of a file its tables lack."""

import re
from pathlib import Path


def unknown_settings(meshwright, path: Path) -> str:
    """As the warning lists them. It comes only once those that are refused have been waived."""
    refused = meshwright("import", path, status=(2,))["diagnostics"]
    names = {re.search(r"--ignore-setting (\S+)`", each["help"])[1] for each in refused}
    report = meshwright("import", path, *(f"--ignore-setting={name}" for name in names))
    [warning] = [each for each in report["diagnostics"] if "no such setting" in each["message"]]
    return warning["message"].split(": ")[-1]
