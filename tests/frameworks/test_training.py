"""`check -- SCRIPT` on the frameworks' own training code, and on copies that lack a reduction."""

import importlib.util
import json
import random
import shutil
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

HERE = Path(__file__).parent
TORCHTITAN = Path(sys.prefix) / "torchtitan-0.3"
EIGHT_RANKS = {"pp": 2, "dp": 2, "tp": 2}


def check(meshwright, plan, *words, status=0):
    path = meshwright.write("plan.yaml", plan)
    flags = ["--steps=2", "--python", sys.executable]
    report = meshwright("check", path, *flags, script=words, status=(status,))
    return report["parity"], {each["rule"]: each for each in report["diagnostics"]}


def copy_without(package: Path, folder: Path, file: str, statement: str) -> None:
    """The folder comes first on the path of `-m`, and is on PYTHONPATH otherwise."""
    source = shutil.copytree(package, folder / package.name) / file
    assert statement in source.read_text()
    source.write_text(source.read_text().replace(statement, "pass"))


def check_megatron(meshwright, status):
    words = HERE / "megatron_train.py", "--tp={tp}", "--pp={pp}"
    return check(
        meshwright, {"framework": "megatron", "layout": EIGHT_RANKS}, *words, status=status
    )


def test_megatron_passes(meshwright):
    parity, found = check_megatron(meshwright, 0)
    assert (parity["ok"], parity["tensors"], found) == (True, 52, {})
    assert parity["conditions"] == ["in fp32", "with dropout off"]


def test_megatron_fails_without_the_sum_of_its_tied_embeddings(meshwright, tmp_path, monkeypatch):
    package = Path(importlib.util.find_spec("megatron").submodule_search_locations[0])
    call = "_allreduce_word_embedding_grads(model, config, embd_group, pp_group)"
    copy_without(package, tmp_path, "core/distributed/finalize_model_grads.py", call)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    parity, found = check_megatron(meshwright, 1)
    assert "`embedding.word_embeddings.weight`" in found["gradient.copies_differ"]["message"]
    assert "embedding.word_embeddings.weight" in parity["mismatched"]


@pytest.fixture
def check_torchtitan(meshwright, tmp_path, monkeypatch):
    """The debug model reads a tokenizer and texts that are only in torchtitan's repository."""
    words = [f"w{number}" for number in range(200)]
    vocabulary = {word: number for number, word in enumerate(["<s>", "</s>", *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "</s>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    draws = random.Random(0)
    texts = (" ".join(draws.choices(words, k=draws.randint(10, 40))) for _ in range(100))
    for name, text in {
        "tokenizer/tokenizer.json": tokenizer.to_str(),
        "tokenizer/tokenizer_config.json": json.dumps({"bos_token": "<s>", "eos_token": "</s>"}),
        "c4_test/data.json": "\n".join(json.dumps({"text": text}) for text in texts),
    }.items():
        (path := tmp_path / "tests/assets" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setenv("PYTHONPATH", str(TORCHTITAN))
    arguments = """
        -m torchtitan.train --module llama3 --config llama3_debugmodel
        --training.seq_len 8 --training.local_batch_size 2 --training.disable_cuda_graphs
        --parallelism.tensor_parallel_degree {tp} --parallelism.pipeline_parallel_degree {pp}
    """
    plan = {"framework": "torchtitan", "layout": EIGHT_RANKS}
    return lambda status: check(meshwright, plan, *arguments.split(), status=status)


def test_torchtitan_passes(check_torchtitan):
    parity, found = check_torchtitan(0)
    assert (parity["ok"], parity["tensors"], found) == (True, 45, {})


def test_torchtitan_fails_without_the_sum_of_its_stages_norms(check_torchtitan, tmp_path):
    call = "dist.all_reduce(total_norm, op=dist.ReduceOp.SUM, group=pp_mesh.get_group())"
    copy_without(TORCHTITAN / "torchtitan", tmp_path, "distributed/utils.py", call)
    parity, found = check_torchtitan(1)
    assert not parity["ok"]
    (site,) = found["parity.norm"]["sites"]
    assert (
        "clip_grads_with_norm_"
        in (tmp_path / site["file"]).read_text().splitlines()[site["line"] - 1]
    )


@pytest.mark.parametrize("stage", [0, 1, 2, 3])
def test_deepspeed_is_compared_up_to_zero_2(meshwright, stage):
    plan = {"framework": "deepspeed", "layout": {"dp": 2, "zero": stage}}
    parity, found = check(meshwright, plan, HERE / "deepspeed_train.py", stage)
    assert (parity["ok"], parity["tensors"], found) == (stage < 3, 4 if stage < 3 else 0, {})
