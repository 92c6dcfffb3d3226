"""`deepspeed.initialize` judges both ways, with a tiny model on PyTorch's fake backend."""

import copy
import json
import os
import random
import sys
from collections import Counter
from contextlib import ExitStack
from itertools import pairwise
from unittest import mock

import deepspeed
import pydantic
import torch
import transformers
from deepspeed.module_inject.layers import set_autotp_mode
from deepspeed.pipe import PipelineModule
from deepspeed.runtime.pipe.topology import PipeModelDataParallelTopology
from deepspeed.runtime.precision_config import DeepSpeedBF16Config, DeepSpeedFP16Config
from deepspeed.runtime.zero.config import DeepSpeedZeroConfig
from deepspeed.runtime.zero.offload_config import (
    DeepSpeedZeroOffloadOptimizerConfig,
    DeepSpeedZeroOffloadParamConfig,
)
from deepspeed.utils import groups
from unknown_settings import unknown_settings

DENSE = {"family": "llama", "hidden": 2048, "heads": 16, "kv_heads": 4, "ffn": 5632, "vocab": 32000}
MODELS = [
    DENSE,
    DENSE | {"tied_embeddings": True},
    DENSE | {"experts": 8, "top_k": 2, "expert_ffn": 1024},
]
# A small model's best layouts are all alike, so each job holds some keys and leaves the rest open.
HELD = [
    {},
    {"tp": 2},
    {"pp": 2},
    {"ulysses": 2},
    {"zero": 3},
    {"offload_optimizer": True},
    {"recompute": "full", "dp": 2},
]
TINY = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "vocab_size": 32,
}
# The user's own optimizer. DeepSpeed's would compile C++.
OPTIMIZER = {
    "optimizer": {"type": "AdamW", "params": {"torch_adam": True}},
    "zero_force_ds_cpu_optimizer": False,
}
NO_GROUPS = {
    name: copy.copy(value)
    for name, value in vars(groups).items()
    if not name.startswith("__") and (value is None or isinstance(value, dict))
}


class RefusedError(Exception):
    """DeepSpeed does not start."""


def module_for(config: dict, model: dict, world_size: int) -> torch.nn.Module:
    """A pipeline is built as the export's note says."""
    if stages := config.get("pipeline", {}).get("stages"):
        tp = config.get("tensor_parallel", {}).get("tp", {}).get("tp_size", 1)
        return PipelineModule(
            [torch.nn.Linear(4, 4) for _ in range(model["layers"])],
            topology=PipeModelDataParallelTopology(stages, tp, world_size // stages // tp),
            partition_method="type:Linear",
        )
    if "experts" in model:
        sizes = transformers.MixtralConfig(**TINY, num_local_experts=model["experts"])
        return transformers.MixtralForCausalLM(sizes)
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**TINY))


def start(config: dict, model: dict, world_size: int, playing):
    """The engine of rank 0."""
    ranks = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": str(world_size)}
    with ExitStack() as stack:
        for context in [
            playing(0, world_size),
            mock.patch.dict(os.environ, ranks),
            mock.patch.multiple(groups, **copy.deepcopy(NO_GROUPS)),
            mock.patch.object(deepspeed.comm.comm, "cdb", None),
            mock.patch.object(
                sys.modules["deepspeed.comm.torch"], "build_shm_op", return_value=None
            ),
            mock.patch.object(deepspeed.get_accelerator(), "is_fp16_supported", return_value=True),
            mock.patch("gc.collect"),  # For reports on memory, and most of the time.
        ]:
            stack.enter_context(context)
        stack.callback(set_autotp_mode, training=False)
        deepspeed.comm.init_distributed("fake", dist_init_required=False)
        module = module_for(config, model, world_size)
        try:
            return deepspeed.initialize(
                model=module,
                model_parameters=list(module.parameters()),
                config=config | OPTIMIZER,
                dist_init_required=False,
            )[0]
        except Exception as error:
            raise RefusedError(f"{error!r}\n{config}\n") from error


def random_job(rng: random.Random, number: int) -> dict:
    workload = {"seq_len": rng.choice([2048, 8192]), "global_batch": rng.choice([16, 24, 32])}
    return {
        "framework": "deepspeed",
        "model": MODELS[number % len(MODELS)] | {"layers": rng.choice([8, 10])},
        "cluster": {
            "gpu": {"from": rng.choice(["a100-80gb", "h100"]), "memory": "16GiB"},
            "gpus": rng.choice([4, 8]),
        },
        "workload": workload | rng.choice([{}, {"clip_norm": 0.5}, {"dtype": "fp16"}]),
        "runtime": rng.choice([{}, {}, {"overlap_dp": False}, {"grad_dtype": "fp32"}]),
        "layout": HELD[number % len(HELD)],
    }


