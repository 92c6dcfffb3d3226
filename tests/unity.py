"""Holds that the source does not depend on the unity build's batches.

Each file must compile alone, so that it uses nothing of a neighbour's. And all files of a target
must compile as one, so that no two of their local names clash. Only the syntax is checked.

Parsing the project's headers takes half of that time. So a file starts from the largest common
header that it really includes, precompiled.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from pathlib import Path

from tidy import clang, headers_for, precompile

INCLUDED = re.compile(r'^#include "(.+)"', re.MULTILINE)
ROOT = Path(__file__).parents[1]
# With fewer, precompiling a header costs more than it saves.
LEAST_USERS = 6


def search_paths(command: str) -> list[str]:
    """The flags that say where headers are, and the macros that the project defines."""
    words = shlex.split(command)
    paths = [word for word in words if word.startswith(("-I", "-DMESHWRIGHT", "-DIMGUI"))]
    for flag, value in pairwise(words):
        if flag == "-isystem":
            paths += [flag, value]
    return paths


@cache
def headers_of(file: Path) -> frozenset[Path]:
    """The project's own, directly or through others."""
    direct = [ROOT / name for name in INCLUDED.findall(file.read_text()) if (ROOT / name).exists()]
    return frozenset(direct).union(*map(headers_of, direct))


def first_headers(sources: list[Path]) -> dict[Path, Path | None]:
    users = Counter(header for source in sources for header in headers_of(source))
    by_size = sorted(users, key=lambda header: (len(headers_of(header)), header), reverse=True)
    common = [header for header in by_size if users[header] >= LEAST_USERS]
    return {
        source: next((header for header in common if header in headers_of(source)), None)
        for source in sources
    }


def compiles(sources: list[Path], first: Path | None, command: str, folder: Path) -> bool:
    precompiled = folder / f"{headers_for(command)}.h.pch"
    flags = [*clang(), "-w", *search_paths(command), "-include-pch"]
    with tempfile.TemporaryDirectory(dir=folder) as own:
        if first and len(sources) > 1:
            header = Path(own, "first.h")
            header.write_text(f'#include "{first}"\n')
            making = ["-fpch-instantiate-templates", "-xc++-header", header, "-o", f"{header}.pch"]
            subprocess.run([*flags, precompiled, *making], check=True)
            precompiled = Path(f"{header}.pch")
        return subprocess.run([*flags, precompiled, "-fsyntax-only", *sources]).returncode == 0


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
        batches: list[tuple[list[Path], Path | None, str]] = []
        for target, sources in targets.items():
            whole = folder / f"{target.parent.stem}.cpp"
            whole.write_text("".join(f'#include "{source}"\n' for source in sources))
            alike = defaultdict(list)
            for source, first in first_headers(sources).items():
                alike[first].append(source)
            batches.append(([whole], None, commands[target]))
            batches += [(some, first, commands[target]) for first, some in alike.items()]
        passed = list(pool.map(lambda batch: compiles(*batch, folder), batches))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
