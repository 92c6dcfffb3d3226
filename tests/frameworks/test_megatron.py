"""Megatron judges both ways: it starts what `plan` offers, and `check` refuses what it refuses."""

import math
import random
from collections import Counter
from fractions import Fraction

import pytest
import yaml
from megatron.core.transformer.enums import AttnBackend
from megatron_start import GENERATIONS, VARIABLE, RefusedError, parser, start
from unknown_settings import unknown_settings

DENSE = {"family": "llama", "hidden": 2048, "heads": 16, "kv_heads": 4, "ffn": 5632, "vocab": 32000}
EXPERTS = {"experts": 8, "top_k": 2, "expert_ffn": 1024}
LATENT = {"q_rank": 512, "kv_rank": 256, "rope_dim": 64, "value_dim": 128}
MODELS = [
    DENSE,
    DENSE | {"tied_embeddings": True, "qk_norm": True, "kv_heads": 2},
    {"family": "gpt", "hidden": 2048, "heads": 16, "ffn": 8192, "vocab": 50257},
    DENSE | EXPERTS,
    DENSE
    | EXPERTS
    | {"kv_heads": 16, "head_dim": 192, "latent_attention": LATENT, "shared_experts": 1}
    | {"dense_layers": 1, "routing": {"scoring": "sigmoid", "biased": True}},
]
RUNTIMES = {
    "overlap_dp": False,
    "overlap_tp": True,
    "overlap_pp": False,
    "grad_dtype": "bf16",
    "matmul_dtype": "fp8",
    "attention": "standard",
    "fused_kernels": False,
    "fused_accumulation": False,
    "fp32_logit_copies": 0,
    "expert_kernel": "loop",
}
# A small model's best layouts are all alike, so each job holds some keys and leaves the rest open.
HELD = [
    {},
    {"tp": 2},
    {"tp": 4, "pp": 1},
    {"pp": 2, "virtual_stages": 2},
    {"pp": 4, "recompute": "full"},
    {"sp": 2, "tp": 2},
    {"sp": 4, "pp": 1},
    {"zero": 3, "pp": 1, "tp": 2},
    {"offload_optimizer": True, "pp": 2},
    {"recompute": ["norms", "mlp"], "pp": 1},
    {"recompute": "full", "recompute_layers": 0.5, "pp": 2},
]
MODULES = {
    "core_attention": "core_attn",
    "norms": "layernorm",
    "moe_activation": "moe_act",
    "mla_up": "mla_up_proj",
}


def random_job(rng: random.Random, number: int) -> dict:
    gpu = rng.choice(list(GENERATIONS))
    workload = {"seq_len": rng.choice([2048, 8192]), "global_batch": rng.choice([16, 24, 32])}
    workload |= rng.choice([{}, {"clip_norm": 0.5}, {"hidden_dropout": 0.05}, {"dtype": "fp16"}])
    runtime = {key: value for key, value in RUNTIMES.items() if rng.random() < 0.2}
    if gpu.startswith("a100"):
        runtime.pop("matmul_dtype", None)
    if "dtype" in workload:
        runtime.pop("grad_dtype", None)
    return {
        "framework": "megatron",
        "model": MODELS[number % len(MODELS)] | {"layers": rng.choice([8, 10, 12])},
        "cluster": {
            "gpu": {"from": gpu, "memory": rng.choice(["8GiB", "16GiB"])},
            "gpus": rng.choice([8, 8, 16]),
        },
        "workload": workload,
        "runtime": runtime,
        "layout": HELD[number % len(HELD)],
    }


def recomputation_of(config, stage_layers: list[int]) -> tuple:
    """What is recomputed, and in how many layers of each chunk."""
    if config.recompute_granularity == "selective":
        return sorted(config.recompute_modules), stage_layers
    if config.recompute_granularity == "full" and config.recompute_method == "block":
        return "full", [min(config.recompute_num_layers, each) for each in stage_layers]
    assert config.recompute_num_layers in (None, 1)
    return config.recompute_granularity or "none", stage_layers


