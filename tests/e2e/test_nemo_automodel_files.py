"""NeMo Automodel's configs are read as it would run them, or refused by name."""

import pytest
import yaml

NODE = ["--set", "cluster.gpu=h100", "--set", "cluster.gpus=8"]
RECIPE = {
    "recipe": "TrainFinetuneRecipeForNextTokenPrediction",
    "step_scheduler": {"global_batch_size": 16, "local_batch_size": 2, "max_steps": 10},
    "model": {"pretrained_model_name_or_path": "Qwen/Qwen3-30B-A3B"},
    "distributed": {"strategy": "fsdp2"},
    "dataset": {"seq_len": 2048, "split": "train"},
}


@pytest.fixture
def read(meshwright, tmp_path):
    def read(changes, status=0):
        recipe = RECIPE | {
            name: RECIPE.get(name, {}) | keys if isinstance(keys, dict) else keys
            for name, keys in changes.items()
        }
        (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
        return meshwright.json("import", "recipe.yaml", *NODE, status=status)

    return read


@pytest.mark.parametrize(
    ("section", "zero"),
    [
        ({}, 3),
        ({"ep_size": 8}, 2),
        ({"ep_size": 8, "moe": {"reshard_after_forward": True}}, 3),
        ({"strategy": "ddp"}, 0),
    ],
)
def test_it_reshards_by_default_only_without_ep(read, section, zero):
    report = read({"distributed": section})
    assert (yaml.safe_load(report["plan"])["layout"]["zero"], report["diagnostics"]) == (zero, [])


def test_adapters_go_into_the_plan(read):
    report = read({"peft": {"dim": 16, "target_modules": ["*q_proj", "*.v_proj"]}})
    lora = yaml.safe_load(report["plan"])["workload"]["lora"]
    assert lora == {"rank": 16, "targets": ["q_proj", "v_proj"]}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"recipe": "KnowledgeDistillationRecipeForNextTokenPrediction"}, "recipe"),
        ({"model": {"torch_dtype": "bf16"}}, "model.torch_dtype"),
        ({"model": {"config": {"num_hidden_layers": 2}}}, "num_hidden_layers"),
        (
            {"model": {"backend": {"dispatcher": "mok"}}, "distributed": {"ep_size": 8}},
            "dispatcher",
        ),
        ({"qat": {"enabled": True}}, "qat.enabled"),
        ({"optimizer": {"_target_": "dion.Muon"}}, "optimizer._target_"),
        ({"distributed": {"pp_size": 2, "pipeline": {"pp_schedule": "1f1b"}}}, "global_batch_size"),
    ],
)
def test_what_a_plan_cannot_say_is_refused_by_name(read, changes, named):
    found = read(changes, status=2)["diagnostics"]
    assert any(each["rule"] == "input.unsupported" and named in each["message"] for each in found)


@pytest.mark.parametrize(
    "command", ["automodel recipe.yaml", "torchrun --nproc-per-node 8 finetune.py -c recipe.yaml"]
)
def test_a_command_overrides_its_config(meshwright, read, tmp_path, command):
    read({})
    (tmp_path / "run.sh").write_text(f"{command} --distributed.cp_size 2\n")
    layout = meshwright.json("ranks", "run.sh", *NODE)["layout"]
    assert (layout["ring"], layout["dp"], layout["num_micro_batches"]) == (2, 4, 2)
