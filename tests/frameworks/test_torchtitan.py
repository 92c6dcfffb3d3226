"""torchtitan's trainer judges: it starts what `plan` offers, and `check` refuses what it does.

The trainer runs for real up to where it would load a tokenizer, as rank 0 on the fake backend.
"""

import collections
import importlib
import json
import math
import random
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch.distributed.pipelining
from seeded import draw_degree, draw_job, is_the_frameworks, layers_of, start_schedule

# torchtitan imports these two from PyTorch 2.15, and these packages for chats and for its logs.
# Nothing that is judged here uses them.
for name in ["analyze_pipeline_activation_liveness", "PipelineStageInfo"]:
    vars(torch.distributed.pipelining).setdefault(name, type(name, (), {}))
for name in ["renderers", "renderers.configs", "torch.utils.tensorboard"]:
    sys.modules[name] = MagicMock(__path__=[], __spec__=None)

# By torchtitan's package and flavor.
MODELS = {
    ("llama3", "8B"): "llama3-8b",
    ("qwen3", "30B-A3B"): "qwen3-30b-a3b",
    ("qwen3", "0.6B"): {
        "from": "qwen3-8b",
        **{"layers": 28, "hidden": 1024, "heads": 16, "head_dim": 128, "ffn": 3072},
        "tied_embeddings": True,
    },
    ("deepseek_v3", "16B"): {
        "family": "llama",
        **{"layers": 27, "hidden": 2048, "heads": 16, "head_dim": 192, "ffn": 10944},
        **{"experts": 64, "top_k": 6, "expert_ffn": 1408, "shared_experts": 2, "dense_layers": 1},
        "latent_attention": {"kv_rank": 512, "rope_dim": 64, "value_dim": 128},
        "vocab": 102400,
    },
}
LENGTHS = {"llama3": [4096, 32768, 131072], "qwen3": [4096, 32768], "deepseek_v3": [4096, 16384]}
REFUSALS = (ValueError, NotImplementedError)


class ChecksPassedError(Exception):
    pass


@pytest.fixture
def start(playing, monkeypatch):
    """Takes a function that makes a trainer's config. Raises what torchtitan would."""
    from torchtitan import trainer, training_engine
    from torchtitan.distributed import cuda_graph, pipeline_parallel
    from torchtitan.distributed import parallelism_context as contexts

    monkeypatch.setattr(contexts, "device_type", "cpu")
    for module in [cuda_graph, training_engine]:
        monkeypatch.setattr(module, "cuda_graphs_supported", lambda: True)
    monkeypatch.setattr(trainer.MetricsProcessor.Config, "build", MagicMock())
    monkeypatch.setattr(trainer.Trainer.Config, "to_dict", dict)
    tokenizer = MagicMock(side_effect=ChecksPassedError)
    monkeypatch.setattr(trainer.HuggingFaceTokenizer.Config, "build", tokenizer)

    def start(make_config, world_size: int) -> SimpleNamespace:
        config = make_config()
        parallelism = config.parallelism
        with playing(0, world_size):
            topology = contexts.DistributedTopology(world_size)
            context = contexts.ParallelismContext.from_config(parallelism, topology, dump_folder="")
            context.build_mesh()
            job = object.__new__(trainer.Trainer)
            job.engine_cls = lambda *_, **__: MagicMock(parallelism_context=context)
            with pytest.raises(ChecksPassedError):
                trainer.Trainer.__init__.__wrapped__(job, config)
            stage_layers = [len(config.model.layers)]
            if context.pp_enabled:
                sizes = pipeline_parallel._get_pipeline_metadata(context, parallelism, config.model)
                stage_layers = layers_of(
                    parallelism.pipeline_parallel_module_fqns_per_model_part
                    or pipeline_parallel._generate_llm_fqn_per_model_part(*sizes)
                )
                start_schedule(
                    parallelism.pipeline_parallel_schedule,
                    context.get_mesh("pp").get_group(),
                    len(stage_layers) // context.pp,
                    job.num_pp_microbatches,
                )
        return SimpleNamespace(config=config, context=context, job=job, stage_layers=stage_layers)

    return start


def recipe_with(flavor: tuple[str, str], exported: str):
    """Does what the export's last comment says."""
    from torchtitan.config.transform import apply_transforms
    from torchtitan.trainer import Trainer

    names = {}
    exec(exported, names)
    model = importlib.import_module(f"torchtitan.models.{flavor[0]}").build_model_config(
        flavor[1], parallelism=names["parallelism"], seq_len=names["training"].max_context_length
    )
    settings = {name: names[name] for name in ["parallelism", "training", "activation_remat"]}
    # The transforms come before the checks, which a config without a model puts off.
    config = Trainer.Config(model=None, **settings)
    config.model = model
    return apply_transforms(config, names["transforms"])


