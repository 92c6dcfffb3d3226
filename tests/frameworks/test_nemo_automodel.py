"""NeMo Automodel judges: it starts what `plan` offers, and `check` refuses what it does.

Its own code loads the config, builds the mesh, and checks, splits and shards a model that has no
weights, as rank 0 on the fake backend.
"""

import collections
import json
import math
import random
from types import SimpleNamespace

import pytest
import torch
import yaml
from seeded import draw_degree, draw_job, is_the_frameworks

SIZES = {
    **{"num_hidden_layers": 14, "hidden_size": 2048, "intermediate_size": 8192},
    **{"num_attention_heads": 16, "num_key_value_heads": 2, "vocab_size": 32000},
    "tie_word_embeddings": False,
}
MODELS = {
    "dense": SIZES | {"model_type": "llama"},
    "tied": SIZES | {"model_type": "llama", "tie_word_embeddings": True},
    "mixtral": SIZES | {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2},
    "qwen3_moe": SIZES
    | {"model_type": "qwen3_moe", "num_experts": 32, "num_experts_per_tok": 4, "head_dim": 128}
    | {"moe_intermediate_size": 1024},
}


def build_model(sizes: dict, section):
    """The class that its registry chooses, or transformers' under `force_hf`."""
    from nemo_automodel._transformers.registry import ModelRegistry
    from nemo_automodel.components.models.common import BackendConfig
    from transformers import AutoConfig, AutoModelForCausalLM

    config = AutoConfig.for_model(**sizes)
    name = AutoModelForCausalLM._model_mapping[type(config)].__name__
    with torch.device("meta"):
        if section.get("force_hf", False) or not ModelRegistry.has_custom_model(name):
            return AutoModelForCausalLM.from_config(config)
        backend = section.backend.instantiate() if section.get("backend", None) else BackendConfig()
        # Transformer Engine needs a GPU. It is the default with one, and the checks ask its name.
        backend.attn = "sdpa"
        model = ModelRegistry.model_arch_name_to_cls[name](config, backend=backend)
        model.backend.attn = section.get("backend.attn", "te")
        return model


@pytest.fixture
def start(playing, monkeypatch):
    """Takes a config's path and a model's sizes. Raises what the fine-tuning recipe would."""
    from nemo_automodel._transformers.capabilities import validate_for_mesh
    from nemo_automodel.components.config.loader import ConfigNode, load_yaml_config
    from nemo_automodel.components.distributed.model_parallelizer import parallelize_model
    from nemo_automodel.components.distributed.pipelining import functional, hf_utils
    from nemo_automodel.components.training.step_scheduler import StepScheduler
    from nemo_automodel.recipes._dist_utils import create_distributed_setup_from_config

    # Its models with experts note the current GPU, and make a stream for context parallelism.
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "Stream", object)
    # Its kernels for adapters are never run, and name a key that this release of Triton refuses.
    monkeypatch.setattr("triton.autotune", lambda *_, **__: lambda kernel: kernel)
    # This step of theirs imports Transformer Engine.
    monkeypatch.setattr("nemo_automodel.components.moe.parallelizer.apply_cp", lambda *_: None)

    def split(model, pipeline, mesh, local_batch: int):
        # The recipe asserts this in the middle of its set-up, which cannot run without GPUs.
        if local_batch // pipeline.pp_microbatch_size < mesh.pp_size:
            raise ValueError("fewer micro-batches than stages")
        hf_utils.validate_hf_model_for_pipeline_support(model)
        stages, parts = functional.split_model_into_stages(
            model,
            mesh.device_mesh["pp"],
            "pp",
            pipeline.pp_schedule,
            torch.device("cpu"),
            pipeline.module_fqns_per_model_part,
            pipeline.layers_per_stage,
            pipeline.patch_inner_model,
            pipeline.patch_causal_lm_model,
            pipeline.round_virtual_stages_to_pp_multiple,
        )
        functional.build_pipeline_schedule(
            None, pipeline.pp_schedule, pipeline.pp_microbatch_size, local_batch, stages, print
        )
        return parts

    def start(path, sizes: dict, world_size: int) -> SimpleNamespace:
        config = load_yaml_config(path)
        local_batch = config.step_scheduler.local_batch_size
        with playing(0, world_size):
            setup = create_distributed_setup_from_config(config, world_size)
            mesh = setup.mesh_context
            assert mesh.device_mesh is None or mesh.device_mesh.size() == world_size
            dp = world_size // (mesh.pp_size * mesh.cp_size * mesh.tp_size)
            scheduler = StepScheduler(
                config.step_scheduler.global_batch_size,
                local_batch,
                dp,
                None,
                max_steps=1,
                preemption_signal=None,
            )
            model = build_model(sizes, config.get("model", ConfigNode({})))
            validate_for_mesh(model, mesh)
            parts = [model]
            if mesh.pp_size > 1:
                parts = split(model, setup.pipeline_config, mesh, local_batch)
            layers = [len(part.model.layers) for part in parts]
            if config.distributed.strategy == "fsdp2":
                parallelize_model(parts[0], mesh)
            degrees = [
                mesh.pp_size,
                mesh.cp_size,
                mesh.tp_size,
                mesh.ep_size,
                mesh.dp_replicate_size,
            ]
        return SimpleNamespace(
            sizes=degrees,
            config=config,
            setup=setup,
            dp=dp,
            scheduler=scheduler,
            part=parts[0],
            layers=layers,
        )

    return start


