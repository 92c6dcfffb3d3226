"""The files of the Trainer, accelerate and the tools on them, read and written."""

import json
from pathlib import Path
from typing import Any

import pytest
import yaml
from plan_keys import flat

Keys = dict[str, Any]

MODEL = "meta-llama/Llama-3.1-8B"
EIGHT = ("--set", "cluster.gpu=h100", "--set", "cluster.gpus=8")
AUTO = {
    "train_batch_size": "auto",
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
    "gradient_clipping": "auto",
    "bf16": {"enabled": "auto"},
    "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto"},
}
FSDP2 = """\
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
fsdp_config:
  fsdp_version: 2  # per-parameter shards
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_activation_checkpointing: false
mixed_precision: bf16
num_machines: 1
num_processes: 8
"""
FSDP1 = FSDP2.replace("version: 2", "version: 1").replace("forward: true", "forward: FULL_SHARD")
DDP = "distributed_type: MULTI_GPU\nmixed_precision: bf16\nnum_machines: 1\nnum_processes: 8\n"
ZERO = DDP.replace("MULTI_GPU", "DEEPSPEED") + "deepspeed_config:\n  zero_stage: 2\n"
TRAINER = f"""\
torchrun --nproc_per_node 8 run_clm.py \\
  --model_name_or_path {MODEL} \\
  --block_size 2048 \\
  --per_device_train_batch_size 2 \\
  --gradient_accumulation_steps 4 \\
  --bf16 \\
  --output_dir out
"""
TRL = TRAINER.replace("torchrun --nproc_per_node 8 run_clm.py", "trl sft --num_processes 8")
FACTORY = f"""\
### model
model_name_or_path: {MODEL}
stage: sft
finetuning_type: full
cutoff_len: 2048
per_device_train_batch_size: 2  # tuned
gradient_accumulation_steps: 4
bf16: true
"""
AXOLOTL = f"""\
base_model: {MODEL}
sequence_len: 2048
micro_batch_size: 2
gradient_accumulation_steps: 4
bf16: auto
deepspeed:
"""
AXOLOTL_FSDP = f"""{AXOLOTL}fsdp_version: 2
fsdp_config:
  offload_params: false
  auto_wrap_policy: TRANSFORMER_BASED_WRAP
  reshard_after_forward: true
seed: 1
"""
SWIFT = f"""\
NPROC_PER_NODE=8 \\
CUDA_VISIBLE_DEVICES=0,1,2,3,4,5,6,7 \\
swift sft \\
    --model {MODEL} \\
    --tuner_type full \\
    --model_author swift \\
    --max_length 2048 \\
    --per_device_train_batch_size 2 \\
    --gradient_accumulation_steps 4
"""
SWIFT_MEGATRON = f"""\
NPROC_PER_NODE=8 megatron sft \\
    --model {MODEL} \\
    --tensor_model_parallel_size 2 \\
    --sequence_parallel true \\
    --micro_batch_size 2 \\
    --global_batch_size 64 \\
    --recompute_granularity full \\
    --recompute_method uniform \\
    --recompute_num_layers 1 \\
    --max_length 2048
"""
JOB = {
    "model": "llama3-8b",
    "cluster": {"gpu": "b200", "gpus": 8},
    "workload": {"seq_len": 2048, "global_batch": 64},
}


def more(script: str, flags: str) -> str:
    return f"{script.rstrip()} {flags}\n"


def save(folder: Path, text: str) -> str:
    name = "job.sh" if "\\\n" in text or " --" in text else "job.yaml"
    (folder / name).write_text(text)
    return name


@pytest.fixture
def read(meshwright, tmp_path):
    """The keys of the plan that a text gives, among those that are wanted."""

    def read(text, wanted, *options):
        keys = flat(yaml.safe_load(meshwright("import", save(tmp_path, text), *options).stdout))
        return {key: keys.get(key) for key in wanted}

    return read