def assert_is_the_job(engine, job: dict, layout: dict) -> None:
    workload, runtime = job["workload"], job["runtime"]
    # Under AutoTP it counts a sample once for each rank that has it.
    copies = layout["tp"] if layout["pp"] == 1 else 1
    assert engine.train_batch_size() == workload["global_batch"] * copies
    assert engine.train_micro_batch_size_per_gpu() == layout["micro_batch_size"]
    assert engine.gradient_accumulation_steps() == layout["num_micro_batches"]
    assert engine.gradient_clipping() == workload.get("clip_norm", 0)
    dtype = torch.float16 if "dtype" in workload else torch.bfloat16
    assert engine.get_data_types() == (dtype, torch.float32 if "grad_dtype" in runtime else dtype)

    assert engine.dp_world_size == layout["dp_shard"]
    assert engine.sequence_parallel_size == layout["ulysses"]
    assert engine.mp_world_size == layout["tp"] * layout["pp"]
    # The pipeline's layers are stand-ins, without experts.
    assert engine.has_moe_layers == (layout["ep"] > 1 and layout["pp"] == 1)
    assert engine.zero_use_cpu_optimizer() == layout["offload_optimizer"]
    if layout["dp_shard"] * layout["ulysses"] > 1:
        assert engine.zero_optimization_stage() == layout["zero"]
    if layout["pp"] > 1:
        parts = engine.module.parts
        assert [end - first for first, end in pairwise(parts)] == layout["stage_layers"]
        assert engine.module.activation_checkpoint_interval == (layout["recompute"] == "full")
    elif layout["zero"] > 0:
        assert engine.zero_overlap_comm() == runtime.get("overlap_dp", True)


def test_what_plan_offers_starts_as_the_job_that_was_costed(meshwright, playing):
    rng = random.Random(1)
    seen = Counter()
    for number in range(21):
        job = random_job(rng, number)
        offers = meshwright.offers(job)
        for layout in offers[:1] + rng.sample(offers[1:], min(3, len(offers[1:]))):
            config = json.loads(meshwright.export(job | {"layout": layout}))
            engine = start(config, job["model"], job["cluster"]["gpus"], playing)
            assert_is_the_job(engine, job, layout)
            seen["started"] += 1
            seen.update(key for key in ("tp", "pp", "ulysses", "ep") if layout[key] > 1)
            seen[f"zero {layout['zero']}"] += 1
    assert seen["started"] >= 50
    assert len(seen) == 9, seen
    assert min(seen.values()) >= 2, seen


def random_config(rng: random.Random) -> dict:
    """For 8 GPUs."""
    config = {"zero_optimization": {"stage": rng.choice([0, 1, 2, 3])}}
    dp = 8
    for axis in rng.choice([[], ["pp"], ["tp"], ["sp"], ["ep"], ["sp", "tp"], ["sp", "ep"]]):
        dp //= 1 if axis == "ep" else 2
        config |= {
            "pp": {"pipeline": {"stages": 2}},
            "tp": {"tensor_parallel": {"autotp_size": 2}},
            "sp": {"sequence_parallel_size": 2, "data_parallel_size": 4},
            "ep": {"expert_parallel": {"enabled": True, "autoep_size": rng.choice([2, 4, 4, 3])}},
        }[axis]
    config |= {"train_micro_batch_size_per_gpu": 2, "train_batch_size": 8 * dp}
    config |= {"bf16": {"enabled": True}}
    extras = [
        {"gradient_accumulation_steps": 4},
        {"gradient_accumulation_steps": 3},
        {"train_batch_size": 8 * dp + 2},
        {"fp16": {"enabled": True}},
        {"fp16": {"enabled": True}, "bf16": {"enabled": False}},
        {"data_types": {"grad_accum_dtype": "fp32"}},
        {"prescale_gradients": True},
        {"gradient_predivide_factor": 2},
        {"gradient_allreduce_op": "sum"},
        {"amp": {"enabled": False}},
    ]
    for extra in extras:
        config |= extra if rng.random() < 0.08 else {}
    return config


def test_check_refuses_the_configs_that_deepspeed_refuses(meshwright, playing):
    rng = random.Random(2)
    seen = Counter()
    wrong = []
    for _ in range(200):
        config = random_config(rng)
        has_experts = "expert_parallel" in config
        errors = meshwright.errors(
            meshwright.write("ds_config.json", config),
            *("--set", f"model={'mixtral-8x7b' if has_experts else 'llama3-8b'}"),
            *("--set", "cluster.gpus=8", "--set", "workload.seq_len=1024"),
            *("--set", "cluster.gpu={from: h100, memory: 2TiB}"),
        )
        try:
            start(config, {"layers": 32} | ({"experts": 8} if has_experts else {}), 8, playing)
        except RefusedError as refusal:
            seen["refused"] += 1
            if all(each["rule"].startswith("input.") for each in errors):
                wrong.append(f"{refusal}{errors}")
        else:
            seen["started"] += 1
            if errors:
                wrong.append(f"it starts: {config}\n{errors}")
    assert not wrong, "\n\n".join(wrong)
    assert min(seen["refused"], seen["started"]) >= 50, seen


def fields_of(section: type[pydantic.BaseModel], *apart: str) -> dict:
    names = {field.alias or name for name, field in section.model_fields.items()}
    return dict.fromkeys(names - set(apart), 1)


def test_every_key_of_zero_and_precision_is_known(meshwright):
    zero = fields_of(DeepSpeedZeroConfig, "zenflow", "reflow", "leaf_module") | {
        "offload_param": fields_of(DeepSpeedZeroOffloadParamConfig),
        "offload_optimizer": fields_of(DeepSpeedZeroOffloadOptimizerConfig),
        "cpu_offload": True,
        "overlap_comm": True,
        "no_such_key": 1,
    }
    config = {"fp16": fields_of(DeepSpeedFP16Config), "bf16": fields_of(DeepSpeedBF16Config)}
    path = meshwright.write("ds_config.json", config | {"zero_optimization": zero})
    assert unknown_settings(meshwright, path) == "`zero_optimization.no_such_key`"