def assert_is_the_job(started, job: dict, layout: dict) -> None:
    strategy = started.setup.strategy_config
    assert started.sizes == [layout[axis] for axis in ["pp", "ring", "tp", "ep", "dp_replicate"]]
    assert started.dp == layout["dp_replicate"] * layout["dp_shard"]
    assert started.layers == layout["stage_layers"][:: layout["pp"]]

    batches = started.config.step_scheduler
    assert batches.global_batch_size == job["workload"]["global_batch"]
    if layout["pp"] > 1:
        assert started.setup.pipeline_config.pp_microbatch_size == layout["micro_batch_size"]
        assert started.scheduler.grad_acc_steps == 1
    else:
        assert started.scheduler.grad_acc_steps == layout["num_micro_batches"]
    if layout["dp_shard"] * layout["ring"] > 1:
        stage = 1 if layout["pp"] > 1 else {True: 3, False: 2}[strategy.reshard_after_forward]
        assert layout["zero"] == stage
        assert started.scheduler.grad_acc_steps == 1 or not strategy.defer_fsdp_grad_sync
    policies = {"none": False, "selective": "selective", "full": True}
    assert started.setup.activation_checkpointing == policies[layout["recompute"]]
    if layout["recompute"] == "full" and (layout["ep"] > 1 or job["model"] != "./qwen3_moe"):
        wrapped = [
            name for name, each in started.part.named_modules() if "Checkpoint" in str(type(each))
        ]
        assert {name.split(".")[-2] for name in wrapped} == {"layers"}, wrapped
    assert started.config.get("peft.dim", None) == job["workload"].get("lora", {}).get("rank")


@pytest.fixture
def folders(meshwright):
    for name, sizes in MODELS.items():
        (meshwright.folder / name).mkdir()
        meshwright.write(f"{name}/config.json", sizes)