def assert_is_the_job(started, job: dict, layout: dict) -> None:
    from torchtitan.distributed import activation_remat as remat
    from torchtitan.distributed.fsdp import get_fsdp_reshard_after_forward_policy
    from torchtitan.models.common.attention import cp_attention
    from torchtitan.models.common.linear import Linear

    config, context, workload = started.config, started.context, job["workload"]
    dp = layout["dp_replicate"] * layout["dp_shard"]
    assert (context.pp, context.tp, context.ep) == (layout["pp"], layout["tp"], layout["ep"])
    assert (context.dp_replicate * context.dp_shard, context.cp) == (
        dp,
        layout["ring"] * layout["ulysses"],
    )
    assert started.stage_layers == layout["stage_layers"]

    tokens = config.training.num_tokens_per_microbatch_per_dp_rank
    passes = started.job.num_pp_microbatches * started.job.gradient_accumulation_steps
    assert tokens == layout["micro_batch_size"] * workload["seq_len"]
    assert tokens * passes * dp == workload["global_batch"] * workload["seq_len"]
    assert context.pp == 1 or started.job.gradient_accumulation_steps == 1

    if context.dp_shard * context.cp > 1:
        policy = config.parallelism.fsdp_reshard_after_forward
        reshards = get_fsdp_reshard_after_forward_policy(policy, context.pp_enabled)
        assert context.dp_shard == layout["dp_shard"]
        assert layout["zero"] == (1 if context.pp_enabled else 3 if reshards else 2)
    else:
        assert layout["zero"] == 0 or layout["dp_shard"] == 1
    policies = {
        "none": type(None),
        "selective": remat.DefaultActivationRematConfig,
        "full": remat.FullActivationRematConfig,
    }
    assert type(config.activation_remat) is policies[layout["recompute"]]
    attention = config.model.layers[0].attention.inner_attention
    assert isinstance(attention, cp_attention.Ulysses.Config) == (layout["ulysses"] > 1)
    assert isinstance(attention, cp_attention.AllGatherKVFlex.Config) == (layout["ring"] > 1)
    ranks = {getattr(each, "rank", 0) for _, each, _, _ in config.model.traverse(Linear.Config)}
    assert max(ranks) == workload.get("lora", {"rank": 0})["rank"]


def test_starts_what_plan_offers(meshwright, start):
    rng = random.Random(1)
    seen = collections.Counter()
    for flavor in list(MODELS) * 4:
        job = draw_job(rng, "torchtitan", MODELS[flavor], LENGTHS[flavor[0]])
        if "lora" not in job["workload"] and rng.random() < 0.3:
            job["runtime"] = {"overlap_tp": True}
        # The best layouts are much alike, so a written degree leads the search elsewhere.
        written = rng.choice([{}, {"pp": 2}, {"tp": 2}, {"ring": 2}, {"ulysses": 2}, {"pp": 4}])
        offers = meshwright.offers(job | {"layout": written}, "--top", "2")
        for layout in offers[:2] + offers[2:][-1:]:
            plan = job | {"layout": layout}
            exported = meshwright.export(plan)
            resolved = meshwright("ranks", "plan.yaml")
            started = start(lambda: recipe_with(flavor, exported), resolved["world_size"])  # noqa: B023
            assert_is_the_job(started, job, resolved["layout"])
            seen.update(["all", flavor[1], layout["recompute"], *job["workload"]])
            seen.update(axis for axis, size in layout.items() if isinstance(size, int) and size > 1)
    assert seen["all"] >= 24, seen
    wanted = ["pp", "tp", "ep", "ring", "ulysses", "lora", "none", "selective", "full"]
    assert all(seen[each] for each in wanted + [flavor for _, flavor in MODELS]), seen


@pytest.mark.parametrize("flavor", [("llama3", "8B"), ("deepseek_v3", "16B")])
@pytest.mark.parametrize("axis", ["ring", "ulysses"])
def test_a_context_transform_goes_with_adapters(meshwright, start, flavor, axis):
    workload = {"seq_len": 4096, "global_batch": 4, "lora": {"rank": 8}}
    job = {"framework": "torchtitan", "model": MODELS[flavor], "workload": workload}
    exported = meshwright.export(job | {"layout": {"dp_shard": 2, axis: 2}})
    started = start(lambda: recipe_with(flavor, exported), 4)
    assert_is_the_job(started, job, meshwright("ranks", "plan.yaml")["layout"])


