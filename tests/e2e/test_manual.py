"""Runs the commands that the manual shows, and holds their output against what it prints.

A sample is a `console` block. The last `yaml` block above it is its plan.yaml. A line of `…` stands
for any number of lines. With `MESHWRIGHT_REWRITE=1`, samples without `…` are brought up to date.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from flight_recorder import STALLED, Dumps

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(yaml|console)\n(.*?)^```$", re.M | re.S)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```console" in page.read_text()
]
# What depends on the machine: the simulator's time and rounding, and every figure of a real run.
VARYING = re.compile(r"(?<= in )[\d.]+ m?s$|(?<=largest difference )[\d.e+-]+", re.M)
FIGURE = re.compile(r"[\d.,]*\d(e-\d+)?( ([mu]?s|[KMG]?i?B|k)\b)?")
PROGRESS = re.compile(
    r"^(\[\d+ s\] |step \d+ of \d+: |note: |starting |searching |layout \d+ of |trained step ).*\n",
    re.M,
)


def shows(sample, printed, command):
    if command.startswith("meshwright run "):
        # Rows are in the order of their measured times, so only the words can be held.
        return set(FIGURE.sub("", sample).split()) <= set(FIGURE.sub("", printed).split())
    pieces = VARYING.sub("N", sample).split("…\n")
    return re.fullmatch(r"(?:.*\n)*".join(map(re.escape, pieces)), VARYING.sub("N", printed))


def output_of(command, meshwright):
    path = f"{meshwright.program.parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.run(
        ["bash", "-c", command],
        cwd=meshwright.folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    ).stdout
    return PROGRESS.sub("", printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_samples_are_what_the_program_prints(meshwright, examples, tmp_path, page):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    for folder in ["configs/examples", "tests/scripts"]:
        shutil.copytree(ROOT / folder, tmp_path / folder)
    Dumps(meshwright).write(STALLED)
    text = page.read_text()
    stale = []
    for language, body in BLOCK.findall(text):
        if language == "yaml":
            (tmp_path / "plan.yaml").write_text(body)
            continue
        for command, sample in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", body, re.M):
            printed = output_of(command, meshwright)
            if shows(sample, printed, command) and (sample or not printed):
                continue
            if os.environ.get("MESHWRIGHT_REWRITE") and "…" not in sample:
                text = text.replace(f"$ {command}\n{sample}", f"$ {command}\n{printed}")
                page.write_text(text)
            else:
                stale.append(f"$ {command}\n{printed}")
    assert not stale, "\n".join(stale)


def test_a_sample_with_another_figure_is_stale():
    assert shows("a\n…\nd 2 s\n", "a\nb\nc\nd 2 s\n", "meshwright plan a")
    assert not shows("a\n…\nd 2 s\n", "a\nb\nc\nd 3 s\n", "meshwright plan a")
    assert not shows("a\n", "a\nb\n", "meshwright plan a")
