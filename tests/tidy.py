"""Runs clang-tidy on the translation units of the given sources, or on all that the build compiles.

Most of clang-tidy's time goes into parsing the libraries' headers, and it cannot read the header
that GCC precompiled. So clang precompiles them once here.
"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONFIG = Path(__file__).parents[1] / ".clang-tidy"
COMMON = ["algorithm", "chrono", "filesystem", "functional", "map", "ranges", "set"]
COMMON += ["fmt/format.h", "fmt/ranges.h", "nlohmann/json.hpp", "yaml-cpp/yaml.h"]
HEADERS = {"core": COMMON, "tensor": [*COMMON, "ATen/ATen.h"]}
# A precompiled header only serves files with the same of these, and the targets differ in both.
FLAGS = ["-O2", "-fPIC"]


def headers_for(command: str) -> str:
    return "tensor" if "/torch/" in command else "core"


def clang() -> list[str]:
    """It uses the libraries of the compiler that builds."""
    compiler = Path(os.environ["CXX"])
    command = ["clang++-22", f"--target={compiler.name.removesuffix('-c++')}", "-std=c++20"]
    return [*command, *FLAGS, "-DFMT_SHARED", "-isystem", str(compiler.parents[1] / "include")]


def units_of(build: Path) -> dict[Path, str]:
    """Each translation unit that has our code, and the key of the headers that suit it."""
    return {
        unit: headers_for(entry["command"])
        for entry in json.loads((build / "compile_commands.json").read_text())
        if not (unit := Path(entry["file"]).resolve()).is_relative_to(build)
        or unit.parent.name == "Unity"
    }


def unit_with(source: Path, units: dict[Path, str]) -> Path:
    for unit in units:
        if unit == source or f'#include "{source}"' in unit.read_text():
            return unit
    sys.exit(f"tidy.py: the build does not compile {source}")


def precompile(header: Path) -> None:
    header.write_text("".join(f"#include <{name}>\n" for name in HEADERS[header.stem]))
    flags = ["-fpch-instantiate-templates", "-xc++-header", str(header), "-o", f"{header}.pch"]
    subprocess.run([*clang(), *flags], check=True)


def is_clean(build: Path, source: Path, header: Path) -> bool:
    # The preloaded library is built without exceptions, which the precompiled headers have.
    precompiled = [] if "preload" in source.parts else ["-include-pch", f"{header}.pch"]
    extra = [f"--extra-arg={flag}" for flag in [*FLAGS, *precompiled]]
    command = ["clang-tidy", "-p", str(build), "--quiet", f"--config-file={CONFIG}", *extra]
    return subprocess.run([*command, str(source)], check=False).returncode == 0


def main() -> None:
    build, *named = (Path(argument).resolve() for argument in sys.argv[1:])
    units = units_of(build)
    chosen = sorted({unit_with(source, units) for source in named} or units)
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):
        headers = {source: Path(folder, f"{units[source]}.h") for source in chosen}
        list(pool.map(precompile, set(headers.values())))
        clean = list(pool.map(lambda source: is_clean(build, source, headers[source]), chosen))
    sys.exit(0 if all(clean) else 1)


if __name__ == "__main__":
    main()