def planned_recomputation(layout: dict) -> tuple:
    what = ["core_attention"] if layout["recompute"] == "selective" else layout["recompute"]
    if isinstance(what, list):
        what = sorted(MODULES.get(each, each) for each in what)
    share = Fraction(layout["recompute_layers"]).limit_denominator(100)
    count = math.ceil(share * max(layout["stage_layers"]))
    return what, [min(count, each) for each in layout["stage_layers"]]


def assert_has_the_layout(args, config, layout: dict) -> None:
    assert args.tensor_model_parallel_size == layout["tp"]
    assert args.context_parallel_size == layout["ring"] * layout["ulysses"]
    assert args.data_parallel_size == layout["dp_replicate"] * layout["dp_shard"]
    assert args.expert_model_parallel_size == layout["ep"]
    assert args.micro_batch_size == layout["micro_batch_size"]
    assert args.sequence_parallel == (layout["tp"] > 1 and layout["tp_sequence_parallel"])
    assert args.use_distributed_optimizer == (layout["zero"] > 0)
    assert args.use_megatron_fsdp == (layout["zero"] > 1)
    assert args.optimizer_cpu_offload == layout["offload_optimizer"]
    stage_layers = args.stage_layers
    assert stage_layers == layout["stage_layers"]
    assert recomputation_of(config, stage_layers) == planned_recomputation(layout)


def assert_is_the_job(args, config, job: dict, layout: dict) -> None:
    model, workload, runtime = job["model"], job["workload"], job["runtime"]
    assert (config.num_layers, config.hidden_size, config.ffn_hidden_size) == (
        model["layers"],
        model["hidden"],
        model["ffn"],
    )
    assert config.num_query_groups == model.get("kv_heads", model["heads"])
    assert config.num_moe_experts == model.get("experts")
    assert config.multi_latent_attention == ("latent_attention" in model)
    is_tied = model.get("tied_embeddings", model["family"] == "gpt")
    assert args.untie_embeddings_and_output_weights != is_tied

    assert (args.global_batch_size, args.seq_length) == (
        workload["global_batch"],
        workload["seq_len"],
    )
    assert (config.hidden_dropout, config.attention_dropout) == (
        workload.get("hidden_dropout", 0),
        0,
    )
    assert args.clip_grad == workload.get("clip_norm", 0)
    assert (args.fp16, args.bf16) == ("dtype" in workload, "dtype" not in workload)

    assert_has_the_layout(args, config, layout)
    assert args.overlap_grad_reduce == runtime.get("overlap_dp", True)
    assert args.overlap_param_gather == (args.overlap_grad_reduce and layout["zero"] == 1)
    assert config.tp_comm_overlap == ("overlap_tp" in runtime and layout["tp"] > 1)
    is_interleaved = layout["virtual_stages"] > 1
    assert config.overlap_p2p_comm == (is_interleaved and "overlap_pp" not in runtime)
    assert args.accumulate_allreduce_grads_in_fp32 == ("grad_dtype" not in runtime)
    assert bool(config.fp8) == ("matmul_dtype" in runtime)
    assert (config.attention_backend == AttnBackend.unfused) == ("attention" in runtime)
    assert config.bias_activation_fusion == ("fused_kernels" not in runtime)
    assert config.gradient_accumulation_fusion == ("fused_accumulation" not in runtime)
    assert config.cross_entropy_loss_fusion == ("fp32_logit_copies" in runtime)
    if "experts" in model:
        assert config.moe_grouped_gemm == ("expert_kernel" not in runtime)


def test_what_plan_offers_starts_as_the_job_that_was_costed(meshwright, playing):
    rng = random.Random(1)
    seen = Counter()
    for number in range(33):
        job = random_job(rng, number)
        offers = meshwright.offers(job)
        for layout in offers[:1] + rng.sample(offers[1:], min(3, len(offers[1:]))):
            script = meshwright.write("run.sh", meshwright.export(job | {"layout": layout}))
            args, config = start(script, job["cluster"]["gpu"]["from"], playing)
            assert_is_the_job(args, config, job, layout)
            seen["started"] += 1
            seen.update(key for key in ("tp", "pp", "ring", "ulysses", "ep") if layout[key] > 1)
            seen["interleaved"] += layout["virtual_stages"] > 1
            seen["uneven"] += len(set(layout["stage_layers"])) > 1
            seen["modules"] += isinstance(layout["recompute"], list)
            seen["some layers"] += layout["recompute_layers"] != 1
    assert seen["started"] >= 80
    assert len(seen) == 10, seen
    assert min(seen.values()) >= 3, seen


