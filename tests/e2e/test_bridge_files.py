"""Megatron-Bridge's recipes, configs and overrides, read."""

import yaml
from plan_keys import flat

RECIPES = """
import torch
from megatron.bridge import AutoBridge
from megatron.bridge.recipes.common import _peft_common, _pretrain_common
from megatron.bridge.recipes.qwen import their_config

CHECKPOINT = "Qwen/Qwen3-30B-A3B"


def pretrain() -> ConfigContainer:
    cfg = _pretrain_common()
    cfg.model = AutoBridge.from_hf_pretrained(CHECKPOINT).to_megatron_provider(load_weights=False)
    cfg.model.tensor_model_parallel_size = 2
    cfg.model.sequence_parallel = True
    cfg.model.expert_model_parallel_size = 4
    cfg.model.expert_tensor_parallel_size = 1
    cfg.model.recompute_granularity = "full"
    cfg.model.recompute_granularity = None
    cfg.model.moe_flex_dispatcher_backend = "deepep"
    cfg.tokenizer.tensor_model_parallel_size = cfg.model.tensor_model_parallel_size
    cfg.optimizer.exp_avg_dtype = torch.bfloat16
    cfg.optimizer.exp_avg_sq_dtype = torch.bfloat16
    cfg.comm_overlap = CommOverlapConfig(overlap_moe_expert_parallel_comm=True)
    cfg.mixed_precision = bf16_with_mxfp8_mixed()
    apply_flex_dispatcher_backend(cfg.model, cfg.model.moe_flex_dispatcher_backend)
    return cfg


def adapt() -> ConfigContainer:
    cfg = _peft_common()
    cfg.model = AutoBridge.from_hf_pretrained(CHECKPOINT).to_megatron_provider()
    cfg.peft.target_modules = ["linear_proj"]
    return cfg


def borrowed() -> ConfigContainer:
    cfg = their_config()
    cfg.model.tensor_model_parallel_size = 2
    return cfg
"""


def test_bridges_recipes(meshwright, tmp_path):
    (tmp_path / "recipes.py").write_text(RECIPES)

    def keys(recipe):
        text = meshwright(
            "import", "recipes.py", "--recipe", recipe, "--set", "cluster.gpus=8"
        ).stdout
        return flat(yaml.safe_load(text)).items()

    assert (
        keys("pretrain")
        >= {
            "framework": "megatron",
            "model": "qwen3-30b-a3b",
            "workload.global_batch": 32,
            "layout.dp": 4,
            "layout.ep": 4,
            "runtime.matmul_dtype": "mxfp8",
            "runtime.gather_dtype": "fp8",
            "runtime.optimizer_dtype": "bf16",
            "runtime.ep_dispatch": "deepep",
            "runtime.overlap_ep": True,
        }.items()
    )
    assert "layout.recompute" not in dict(keys("pretrain"))
    lora = [dict(keys("adapt"))[f"workload.lora.{key}"] for key in ("rank", "targets")]
    assert lora == [32, ["o_proj"]]
    report = meshwright.json("import", "recipes.py", "--recipe", "borrowed", status=2)
    assert "their_config" in report["diagnostics"][0]["message"]


def test_bridges_yaml_and_overrides(meshwright, tmp_path):
    def read(name, text, *options):
        (tmp_path / name).write_text(text)
        return flat(yaml.safe_load(meshwright("import", name, *options).stdout))

    config = {
        "model": {
            "hf_model_id": "meta-llama/Llama-3.1-8B",
            "pipeline_model_parallel_size": 2,
            "pipeline_model_parallel_layout": [
                ["embedding", *["decoder"] * 17],
                [*["decoder"] * 15, "loss"],
            ],
            "seq_length": 1024,
        },
        "train": {"global_batch_size": 16, "micro_batch_size": 1},
    }
    wanted = {"model": "llama3-8b", "layout.stage_layers": [17, 15], "layout.dp": 4}
    assert (
        read("job.yaml", yaml.safe_dump(config), "--set", "cluster.gpus=8").items()
        >= wanted.items()
    )

    command = (
        "torchrun --nproc_per_node 8 run_recipe.py --recipe theirs model.context_parallel_size=2"
    )
    assert read("job.sh", command, "--ignore-setting", "recipe")["layout.dp"] == 4
    assert meshwright.faults("import", "job.sh", status=2) == [("input.unsupported", 1)]