def test_has_the_classes_that_an_export_names(meshwright):
    job = {"framework": "torchtitan", "model": "qwen3-30b-a3b"}
    job["workload"] = {"seq_len": 2048, "global_batch": 16}
    job["runtime"] = {"ep_dispatch": "deepep", "matmul_dtype": "mxfp8", "master_weights": False}
    job["layout"] = {"dp": 8, "ep": 8, "zero": 3, "micro_batch_size": 2}
    names = {}
    exec(meshwright.export(job), names)
    assert names["transforms"][0].num_max_tokens_per_rank == 2 * 2048
    assert (len(names["converters"]), names["training"].dtype) == (2, "bfloat16")


RECIPE = """
from torchtitan.config import ParallelismConfig, TrainingConfig
from torchtitan.config.transform import *
from torchtitan.models.common.attention import VarlenInnerAttention
from torchtitan.models.common.attention import cp_attention, cp_mla, mla
from torchtitan.models.{package} import build_model_config
from torchtitan.trainer import Trainer


def recipe(seq_len: int = 4096) -> Trainer.Config:
    parallelism = ParallelismConfig({parallelism})
    config = Trainer.Config(
        model=None,
        parallelism=parallelism,
        training=TrainingConfig(max_context_length=seq_len, {training}),
    )
    config.dataloader.max_num_documents = 16
    config.model = build_model_config("{flavor}", seq_len=seq_len, parallelism=parallelism)
    return apply_transforms(config, [{transforms}])
"""
ULYSSES = """ContextParallelTransform(inner_attention_map={
        VarlenInnerAttention: cp_attention.UlyssesVarlenInnerAttention,
        mla.MLAAttention: cp_mla.UlyssesMLAAttention})"""
ASYNC = (
    "AsyncTensorParallelTransform(enable_sequence_parallel={}, disable_inplace_wgrad_accum=True)"
)


def draw_recipe(rng: random.Random, flavor: tuple[str, str]) -> tuple[str, int]:
    """A recipe and its number of ranks. Most settings are sound, so that one fault decides."""
    axes = ["data_parallel_replicate", "data_parallel_shard", "pipeline_parallel"]
    axes += ["context_parallel", "tensor_parallel"]
    degrees = [rng.choice([1, 1, 2]), *(draw_degree(rng) for _ in range(4))]
    replicas, shards, pp, cp, tp = degrees
    settings = {f"{axis}_degree": degree for axis, degree in zip(axes, degrees, strict=True)}
    ep = rng.choice([1, 2, 4, 8, tp, tp]) if flavor[1] in ("30B-A3B", "16B") else 1
    passes = rng.choice([2, 4, 5, 8, 8]) if pp > 1 else 1
    settings |= {
        "expert_parallel_degree": ep,
        "num_pp_microbatches": passes,
        "pipeline_parallel_schedule": rng.choice(["1F1B", "GPipe", "Interleaved1F1B"]),
        "pipeline_parallel_layers_per_stage": rng.choice([None, None, None, 4, 9, 17]),
        "enable_sequence_parallel": ep > 1 or rng.random() < 0.8,
    }
    training = {
        "num_tokens_per_microbatch_per_dp_rank": 4096,
        "num_tokens_per_train_step": 4096 * (replicas * shards * passes + (rng.random() < 0.1)),
        "disable_cuda_graphs": rng.random() < 0.7,
    }
    transforms = [ULYSSES] * ((cp > 1) != (rng.random() < 0.1))
    transforms += [ASYNC.format(settings["enable_sequence_parallel"])] * (rng.random() < 0.2)
    transforms += [f"LoRATransform(rank={rng.choice([4, 8, 16])})"] * (
        flavor[1] != "0.6B" and rng.random() < 0.2
    )

    def keywords(values: dict) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in values.items())

    text = RECIPE.format(
        package=flavor[0],
        flavor=flavor[1],
        parallelism=keywords(settings),
        training=keywords(training),
        transforms=", ".join(transforms),
    )
    return text, math.prod(degrees)


def test_check_refuses_what_it_refuses(meshwright, start):
    rng = random.Random(2)
    outcomes = collections.Counter()
    wrong = []
    for flavor in list(MODELS) * 35:
        text, world_size = draw_recipe(rng, flavor)
        names = {}
        exec(text, names)
        refusal = None
        try:
            start(names["recipe"], world_size)
        except REFUSALS as error:
            refusal = str(error)
        errors = meshwright.errors(
            meshwright.write("recipe.py", text),
            *["--set", f"model={json.dumps(MODELS[flavor])}"],
            *["--set", "cluster.gpu=h100", "--set", f"cluster.gpus={world_size}"],
        )
        if not errors if refusal else any(map(is_the_frameworks, errors)):
            wrong.append(f"{text}\ntorchtitan: {refusal}\ncheck: {errors}")
        outcomes["refused" if refusal else "doubted" if errors else "passed"] += 1
    assert not wrong, "\n".join(wrong)
    assert min(outcomes["refused"], outcomes["passed"]) >= 30, outcomes
