"""Each folder includes only those below it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# What a folder may include, and through those whatever they may. docs/architecture.md draws this.
BELOW = {
    "planner/base": [],
    "planner/job": ["planner/base"],
    "planner/mesh": ["planner/job"],
    "planner/cluster": ["planner/mesh"],
    "planner/ir": ["planner/mesh"],
    "planner/nn": ["planner/ir"],
    "planner/models": ["planner/nn"],
    "planner/lower": ["planner/nn"],
    "planner/cost": ["planner/ir", "planner/cluster"],
    "planner/cost/cached": ["planner/cost", "planner/lower"],
    "planner/plan": ["planner/models", "planner/cost/cached"],
    "planner/search": ["planner/plan"],
    "planner/interop": ["planner/plan"],
    "planner": ["planner/search", "planner/interop"],
    "sim/rules": ["planner"],
    "sim/local": ["planner"],
    "sim/record": ["planner"],
    "sim": ["sim/rules", "sim/local", "sim/record"],
    "exec": ["sim"],
    "exec/rank": ["exec"],
    "ui/report": ["exec"],
    "ui/commands": ["ui/report"],
    "ui/cli": ["ui/commands"],
    "ui/python": ["ui/commands"],
    "ui/gui/state": ["ui/report"],
    "ui/gui": ["ui/gui/state"],
}


def folder_of(path: str) -> str:
    return max((folder for folder in BELOW if path.startswith(f"{folder}/")), key=len)


def allowed_in(folder: str) -> set[str]:
    """It would never return from a cycle."""
    return {folder}.union(*map(allowed_in, BELOW[folder]))


def test_no_file_includes_a_folder_above_its_own():
    wrong = [
        f"{path} includes {header}"
        for top in ["planner", "sim", "exec", "ui"]
        for file in sorted((ROOT / top).rglob("*"))
        if file.suffix in (".h", ".cpp", ".in") and "gloo_declarations" not in file.parts
        for path in [file.relative_to(ROOT).as_posix()]
        for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
        if folder_of(header) not in allowed_in(folder_of(path))
    ]
    assert not wrong, "\n".join(wrong)


def test_no_code_outside_the_models_names_a_family():
    """A comment may, as a source or an example, and so may a preset's name in a help text."""
    models = "".join(file.read_text() for file in (ROOT / "planner/models").glob("*.cpp"))
    # Each gives its name to the class that it derives from.
    families = set(re.findall(r'\(\)\s+: \w+\(\s*"(\w+)"', models))
    assert {"llama", "gpt", "wan"} <= families
    named = re.compile(rf"""["'`]({"|".join(families)})["'`]""")
    wrong = [
        f"{file.relative_to(ROOT)}:{number}: {line.strip()}"
        for top in ["planner", "sim", "exec", "ui"]
        for file in sorted((ROOT / top).rglob("*"))
        if file.suffix in (".h", ".cpp", ".py") and file.parent != ROOT / "planner/models"
        for number, line in enumerate(file.read_text().splitlines(), 1)
        if named.search(re.sub(r"(^|\s)(//|# ).*", "", line))
    ]
    assert not wrong, "\n".join(wrong)


def test_every_folder_of_the_planner_has_its_place():
    folders = {each.name for each in (ROOT / "planner").iterdir() if each.is_dir()}
    assert {f"planner/{name}" for name in folders} <= set(BELOW)
