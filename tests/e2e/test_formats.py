"""Formats of weights and products, `runtime.compile`, and two forms of ZeRO 3."""

import json

import pytest
import yaml

LAYERS, HIDDEN, FFN, VOCAB, EXPERTS = 4, 2048, 8192, 1024, 8
DENSE = {
    "family": "llama",
    "layers": LAYERS,
    "hidden": HIDDEN,
    "heads": 16,
    "ffn": FFN,
    "vocab": VOCAB,
}
SPARSE = DENSE | {"experts": EXPERTS, "top_k": 2}
ATTENTION, MLP = LAYERS * 4 * HIDDEN**2, LAYERS * 3 * HIDDEN * FFN
TRAINING = {"seq_len": 256, "global_batch": 8}
LORA = TRAINING | {"lora": {"rank": 8, "targets": ["q_proj"]}}
SAMPLING = {"kind": "denoise", "latent": [4, 32, 32], "global_batch": 1}
WAN = {"from": "wan2.1-1.3b", "parts": ["transformer"]}
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": LAYERS,
    "hidden_size": HIDDEN,
    "num_attention_heads": 16,
    "intermediate_size": FFN,
    "vocab_size": VOCAB,
}


@pytest.fixture
def explain(meshwright, write_plan):
    def explain(model=DENSE, workload=LORA, layout=None, gpu="b200", gpus=1, status=0, **runtime):
        cluster = {"gpu": gpu, "gpus": gpus}
        plan = write_plan(
            model=model, cluster=cluster, workload=workload, layout=layout or {}, runtime=runtime
        )
        return meshwright.json("explain", plan, status=status)

    return explain


def weights(report) -> float:
    return report["stages"][0]["weights_bytes"]


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("fp32", 32),
        ("fp8", 8),
        ("int8", 8),
        ("int4", 4 + 20 / 128),
        ("nf4", 4 + 8 / 64 + 32 / 64 / 256),
        ("mxfp4", 4.25),
        ("nvfp4", 4.5),
    ],
)
def test_frozen_matrices_take_their_bits_and_scales(explain, name, bits):
    saved = weights(explain()) - weights(explain(weight_dtype=name))
    assert saved == pytest.approx((ATTENTION + MLP) * (16 - bits) / 8, abs=16)


def test_four_bits_leave_attention_and_routers_alone_beside_experts(explain):
    whole = weights(explain(SPARSE))
    assert whole - weights(explain(SPARSE, weight_dtype="nvfp4")) == pytest.approx(
        EXPERTS * MLP * 11.5 / 8, abs=16
    )
    assert whole - weights(explain(SPARSE, weight_dtype="fp8")) == pytest.approx(
        EXPERTS * MLP + ATTENTION, abs=16
    )


def test_weights_that_are_trained_stay_in_dtype(explain):
    plain, quantized = (explain(DENSE | more, TRAINING) for more in ({}, {"quantization": "int4"}))
    assert (plain["stages"], plain["step_time_s"]) == (
        quantized["stages"],
        quantized["step_time_s"],
    )


def test_a_format_is_what_is_gathered_and_uploaded(explain):
    def sent(**runtime):
        report = explain(WAN, SAMPLING, {"ulysses": 2, "zero": 3}, gpus=2, **runtime)
        return report["time"]["groups"]["fsdp"]["sent_bytes"]

    def latency(**runtime):
        return explain(WAN, SAMPLING, {"offload": "layerwise"}, compile_regions=True, **runtime)[
            "step_time_s"
        ]

    assert 0.5 < sent(weight_dtype="fp8") / sent() < 0.52
    assert latency(weight_dtype="fp8") < 0.7 * latency()


def test_a_product_of_few_tokens_reads_less_but_nf4_is_unpacked_first(explain):
    def step(**runtime):
        small = SAMPLING | {"latent": [1, 4, 4], "text_len": 4}
        return explain(WAN, small, gpu="l4", compile_regions=True, **runtime)["step_time_s"]

    assert step(weight_dtype="int4") < step(weight_dtype="fp8") < step() < step(weight_dtype="nf4")


