"""Holds that the source does not depend on the unity build's batches.

Each file must compile alone, so that it uses nothing of a neighbour's. And all files of a target
must compile as one, so that no two of their local names clash. Only the syntax is checked.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from tidy import clang, headers_for, precompile

INCLUDED = re.compile(r'^#include "(.+)"', re.MULTILINE)


def search_paths(command: str) -> list[str]:
    """The flags that say where headers are, and the macros that the project defines."""
    words = shlex.split(command)
    paths = [word for word in words if word.startswith(("-I", "-DMESHWRIGHT", "-DIMGUI"))]
    for flag, value in pairwise(words):
        if flag == "-isystem":
            paths += [flag, value]
    return paths


def compiles(source: Path, command: str, folder: Path) -> bool:
    header = folder / f"{headers_for(command)}.h.pch"
    flags = ["-fsyntax-only", "-w", "-include-pch", str(header), *search_paths(command)]
    return subprocess.run([*clang(), *flags, str(source)], check=False).returncode == 0


def main() -> None:
    build = Path(sys.argv[1])
    targets: dict[Path, list[Path]] = defaultdict(list)
    commands: dict[Path, str] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        batch = Path(entry["file"])
        if batch.parent.name == "Unity":
            targets[batch.parent] += map(Path, INCLUDED.findall(batch.read_text()))
            commands[batch.parent] = entry["command"]

    with (
        tempfile.TemporaryDirectory() as name,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        folder = Path(name)
        list(
            pool.map(precompile, {folder / f"{headers_for(each)}.h" for each in commands.values()})
        )
        units = []
        for target, sources in targets.items():
            whole = folder / f"{target.parent.stem}.cpp"
            whole.write_text("".join(f'#include "{source}"\n' for source in sources))
            units += [(source, commands[target]) for source in {whole, *sources}]
        passed = list(pool.map(lambda unit: compiles(*unit, folder), units))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
