"""`cmake --install` gives a tree that can be moved, and that a CMake project can link."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]


def test_an_installed_tree_works_after_a_move(meshwright, tmp_path):
    def run(*command, **variables) -> str:
        environment = os.environ | variables
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    build = meshwright.program.parents[1]
    run("cmake", "--install", build, "--prefix", "first")
    tree = (tmp_path / "first").rename(tmp_path / "moved")
    for binary in [tree / "bin/meshwright", *tree.glob("lib/**/*.so")]:
        assert f"{build}/" not in run("ldd", binary)

    example = tree / "share/meshwright/examples/tiny-four-ranks.yaml"
    assert "equal a single rank's" in run(tree / "bin/meshwright", "check", example)
    [packages] = tree.glob("lib/python*/site-packages")
    code = f"import meshwright; print(meshwright.ranks({str(example)!r})['world_size'])"
    assert run(sys.executable, "-c", code, PYTHONPATH=str(packages)) == "4\n"

    prefixes = f"-DCMAKE_PREFIX_PATH={tree};{sys.prefix}"
    run("cmake", "-S", ROOT / "tests/consumer", "-B", "consumer", "-G", "Ninja", prefixes)
    run("cmake", "--build", "consumer")
    command = (
        "torchrun --nproc-per-node 8 pretrain_gpt.py --bf16 --seq-length 1024 "
        "--global-batch-size 8 --tensor-model-parallel-size 4"
    )
    assert "--num-layers 32" in run(tmp_path / "consumer/best_layout", command)


def test_the_packages_have_the_programs_version(meshwright):
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    conda = yaml.safe_load((ROOT / "packaging/conda/recipe.yaml").read_text())["package"]
    assert wheel["version"] == conda["version"] == meshwright("--version").stdout.strip()
