"""The real frameworks take what `export` writes for today's stacks, and read it as was meant."""

import shlex

import pytest
from megatron_start import start

MODEL = {"family": "llama", "layers": 8, "hidden": 2048, "heads": 16, "ffn": 5632, "vocab": 32000}
JOB = {
    "model": MODEL,
    "cluster": {"gpu": "b200", "gpus": 8},
    "workload": {"seq_len": 2048, "global_batch": 32, "tokens": 2048 * 32 * 10},
}
SPARSE = JOB | {"model": MODEL | {"experts": 8, "top_k": 2, "expert_ffn": 1024}}
SHARDED = {"dp": 8, "zero": 3, "micro_batch_size": 2, "recompute": "full"}


@pytest.mark.parametrize(
    ("layout", "runtime", "wanted"),
    [
        (
            {},
            {"matmul_dtype": "mxfp8", "gather_dtype": "fp8"},
            {"fp8_recipe": "mxfp8", "fp8_param_gather": True},
        ),
        ({}, {"matmul_dtype": "fp8_blockwise"}, {"fp8_recipe": "blockwise", "train_iters": 10}),
        ({}, {"matmul_dtype": "nvfp4"}, {"fp4": "e2m1"}),
        ({}, {"optimizer": "muon"}, {"optimizer": "muon"}),
        ({"dp": 4, "ring": 2}, {"cp_exchange": "all_gather"}, {"cp_comm_type": ["all_gather"]}),
        ({"offload_activations": 0.5}, {}, {"cpu_offloading_num_layers": 4}),
        (
            {"ep": 4, "pp": 2, "dp": 4, "virtual_stages": 2},
            {"ep_dispatch": "deepep", "overlap_ep": True},
            {"moe_token_dispatcher_type": "flex", "overlap_moe_expert_parallel_comm": True},
        ),
    ],
)
def test_megatron_starts(meshwright, playing, layout, runtime, wanted):
    plan = {"framework": "megatron", "layout": {"dp": 8, "zero": 1} | layout, "runtime": runtime}
    script = meshwright.write("job.sh", meshwright.export(SPARSE | plan))
    args, _ = start(script, "b200", playing)
    assert {name: getattr(args, name) for name in wanted} == wanted


@pytest.mark.parametrize(
    ("framework", "layout", "wanted"),
    [
        (
            "transformers",
            {"dp": 4, "ring": 2},
            {"use_fsdp": True, "fsdp_version": 2, "parallelism_config_cp_size": 2},
        ),
        (
            "deepspeed",
            {"offload_optimizer": True},
            {"zero_stage": 3, "offload_optimizer_device": "cpu"},
        ),
    ],
)
def test_accelerate_takes_the_config(meshwright, framework, layout, wanted):
    from accelerate.commands import launch

    plan = JOB | {"framework": framework, "layout": SHARDED | layout}
    config = meshwright.write("accelerate.yaml", meshwright.export(plan, "accelerate"))
    args = launch.launch_command_parser().parse_args(["--config_file", str(config), "train.py"])
    args, *_ = launch._validate_launch_command(args)
    assert {name: getattr(args, name) for name in wanted} == wanted
    assert args.num_processes == 8


def test_the_trainer_has_every_flag(meshwright):
    from transformers import HfArgumentParser, TrainingArguments

    runtime = {"optimizer_dtype": "int8", "fused_kernels": True, "compile": True}
    plan = JOB | {"framework": "transformers", "layout": SHARDED, "runtime": runtime}
    words = shlex.split(meshwright.export(plan).replace("\\\n", ""), comments=True)
    flags = words[words.index("--model_name_or_path") + 2 : -1]
    args = HfArgumentParser(TrainingArguments).parse_args(flags)
    assert (args.fsdp, args.optim, args.max_steps) == ("full_shard auto_wrap", "adamw_8bit", 10)