SCRIPT = """{variable}
torchrun --nnodes 2 --nproc-per-node 8 pretrain_gpt.py --hidden-size 1024 \\
  --num-attention-heads 16 --vocab-size 32000 --micro-batch-size 1 --swiglu \\
  --normalization RMSNorm --position-embedding-type rope {flags}
"""
# One of each list is in every script, the first most often.
CHOICES = [
    ["--num-layers 24", "--num-layers 22", "--num-layers 30"],
    ["--seq-length 1024", "--seq-length 1026"],
    ["--global-batch-size 64", "--global-batch-size 48", "--global-batch-size 24"],
    ["--max-position-embeddings 2048", "--max-position-embeddings 512", ""],
    ["--bf16", "--fp16", "--bf16 --fp16"],
    ["--disable-bias-linear", ""],
    ["--untie-embeddings-and-output-weights", ""],
]
# A script has one or two of these lists, and any of the entries of each.
FEATURES = [
    [
        "--tensor-model-parallel-size 2",
        "--sequence-parallel",
        "--tp-comm-overlap",
        "--group-query-attention --num-query-groups 1",
    ],
    [
        "--pipeline-model-parallel-size 4",
        "--num-layers-per-virtual-pipeline-stage 3",
        "--account-for-embedding-in-pipeline-split",
        "--account-for-loss-in-pipeline-split",
        "--no-overlap-p2p-communication",
    ],
    [
        "--pipeline-model-parallel-size 2",
        "--num-virtual-stages-per-pipeline-rank 2",
        "--decoder-first-pipeline-num-layers 10",
        "--no-overlap-p2p-communication",
        "--use-tp-pp-dp-mapping",
    ],
    [
        "--pipeline-model-parallel-size 4",
        "--pipeline-model-parallel-layout 'Et*5|t*7|t*7|t*5L'",
        "--decoder-last-pipeline-num-layers 3",
    ],
    ["--context-parallel-size 2", "--cp-comm-type a2a+p2p", "--use-tp-pp-dp-mapping"],
    [
        "--num-experts 8",
        "--expert-model-parallel-size 4",
        "--tensor-model-parallel-size 2 --sequence-parallel",
        "--moe-router-topk 1",
        "--moe-router-pre-softmax",
        "--moe-router-enable-expert-bias",
    ],
    ["--recompute-granularity full", "--recompute-method block", "--recompute-num-layers 2"],
    [
        "--recompute-granularity selective --num-experts 4",
        "--recompute-modules moe_act layernorm",
        "--no-moe-grouped-gemm",
        "--fp8-format hybrid",
        "--fp8-recipe tensorwise",
    ],
    [
        "--recompute-activations --recompute-modules mla_up_proj",
        "--multi-latent-attention",
        "--group-query-attention --num-query-groups 16",
    ],
    [
        "--use-distributed-optimizer",
        "--overlap-grad-reduce",
        "--overlap-param-gather",
        "--optimizer-cpu-offload",
        "--optimizer-cpu-offload --use-precision-aware-optimizer",
    ],
    ["--use-megatron-fsdp", "--ckpt-format fsdp_dtensor", "--use-distributed-optimizer"],
    ["--use-torch-fsdp2", "--no-gradient-accumulation-fusion", "--use-distributed-optimizer"],
]


def random_script(rng: random.Random) -> str:
    flags = [each[0] if rng.random() < 0.9 else rng.choice(each) for each in CHOICES]
    for first, *others in rng.sample(FEATURES, rng.choice([1, 1, 2])):
        flags += [first] * (rng.random() < 0.9) + [each for each in others if rng.random() < 0.5]
    variable = rng.choice([f"export {VARIABLE}=1"] * 3 + [f"export {VARIABLE}=8", ""])
    return SCRIPT.format(variable=variable, flags=" ".join(flags))