LORA = "workload.lora.rank"
TARGETS = "workload.lora.targets"
ON_HOST = {"layout.zero": 3, "layout.offload": "layerwise", "layout.offload_optimizer": True}
READ = {
    "fsdp2": (FSDP2, {"framework": "transformers", "layout.zero": 3, "workload.dtype": "bf16"}),
    "fsdp2 kept whole": (FSDP2.replace("forward: true", "forward: no"), {"layout.zero": 2}),
    "fsdp1": (FSDP1.replace("FULL_SHARD", "SHARD_GRAD_OP"), {"layout.zero": 2}),
    "fsdp on the host": (
        FSDP2.replace("activation_checkpointing: false", "offload_params: true"),
        ON_HOST,
    ),
    "a section that is not used": (
        FSDP2.replace("type: FSDP", "type: MULTI_GPU"),
        {"layout.zero": 0},
    ),
    "more axes": (
        FSDP2
        + "parallelism_config:\n"
        + "".join(f"  parallelism_config_{axis}_size: 2\n" for axis in ("dp_shard", "cp", "tp")),
        {"layout.dp_shard": 2, "layout.ring": 2, "layout.tp": 2},
    ),
    "deepspeed has the trainer's model": (
        ZERO,
        {"framework": "deepspeed", "layout.zero": 2, "runtime.fused_projections": False},
    ),
    "launch flags": (
        "accelerate launch --use_deepspeed --zero_stage 3 --offload_param_device cpu"
        " --offload_optimizer_device cpu t.py --per_device_train_batch_size 1",
        ON_HOST | {"framework": "deepspeed"},
    ),
    "trainer": (
        more(
            TRAINER,
            "--max_steps 10 --optim adamw_bnb_8bit --torch_compile --gradient_checkpointing",
        ),
        {
            "model": "llama3-8b",
            "workload.global_batch": 64,
            "workload.tokens": 10 * 64 * 2048,
            "layout.recompute": "full",
            "runtime.optimizer_dtype": "int8",
            "runtime.compile": True,
        },
    ),
    "trainer's fsdp": (more(TRAINER, '--fsdp "full_shard auto_wrap offload"'), ON_HOST),
    "json in a flag": (
        more(TRAINER, f"--deepspeed '{json.dumps(AUTO)}'"),
        {"framework": "deepspeed", "layout.zero": 3, "workload.clip_norm": 1},
    ),
    "trl's defaults": (
        more(TRL, "--use_peft"),
        {
            LORA: 16,
            TARGETS: ["q_proj", "v_proj"],
            "runtime.weight_dtype": "fp32",
            "layout.recompute": "full",
        },
    ),
    "trl's qlora": (
        more(TRL, "--use_peft --lora_r 4 --load_in_4bit --activation_offloading"),
        {LORA: 4, "runtime.weight_dtype": "nf4", "layout.offload_activations": True},
    ),
    "trl's own config": (
        more(TRL, "--accelerate_config zero1"),
        {"framework": "deepspeed", "layout.zero": 1},
    ),
    "factory": (
        FACTORY + "lora_rank: 4",
        {LORA: None, "layout.recompute": "full", "layout.zero": 0},
    ),
    "factory's qlora": (
        FACTORY.replace(
            "finetuning_type: full", "lora_target: q_proj, v_proj\nquantization_bit: 4"
        ),
        {LORA: 8, TARGETS: ["q_proj", "v_proj"], "runtime.weight_dtype": "nf4"},
    ),
    "factory's own config": (
        FACTORY + "deepspeed: examples/deepspeed/ds_z3_offload_config.json",
        ON_HOST,
    ),
    "factory's liger": (FACTORY + "enable_liger_kernel: true", {"runtime.fp32_logit_copies": 0}),
    "axolotl's ddp has no master weights": (
        AXOLOTL,
        {
            "framework": "transformers",
            "runtime.master_weights": False,
            "runtime.expandable_segments": True,
        },
    ),
    "axolotl's fsdp": (AXOLOTL_FSDP, {"layout.zero": 3, "runtime.master_weights": None}),
    "axolotl's pattern": (
        AXOLOTL + r"adapter: lora"
        "\nlora_r: 4\n"
        r"lora_target_modules: 'model.layers.[\d]+.(mlp|self_attn).(up|q)_proj'",
        {LORA: 4, TARGETS: ["up_proj", "q_proj"]},
    ),
    "axolotl's inline deepspeed": (
        AXOLOTL + "  zero_optimization: {stage: 1}",
        {"framework": "deepspeed", "layout.zero": 1},
    ),
    "swift": (
        more(SWIFT, "--deepspeed zero2_offload"),
        {"layout.zero": 2, "layout.offload_optimizer": True},
    ),
    "swift's defaults": (
        f"NPROC_PER_NODE=8 swift sft --model {MODEL} --max_length 512",
        {LORA: 8, "workload.global_batch": 16, "workload.dtype": "bf16"},
    ),
    "swift's megatron": (
        more(
            SWIFT_MEGATRON,
            "--train_type lora --target_modules linear_qkv"
            " --fp8_format e4m3 --fp8_recipe blockwise",
        ),
        {
            "framework": "megatron",
            "layout.dp": 4,
            "layout.zero": 1,
            TARGETS: ["q_proj", "k_proj", "v_proj"],
            "runtime.matmul_dtype": "fp8_blockwise",
        },
    ),
}