@pytest.mark.usefixtures("folders")
def test_starts_what_plan_offers(meshwright, start):
    rng = random.Random(3)
    seen = collections.Counter()
    for name in list(MODELS) * 5:
        job = draw_job(rng, "nemo-automodel", f"./{name}", [4096, 32768, 131072])
        # The best layouts are much alike, so a written degree leads the search elsewhere.
        written = rng.choice([{}, {"pp": 2}, {"tp": 2}, {"ring": 2}, {"pp": 4}])
        offers = meshwright.offers(job | {"layout": written}, "--top", "2")
        for layout in offers[:2] + offers[2:][-1:]:
            path = meshwright.write("recipe.yaml", meshwright.export(job | {"layout": layout}))
            resolved = meshwright("ranks", "plan.yaml")
            started = start(path, MODELS[name], resolved["world_size"])
            assert_is_the_job(started, job, resolved["layout"])
            seen.update(["all", name, layout["recompute"], *job["workload"]])
            seen.update(axis for axis, size in layout.items() if isinstance(size, int) and size > 1)
    assert seen["all"] >= 24, seen
    wanted = ["pp", "tp", "ep", "ring", "lora", "none", "selective", "full", *MODELS]
    assert all(seen[each] for each in wanted), seen


def draw_config(rng: random.Random, name: str) -> tuple[dict, int]:
    """A config and its number of ranks. Most settings are sound, so that one fault decides."""
    strategy = rng.choice(["fsdp2"] * 8 + ["ddp", "megatron_fsdp"])
    sizes = {axis: draw_degree(rng) for axis in ["dp_size", "pp_size", "cp_size", "tp_size"]}
    if name == "mixtral":
        sizes["tp_size"] = 1  # It would start, but as another job than a plan's.
    if strategy == "megatron_fsdp":
        sizes["tp_size"] = min(sizes["tp_size"], 2)  # Its check of the heads needs a GPU.
    world_size = math.prod(sizes.values())
    section = {"strategy": strategy, **sizes, "dp_replicate_size": rng.choice([1] * 7 + [2])}
    if name in ("mixtral", "qwen3_moe"):
        section["ep_size"] = rng.choice([1, 2, 2, 4])
    if rng.random() < 0.4:
        section["sequence_parallel"] = rng.random() < 0.5
    if rng.random() < 0.15:
        section["enable_async_tensor_parallel"] = True
    section["activation_checkpointing"] = rng.choice([False, True, "selective"])
    local_batch = rng.choice([2, 4, 5, 8, 8])
    if sizes["pp_size"] > 1 and rng.random() < 0.9:
        section["pipeline"] = {
            "pp_schedule": rng.choice(["1f1b", "gpipe", "interleaved1f1b"]),
            "pp_microbatch_size": rng.choice([1, 1, 2]),
            "layers_per_stage": rng.choice([None, None, 2, 3, 7]),
            "round_virtual_stages_to_pp_multiple": rng.choice([None, "up"]),
        }
    batch = local_batch * sizes["dp_size"] + (rng.random() < 0.1)
    return {
        "model": {"pretrained_model_name_or_path": f"./{name}"},
        "distributed": section,
        "step_scheduler": {"global_batch_size": batch, "local_batch_size": local_batch},
        "dataset": {"seq_len": 4096},
    }, world_size


@pytest.mark.usefixtures("folders")
def test_check_refuses_what_it_refuses(meshwright, start):
    rng = random.Random(4)
    outcomes = collections.Counter()
    wrong = []
    for name in list(MODELS) * 35:
        config, world_size = draw_config(rng, name)
        path = meshwright.write("recipe.yaml", yaml.safe_dump(config))
        refusal = None
        try:
            start(path, MODELS[name], world_size)
        except ValueError as error:
            refusal = repr(error)
        cluster = ["--set", "cluster.gpu=h100", "--set", f"cluster.gpus={world_size}"]
        errors = meshwright.errors(path, *cluster)
        if not errors if refusal else any(map(is_the_frameworks, errors)):
            wrong.append(f"{json.dumps(config)}\nNeMo: {refusal}\ncheck: {errors}")
        outcomes["refused" if refusal else "doubted" if errors else "passed"] += 1
    assert not wrong, "\n".join(wrong)
    assert min(outcomes["refused"], outcomes["passed"]) >= 25, outcomes
