"""Recipes of NeMo's SALM, in the form of its examples/speechlm2/conf."""

import pytest
import yaml

CONFORMER = "nemo.collections.asr.modules.ConformerEncoder"
IDENTITY = {"_target_": "nemo.collections.speechlm2.modules.perception.IdentityConnector"}
LLM, TABLE, ENCODER = r"^llm\..+$", r"^embed_tokens\..+$", r"^perception\.encoder\..+$"
DDP = {"_target_": "lightning.pytorch.strategies.DDPStrategy"}
REST = ("--set", "cluster.gpu=h100", "--set", "workload.seq_len=512")


@pytest.fixture
def recipe(tmp_path):
    def write(strategy=DDP, **model):
        usual = {
            "pretrained_llm": "Qwen/Qwen3-8B",
            "pretrained_asr": "nvidia/canary-180m-flash",
            "freeze_params": [LLM, TABLE, ENCODER],
            "prevent_freeze_params": [],
            "perception": {"modality_adapter": IDENTITY | {"d_model": 512}},
        }
        sections = {
            "model": usual | model,
            "trainer": {"devices": 4, "num_nodes": 2, "precision": "bf16-mixed"},
            "data": {"train_ds": {"batch_size": 3, "num_workers": 2}},
            "exp_manager": {"name": "asr"},
        }
        sections["trainer"]["strategy"] = strategy
        (tmp_path / "salm.yaml").write_text(yaml.safe_dump(sections))
        return "salm.yaml"

    return write


def imported(meshwright, file, *more):
    return yaml.safe_load(meshwright("import", file, *REST, *more).stdout)


def test_an_adapter_between_frozen_models(meshwright, recipe):
    adapter = {"_target_": CONFORMER, "n_layers": 2, "d_model": 256, "subsampling_factor": 1}
    file = recipe(perception={"modality_adapter": adapter})
    plan = imported(meshwright, file, "--set", "workload.audio_seconds=20")
    assert plan["model"]["from"] == "qwen3-8b"
    assert plan["model"]["audio"] == {
        "family": "fastconformer",
        "layers": 17,
        "hidden": 512,
        "adapter_layers": 2,
        "adapter_hidden": 256,
        "adapter_heads": 4,
        "adapter_conv_kernel": 31,
    }
    assert plan["workload"]["frozen"] == ["language", "encoder"]
    assert plan["workload"]["global_batch"] == 3 * 8
    assert (plan["layout"]["dp"], plan["layout"]["zero"]) == (8, 0)
    assert meshwright.json("explain", file, *REST)["fits"]


def test_lora_with_a_trained_encoder_as_canary_qwen_has_it(meshwright, recipe):
    file = recipe(lora={"r": 128, "target_modules": ["k_proj"]}, freeze_params=[LLM, TABLE])
    workload = imported(meshwright, file)["workload"]
    assert workload["lora"] == {"rank": 128, "targets": ["k_proj"], "also_train": ["audio"]}
    assert "frozen" not in workload


def test_the_strategy_of_nemo_automodel(meshwright, recipe):
    strategy = {
        "_target_": "nemo.collections.speechlm2.parts.parallel.AutomodelParallelStrategy",
        "ep_size": 8,
    }
    file = recipe(strategy, pretrained_llm="Qwen/Qwen3-30B-A3B", freeze_params=[LLM, ENCODER])
    plan = imported(meshwright, file)
    assert (plan["framework"], plan["layout"]["ep"]) == ("nemo-automodel", 8)
    assert plan["workload"]["frozen"] == ["language", "encoder"]


def test_a_layout_goes_back_into_the_recipe(meshwright, recipe, write_plan):
    plan = write_plan(**imported(meshwright, recipe(), "--set", "layout.micro_batch_size=6"))
    changed = yaml.safe_load(meshwright("export", plan, "--into", "salm.yaml").stdout)
    assert changed["data"]["train_ds"] == {"batch_size": 6, "num_workers": 2}


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ({"pretrained_asr": "mine.nemo"}, "model.audio.layers"),
        ({"freeze_params": [r"^llm\.model\.layers\.[0-9]\..+$"]}, "freeze_params"),
        ({"prevent_freeze_params": [r"^.+norm.+$"]}, "prevent_freeze_params"),
        ({"pretrained_audio_codec": "codec.nemo"}, "pretrained_audio_codec"),
        ({"perception": {"modality_adapter": {"_target_": "my.Qformer"}}}, "modality_adapter"),
    ],
)
def test_what_a_plan_cannot_say_is_refused(meshwright, recipe, model, said):
    assert said in meshwright("import", recipe(**model), *REST, status=2).stderr