@pytest.mark.parametrize("case", READ)
def test_reads_the_job(read, case):
    text, wanted = READ[case]
    assert read(text, wanted, *EIGHT) == wanted


def test_hybrid_sharding_is_over_a_node(read):
    text = FSDP1.replace("FULL_SHARD", "HYBRID_SHARD").replace("machines: 1", "machines: 2")
    wanted = {"layout.dp_replicate": 2, "layout.dp_shard": 4, "layout.zero": 3}
    assert read(text, wanted) == wanted


def test_follows_a_command_through_its_configs(read, tmp_path):
    (tmp_path / "ds.json").write_text(json.dumps(AUTO))
    (tmp_path / "sft.yaml").write_text(FACTORY)
    engine = ZERO.replace("zero_stage: 2", "deepspeed_config_file: ds.json")
    (tmp_path / "launch.yaml").write_text(engine)
    command = "accelerate launch --config_file launch.yaml src/train.py sft.yaml cutoff_len=512"
    wanted = {
        "framework": "deepspeed",
        "layout.zero": 3,
        "workload.seq_len": 512,
        "workload.global_batch": 64,
    }
    assert read(command, wanted) == wanted


def test_a_config_that_names_itself_ends(meshwright, tmp_path):
    meshwright("import", save(tmp_path, DDP + "config_file: job.yaml"))


def test_deepspeeds_batch_must_be_the_trainers(meshwright, tmp_path):
    (tmp_path / "ds.json").write_text(json.dumps(AUTO | {"train_micro_batch_size_per_gpu": 1}))
    name = save(tmp_path, more(TRAINER, "--deepspeed ds.json"))
    assert [rule for rule, _ in meshwright.faults("ranks", name, status=1)] == ["data.batch"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (DDP.replace("MULTI_GPU", "MEGATRON_LM"), "distributed_type"),
        (ZERO + "  offload_optimizer_device: nvme", "offload_optimizer_device"),
        (FSDP2.replace("TRANSFORMER_BASED_WRAP", "NO_WRAP"), "wrap_policy"),
        (more(TRAINER, "--optim adafactor"), "optim"),
        (more(TRAINER, "--lora_r 8"), "lora_r"),
        (more(TRAINER, "--deepspeed lost.json"), "lost.json"),
        (more(TRL, "--use_peft --use_dora"), "use_dora"),
        (FACTORY.replace("sft", "dpo"), "stage"),
        (FACTORY + "use_galore: true", "use_galore"),
        (AXOLOTL + "rl: grpo", "rl"),
        (AXOLOTL + "  zero_optimization: {stage: 3, zero_hpz_partition_size: 4}", "hpz"),
        (SWIFT.replace("NODE=8", "NODE=4"), "CUDA_VISIBLE_DEVICES"),
        (SWIFT.replace("full", "longlora"), "tuner_type"),
        (more(SWIFT_MEGATRON, "--exp_avg_dtype bf16"), "exp_avg_sq_dtype"),
    ],
)
def test_refuses_another_job_by_name(meshwright, tmp_path, text, named):
    [fault] = meshwright.json("import", save(tmp_path, text), status=2)["diagnostics"]
    assert named in fault["message"]


SHARDED = {"dp": 8, "zero": 3, "micro_batch_size": 4, "recompute": "full"}
WHOLE = SHARDED | {"zero": 2, "recompute": "none"}
COPIED = SHARDED | {"zero": 0}
INTO = {
    "fsdp2": (FSDP2, WHOLE, "  fsdp_reshard_after_forward: false\n"),
    "fsdp2 recomputes": (FSDP2, SHARDED, "  fsdp_activation_checkpointing: true\n"),
    "fsdp2 gains an axis": (
        FSDP2,
        SHARDED | {"dp": 4, "ring": 2},
        "parallelism_config_dp_shard_size: 4",
    ),
    "fsdp1": (FSDP1, WHOLE, "  fsdp_reshard_after_forward: SHARD_GRAD_OP\n"),
    "fsdp to ddp": (FSDP2, COPIED, "distributed_type: MULTI_GPU\n"),
    "ddp to fsdp": (DDP, SHARDED, "  fsdp_version: 2\n"),
    "zero": (ZERO, SHARDED | {"offload_optimizer": True}, "  offload_optimizer_device: cpu"),
    "trainer": (TRAINER, SHARDED, "--fsdp 'full_shard auto_wrap'"),
    "trainer to ddp": (
        more(TRAINER, '--fsdp "full_shard auto_wrap"'),
        COPIED,
        "out \\\n  --gradient_checkpointing\n",
    ),
    "trl": (TRL, WHOLE, "--gradient_checkpointing false"),
    "factory": (FACTORY, SHARDED, "per_device_train_batch_size: 4  # tuned\n"),
    "factory's own config": (
        FACTORY + "deepspeed: examples/deepspeed/ds_z3_config.json\n",
        WHOLE,
        "ds_z2_config.json\n",
    ),
    "axolotl to fsdp": (AXOLOTL, SHARDED, "fsdp_version: 2\n"),
    "axolotl to ddp": (AXOLOTL_FSDP, COPIED, "fsdp_version: 2\nseed: 1\n"),
    "axolotl's inline deepspeed": (
        AXOLOTL + "  zero_optimization: {stage: 1}\n",
        SHARDED,
        "{stage: 3}",
    ),
    "swift": (more(SWIFT, "--deepspeed zero2"), SHARDED, "--deepspeed zero3"),
    "swift to fsdp": (SWIFT, SHARDED, "--fsdp fsdp2"),
    "swift on fewer": (
        more(SWIFT, "--deepspeed zero3"),
        SHARDED | {"dp": 4},
        "=4 \\\nCUDA_VISIBLE_DEVICES=0,1,2,3 \\",
    ),
    "swift's megatron": (
        SWIFT_MEGATRON,
        {"pp": 2, "dp": 4, "zero": 1, "micro_batch_size": 1, "recompute": "none"},
        "--pipeline_model_parallel_size 2",
    ),
}