def test_narrower_products_are_faster(explain):
    # With fewer tokens, the host would set the pace.
    long = {"seq_len": 65536, "global_batch": 1}
    order = ["nvfp4", "mxfp8", "bf16"]
    times = [explain(workload=long, matmul_dtype=name)["step_time_s"] for name in order]
    assert times == sorted(set(times))


def test_nvfp4_products_leave_attention_alone_in_both_passes(meshwright, write_plan):
    plan = write_plan(
        model=SPARSE,
        cluster={"gpu": "b200", "gpus": 1},
        workload=TRAINING,
        runtime={"matmul_dtype": "nvfp4"},
    )
    lines = meshwright("explain", plan, "--program").stdout.splitlines()
    narrow = [line for line in lines if "in_fp4" in line]
    assert len(narrow) == 9
    assert all("grouped_" in line for line in narrow)


@pytest.mark.parametrize(
    ("gpu", "name"), [("h100", "nvfp4"), ("h100", "mxfp8"), ("a800", "fp8_rowwise")]
)
def test_a_product_that_the_gpu_lacks_is_refused(explain, gpu, name):
    (found,) = explain(gpu=gpu, matmul_dtype=name, status=2)["diagnostics"]
    assert "this GPU has no" in found["message"]


def groups(**weights):
    return {"group_0": {"targets": ["Linear"], "weights": weights}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"quant_method": "fp8", "modules_to_not_convert": ["lm_head"]}, "fp8"),
        ({"quant_method": "awq", "bits": 4, "group_size": 128}, "int4"),
        ({"quant_method": "gptq", "bits": 4, "group_size": 32}, {"format": "int4", "bits": 4.625}),
        ({"quant_method": "gptq", "bits": 8}, "int8"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, {"format": "nf4", "bits": 4.5}),
        (
            {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]},
            {"format": "mxfp4", "skip": ["self_attn"]},
        ),
        (
            {
                "quant_method": "compressed-tensors",
                "config_groups": groups(num_bits=4, type="float", group_size=16),
                "ignore": ["re:.*mlp\\.(up|down)_proj$", "vision_tower.layers.0.mlp.gate_proj"],
            },
            {"format": "nvfp4", "skip": ["*mlp.down_proj", "*mlp.up_proj"]},
        ),
        (
            {
                "quant_algo": "NVFP4",
                "ignore": [f"model.layers.{i}.self_attn*" for i in range(LAYERS)],
            },
            {"format": "nvfp4", "skip": ["self_attn*"]},
        ),
    ],
)
def test_a_configs_quantization_is_read_and_saved(
    meshwright, write_plan, explain, tmp_path, config, expected
):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"quantization_config": config}))
    read = explain("config.json")
    assert read["diagnostics"] == []
    assert (
        weights(read) < weights(explain("config.json", weight_dtype="bf16")) == weights(explain())
    )

    plan = write_plan(model="config.json", cluster={"gpu": "b200", "gpus": 1}, workload=LORA)
    meshwright("plan", plan, "--top", 1, "-o", "best.yaml")
    model = yaml.safe_load((tmp_path / "best.yaml").read_text())["model"]
    assert model["quantization"] == expected
    assert weights(explain(model)) == weights(read)


def test_modules_that_a_checkpoint_leaves_out_stay_in_dtype(explain):
    model = DENSE | {"quantization": {"format": "fp8", "skip": ["self_attn", "*mlp.up_*"]}}
    assert weights(explain()) - weights(explain(model)) == pytest.approx(MLP * 2 / 3, abs=16)
    assert weights(explain(model, weight_dtype="int8")) == weights(explain(weight_dtype="int8"))


