"""`--help`, `--version` and shell completion."""

import re
import shlex
import shutil
import subprocess

import pytest


@pytest.fixture
def complete(meshwright):
    script = meshwright("completion", "bash").stdout

    def complete(line: str) -> list[str]:
        words = ["meshwright", *line.split(" ")]
        ask = f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; _meshwright"
        command = ["bash", "-c", f'{script}\n{ask}; echo "${{COMPREPLY[@]}}"']
        return subprocess.check_output(command, text=True).split()

    return complete


def test_completes_commands_flags_and_choices(complete):
    assert complete("ex") == ["explain", "export"]
    assert complete("bench c") == ["collectives"]
    assert complete("bench collectives a.yaml --max") == ["--max-bytes"]
    assert complete("export a.yaml --to vl") == ["vllm", "vllm-omni"]
    assert complete("plan ") == []  # The shell then offers files.


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_completes_in_fish(meshwright, tmp_path):
    (tmp_path / "a.yaml").touch()
    script = meshwright("completion", "fish").stdout

    def complete(line: str) -> list[str]:
        command = ["fish", "--no-config", "-c", f"{script}\ncomplete -C 'meshwright {line}'"]
        lines = subprocess.check_output(command, text=True, cwd=tmp_path).splitlines()
        return [each.split("\t")[0] for each in lines]

    assert complete("bench ") == ["collectives", "ulysses"]
    assert complete("bench collectives ") == ["a.yaml"]
    assert complete("export a.yaml --to vl") == ["vllm", "vllm-omni"]


def test_every_command_has_an_example_with_flags_that_it_takes(meshwright, complete):
    for command in [*complete(""), *(f"bench {name}" for name in complete("bench "))]:
        text = meshwright(*command.split(), "--help").stdout
        examples = re.findall(rf"meshwright ({command} .*)", text.partition("Example:")[2])
        assert examples, command
        if command != "bench":
            assert set(re.findall(r"--[\w-]+", examples[0])) <= set(complete(f"{command} --"))


def test_version(meshwright):
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", meshwright("--version").stdout)


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        ("plan a.yaml --ignore-layouts", "--ignore-layout"),
        ("bench ulysses --max-ration=2", "--max-ratio"),
    ],
)
def test_a_misspelt_flag_gets_the_nearest(meshwright, words, meant):
    assert f"Did you mean {meant}?" in meshwright(*words.split(), status=2).stderr