@pytest.mark.parametrize("case", INTO)
def test_writes_a_layout_into_the_file(meshwright, write_plan, tmp_path, case):
    text, layout, line = INTO[case]
    name = save(tmp_path, text)
    framework = meshwright.json("import", name)["framework"]
    plan = write_plan(framework=framework, workload=JOB["workload"], layout=layout)
    meshwright("export", plan, "--into", name, "-o", name)
    assert line in (tmp_path / name).read_text()

    gpus = layout["dp"] * layout.get("ring", 1) * layout.get("pp", 1)
    found = meshwright.json(
        "ranks", name, "--set", f"cluster.gpus={gpus}", "--set", "cluster.gpu=h100"
    )["layout"]
    if "distributed_type" in text:  # The rest is its program's.
        layout = {key: layout[key] for key in ("dp", "zero")}
    assert {key: found[key] for key in layout} == layout
    assert meshwright("export", plan, "--into", name, "--diff").stdout == ""


@pytest.mark.parametrize(
    "text", [FACTORY + "deepspeed: ds.json\n", more(TRAINER, "--deepspeed ds.json")]
)
def test_a_setting_of_another_file_is_changed_there(meshwright, write_plan, tmp_path, text):
    (tmp_path / "ds.json").write_text(json.dumps(AUTO))
    name = save(tmp_path, text)
    plan = write_plan(framework="deepspeed", workload=JOB["workload"], layout=WHOLE)
    [fault] = meshwright.json("export", plan, "--into", name, status=1)["diagnostics"]
    assert "belongs in `ds.json`" in fault["message"]

    meshwright("export", plan, "--into", "ds.json", "-o", "ds.json")
    meshwright("export", plan, "--into", name, "-o", name)
    found = meshwright.json("ranks", name, *EIGHT)["layout"]
    assert {key: found[key] for key in WHOLE} == WHOLE


@pytest.mark.parametrize(
    "text",
    [
        TRAINER,
        FACTORY,
        FACTORY + "deepspeed: ds_z3_config.json",
        AXOLOTL_FSDP,
        more(SWIFT, "--deepspeed zero3"),
        SWIFT_MEGATRON,
    ],
)
def test_the_searchs_choice_goes_back_into_the_file(meshwright, tmp_path, text):
    name = save(tmp_path, text)
    meshwright("plan", name, *EIGHT, "--ignore-layout", "-o", "best.yaml")
    meshwright("export", "best.yaml", "--into", name)


@pytest.mark.parametrize(
    ("target", "framework"),
    [
        *(
            (tool, "transformers")
            for tool in ("accelerate", "trl", "llamafactory", "axolotl", "swift")
        ),
        *((tool, "deepspeed") for tool in ("accelerate", "llamafactory", "axolotl", "swift")),
        ("transformers", "transformers"),
        ("swift-megatron", "megatron"),
    ],
)
def test_an_export_is_read_back(meshwright, write_plan, read, target, framework):
    has_adapters = target not in ("accelerate", "transformers")
    workload = JOB["workload"] | {"lora": {"rank": 4}}
    plan = write_plan(framework=framework, **JOB | {"workload": workload}, layout=SHARDED)
    text = meshwright.json("export", plan, "--to", target)["text"]
    wanted = {"framework": framework, "layout.zero": 3, LORA: 4 if has_adapters else None}
    assert read(text, wanted, *EIGHT) == wanted