@pytest.mark.parametrize(
    "config",
    [
        {"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION"},
        {"quant_method": "hqq"},
        {"quant_method": "fp8", "modules_to_not_convert": ["model.layers.0"]},
        {"quant_method": "fp8", "ignore": ["re:(a|b)(c|d)+"]},
    ],
)
def test_what_is_not_followed_is_warned_of(explain, tmp_path, config):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"quantization_config": config}))
    (found,) = explain("config.json")["diagnostics"]
    assert (found["rule"], found["severity"]) == ("shape.not_modelled", "warning")


def test_the_search_finds_what_fits_only_when_quantized(meshwright, write_plan):
    job = {"model": "qwen3-32b", "cluster": {"gpu": "rtx5090", "gpus": 1}, "workload": LORA}
    plan = write_plan(**job, layout={"offload": "none"}, runtime={"weight_dtype": "nf4"})
    assert meshwright.json("plan", plan)["plans"]
    meshwright("plan", write_plan(**job, layout={"offload": "none"}), status=1)


def test_compiling_fuses_what_eager_pytorch_does_not_and_saves_less(explain):
    job = WAN, {"latent": [8, 64, 64], "global_batch": 1}
    eager, fused = (explain(*job, fused_kernels=each) for each in (False, True))
    compiled = explain(*job, fused_kernels=False, compile=True)
    kernels = [
        each["time"]["compute_s"] - each["time"].get("launching_s", 0)
        for each in (compiled, fused, eager)
    ]
    assert kernels == sorted(set(kernels))
    assert compiled["memory_bytes"] < fused["memory_bytes"] < eager["memory_bytes"]


def test_compiling_fuses_the_loss_unless_its_copies_are_written(meshwright, write_plan):
    def memory(**runtime):
        plan = write_plan(
            framework="megatron",
            model=DENSE | {"vocab": 2**17},
            cluster={"gpu": "h100", "gpus": 1},
            workload={"seq_len": 8192, "global_batch": 1},
            runtime={"compile": True, **runtime},
        )
        return meshwright.json("explain", plan)["memory_bytes"]

    assert memory() == memory(fp32_logit_copies=0) < memory(fp32_logit_copies=2)


@pytest.mark.parametrize("workload", [TRAINING, LORA])
def test_without_reshard_weights_are_gathered_once_and_kept(explain, workload):
    freed, kept = (
        explain(workload=workload, layout={"dp": 2, "zero": 3, "reshard": each}, gpus=2)
        for each in (True, False)
    )
    assert (
        kept["time"]["groups"]["fsdp"]["sent_bytes"]
        < freed["time"]["groups"]["fsdp"]["sent_bytes"] / 3
    )
    assert weights(kept) > weights(freed)


@pytest.mark.parametrize(
    ("framework", "pp", "expected"),
    [("torch", 2, True), ("torchtitan", 1, True), ("torchtitan", 2, False)],
)
def test_reshard_is_by_default_the_frameworks(meshwright, write_plan, framework, pp, expected):
    plan = write_plan(framework=framework, layout={"pp": pp, "dp": 2, "zero": 3})
    assert meshwright.json("ranks", plan)["layout"].get("reshard", True) == expected


@pytest.mark.parametrize("lora", [{}, {"lora": {"rank": 2}}])
@pytest.mark.parametrize("keys", [{"reshard": False, "pp": 2}, {"offload": "layerwise"}])
def test_check_proves_these_forms_of_zero_3(meshwright, write_plan, tiny, keys, lora):
    plan = write_plan(
        model=tiny["model"],
        workload=tiny["workload"] | lora,
        layout={"dp": 2, "zero": 3, **keys},
        runtime={"compile": True, "weight_dtype": "nf4"},
    )
    assert meshwright.json("check", plan)["parity"]["ok"]


def test_transformer_engine_keeps_two_casts_of_each_matrix(explain):
    def held(**runtime):
        return weights(explain(workload=TRAINING, fused_accumulation=True, **runtime))

    casts = held(matmul_dtype="fp8") - held()
    spared = held() - held(matmul_dtype="fp8", gather_dtype="fp8")
    assert casts == pytest.approx(2 * spared) != 0
