"""The manual's page of rules, held against the sources and against what the program does."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/rules.md").read_text()
ENTRIES = dict(re.findall(r"^### `(\S+)`(.*?)(?=^##|\Z)", PAGE, re.MULTILINE | re.DOTALL))
AREAS = re.findall(r"^## (\w+)", PAGE, re.MULTILINE)
EXAMPLES = {
    rule: found[1]
    for rule, entry in ENTRIES.items()
    if (found := re.search(r"```diff\n(.*?)```", entry, re.DOTALL))
}


def texts_of(*patterns: str) -> str:
    return "\n".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))


def test_the_page_has_exactly_the_rules_that_the_program_can_emit():
    tops = ("planner", "sim", "exec", "ui")
    sources = texts_of(*(f"{top}/**/*.{kind}" for top in tops for kind in ("cpp", "h")))
    emitted = set(re.findall(rf'"((?:{"|".join(AREAS)})\.\w+)"', sources))
    emitted -= {"memory.max", "memory.current", "memory.stat"}  # Files of a control group.
    framework_areas = re.findall(r"area: (\w+)", texts_of("configs/frameworks/*.yaml"))
    emitted |= {f"{area}.framework" for area in framework_areas}
    assert emitted - ENTRIES.keys() == set(), "add these to docs/rules.md"
    assert ENTRIES.keys() - emitted == set(), "nothing emits these"


@pytest.mark.parametrize("rule", EXAMPLES)
def test_example_breaks_its_rule_alone_and_its_fix_passes(meshwright, tmp_path, rule):
    def check(left_out: str, status: int) -> set[tuple[str, str]]:
        lines = [line[1:] for line in EXAMPLES[rule].splitlines() if line[0] != left_out]
        (tmp_path / "plan.yaml").write_text("\n".join(lines))
        report = meshwright.json("check", "plan.yaml", "--numeric", "off", status=status)
        assert all(found["message"] and found["help"] for found in report["diagnostics"])
        return {(found["rule"], found["severity"]) for found in report["diagnostics"]}

    is_warning = ENTRIES[rule].startswith(" (warning)")
    status = 0 if is_warning else 2 if rule.startswith("input.") else 1
    assert check("+", status) == {(rule, "warning" if is_warning else "error")}
    assert check("-", 0) == set()


def test_rules_prints_the_manual(meshwright):
    listed = meshwright.json("rules")["rules"]
    assert [rule["rule"] for rule in listed] == list(ENTRIES)
    assert all(rule["text"] in ENTRIES[rule["rule"]] for rule in listed)
    assert re.findall(r"\w+\.\w+", meshwright("rules", "seed").stdout) == [
        rule for rule in ENTRIES if rule.startswith("seed.")
    ]
    shown = meshwright("rules", "data.range").stdout
    assert shown == f"data.range (error)\n\n{ENTRIES['data.range'].strip()}\n"
    assert "did you mean `data.range`?" in meshwright("rules", "data.rnage", status=2).stderr