def test_check_refuses_the_flags_that_megatron_refuses(meshwright, playing):
    rng = random.Random(2)
    seen = Counter()
    wrong = []
    for _ in range(300):
        gpu = rng.choice(["h100", "h100", "b200"])
        script = meshwright.write("train.sh", random_script(rng))
        errors = meshwright.errors(script, "--set", f"cluster.gpu={gpu}")
        try:
            start(script, gpu, playing)
        except RefusedError as refusal:
            seen["refused"] += 1
            # That a plan cannot say a setting is no verdict on it.
            if all(each["rule"] == "input.unsupported" for each in errors):
                wrong.append(f"{refusal}{errors}")
        else:
            seen["started"] += 1
            seen["passed"] += not errors
            if any(each["rule"].endswith(".framework") for each in errors):
                wrong.append(f"it starts:\n{script.read_text()}{errors}")
    assert not wrong, "\n\n".join(wrong)
    assert min(seen["refused"], seen["started"]) >= 80, seen
    assert seen["passed"] >= 0.9 * seen["started"], seen


def test_every_flag_of_the_parser_is_known(meshwright):
    flags = [name for action in parser()._actions for name in action.option_strings]
    # These are in the parser only to be refused.
    idle = {"-h", "--help", "--batch-size", "--warmup", "--model-parallel-size"}
    assert len(flags) > 1000
    command = " ".join(flag for flag in flags if flag not in idle)
    script = meshwright.write("train.sh", f"torchrun pretrain_gpt.py {command} --no-such-flag\n")
    assert unknown_settings(meshwright, script) == "`--no-such-flag`"


OWN_SCRIPT = f"""export {VARIABLE}=1
torchrun --nnodes 2 --nproc-per-node 8 pretrain_gpt.py --num-layers 16 --hidden-size 2048 \\
  --num-attention-heads 16 --vocab-size 32000 --swiglu --normalization RMSNorm --bf16 \\
  --position-embedding-type rope --max-position-embeddings 8192 --seq-length 4096 \\
  --disable-bias-linear --num-experts 8 --moe-aux-loss-coeff 0.01 --lr 1e-4 \\
  --micro-batch-size 1 --global-batch-size 64 --use-distributed-optimizer \\
  --overlap-grad-reduce --overlap-param-gather --tp-comm-overlap --sequence-parallel \\
  --tensor-model-parallel-size 2 --pipeline-model-parallel-size 2 --expert-model-parallel-size 2 \\
  --num-layers-per-virtual-pipeline-stage 2 \\
  --recompute-granularity full --recompute-method uniform --recompute-num-layers 1
"""


@pytest.mark.parametrize(
    "layout",
    [
        {"dp": 16, "ep": 8, "zero": 1},
        {"dp": 16, "zero": 0, "recompute": ["moe", "norms"]},
        {"dp": 8, "tp": 2, "zero": 3, "recompute": "selective"},
        {"pp": 4, "dp": 2, "tp": 2, "zero": 1, "stage_layers": [3, 5, 5, 3]},
        {"pp": 4, "dp": 4, "virtual_stages": 2, "recompute": "full", "recompute_layers": 0.5},
        {"dp": 2, "ring": 2, "ulysses": 2, "tp": 2, "ep": 4, "etp": 1, "offload_optimizer": True},
        {"pp": 2, "tp": 8},
    ],
)
def test_a_script_starts_with_another_layout_written_into_it(meshwright, playing, layout):
    own = meshwright.write("train.sh", OWN_SCRIPT)
    job = yaml.safe_load(meshwright("import", own, "--set", "cluster.gpu=h100")["plan"])
    plan = meshwright.write("plan.yaml", job | {"layout": layout})
    text = meshwright("export", plan, "--into", own)["text"]
    args, config = start(meshwright.write("new.sh", text), "h100", playing)
    assert_has_the_layout(args, config, meshwright("ranks", plan)["layout"])
    assert (args.moe_aux_loss_coeff, args.hidden_dropout, args.lr) == (0.01, 0.1, 1e-4)
