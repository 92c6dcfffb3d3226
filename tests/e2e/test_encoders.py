"""Language models with an encoder of images or audio.

transformers writes each config and builds its model from that config, not from ours.
"""

import copy

import pytest
import torch
import transformers
from safetensors.torch import load_file

TEXT = {
    "vocab_size": 53,
    "hidden_size": 24,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "intermediate_size": 20,
}
M_ROPE = {"rope_type": "default", "rope_theta": 50.0, "mrope_section": [5, 1, 2]}
VIT = {
    "depth": 3,
    "hidden_size": 16,
    "num_heads": 2,
    "intermediate_size": 14,
    "patch_size": 2,
    "out_hidden_size": 24,
    "num_position_embeddings": 17,
}
IDS = {"image_token_id": 7, "video_token_id": 8}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 12}
DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 4,
    "linear_value_head_dim": 6,
    "rope_parameters": M_ROPE | {"partial_rotary_factor": 0.5, "mrope_section": [2, 1, 1]},
}
WHISPER = {
    "hidden_size": 12,
    "intermediate_size": 36,
    "num_hidden_layers": 2,
    "num_attention_heads": 3,
    "num_mel_bins": 7,
    "max_source_positions": 9,
}

CASES = {
    "qwen3-vl": (
        "Qwen3VL",
        IDS
        | {
            "text_config": TEXT | {"rope_parameters": M_ROPE},
            "vision_config": VIT | {"deepstack_visual_indexes": [0, 2]},
            "tie_word_embeddings": True,
        },
        {"image": {"height": 12, "width": 8}, "images": 3},
        {"pp": 2, "ring": 2, "tp": 2, "micro_batch_size": 2},
    ),
    "qwen3-vl with experts": (
        "Qwen3VLMoe",
        IDS
        | {
            "text_config": TEXT | EXPERTS | {"rope_parameters": M_ROPE},
            "vision_config": VIT | {"deepstack_visual_indexes": [1], "spatial_merge_size": 3},
        },
        {"image": {"height": 6, "width": 18}, "images": 2},
        {"ulysses": 2, "ep": 2, "recompute": "full"},
    ),
    "qwen3.5": (
        "Qwen3_5",
        IDS | {"text_config": TEXT | DELTA_NET, "vision_config": VIT},
        {"image": {"height": 8, "width": 16}},
        {"dp_shard": 2, "zero": 3},
    ),
    "voxtral": (
        "Voxtral",
        {"audio_token_id": 5, "text_config": TEXT, "audio_config": WHISPER},
        {"audio_seconds": 0.4},
        {"pp": 2, "ulysses": 2, "tp": 2},
    ),
}

LANGUAGE = {"family": "llama", "layers": 4, "hidden": 16, "heads": 4, "ffn": 24, "vocab": 40}
SMALL = {
    "qwen3_vl": (
        {"layers": 2, "hidden": 16, "heads": 2, "ffn": 12, "patch": 2, "deepstack_layers": [0]},
        {"image": {"height": 8, "width": 12}, "images": 2},
    ),
    "voxtral": (
        {"layers": 2, "hidden": 8, "heads": 2, "ffn": 16, "positions": 8, "mel_bins": 5},
        {"audio_seconds": 0.3},
    ),
    "fastconformer": (
        {"layers": 2, "hidden": 8, "heads": 2, "subsampling_channels": 3, "adapter_layers": 1},
        {"audio_seconds": 0.5},
    ),
}
PICTURES = {"seq_len": 4096, "global_batch": 8, "image": {"height": 768, "width": 1024}}
ONE_GPU = {"gpu": "h100", "gpus": 1}


def small_job(family, **workload):
    sizes, media = SMALL[family]
    part = "vision" if "image" in media else "audio"
    return {
        "model": LANGUAGE | {part: {"family": family, **sizes}},
        "workload": {"seq_len": 24, "global_batch": 4, "clip_norm": 1} | media | workload,
    }


def model_class(name):
    return getattr(transformers, f"{name}ForConditionalGeneration")


def filled(kind, config, file):
    model, loading = kind.from_pretrained(
        None,
        config=config,
        state_dict=load_file(file),
        dtype=torch.float32,
        output_loading_info=True,
        attn_implementation="eager",
        experts_implementation="eager",
    )
    assert not any(loading.values())
    return model.eval()


def assert_library_repeats(kind, config, folder):
    batch = load_file(folder / "batch.safetensors")
    saved_loss, targets = batch.pop("loss"), batch.pop("targets")
    model = filled(kind, config, folder / "model.safetensors")
    logits = model(**batch, use_cache=False).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
    torch.testing.assert_close(saved_loss, loss.detach(), rtol=1e-5, atol=0)

    # Whisper's table of positions is never trained, though `from_pretrained` forgets that.
    trained = {n: p for n, p in model.named_parameters() if "embed_positions" not in n}
    theirs = torch.autograd.grad(loss, list(trained.values()))
    ours = filled(kind, config, folder / "grads.safetensors")
    floor = 1e-6 * max(gradient.abs().max() for gradient in theirs)
    for name, gradient in zip(trained, theirs, strict=True):
        error = (ours.get_parameter(name) - gradient).abs().max()
        assert error < 1e-4 * gradient.abs().max() + floor, name


@pytest.mark.parametrize("case", CASES)
def test_gradients_are_those_of_transformers(meshwright, write_plan, tmp_path, case):
    name, keys, media, layout = CASES[case]
    kind = model_class(name)
    config = kind.config_class(architectures=[kind.__name__], **copy.deepcopy(keys))
    config.save_pretrained(tmp_path / "model")
    workload = {"seq_len": 32, "global_batch": 2} | media
    plan = write_plan(model="model", workload=workload, layout=layout)
    assert not meshwright.json("check", plan, "--save", "saved")["diagnostics"]
    assert_library_repeats(kind, config, tmp_path / "saved")


@pytest.mark.parametrize(
    ("preset", "name", "media"),
    [
        ("qwen3-vl-8b", "Qwen3VL", PICTURES | {"images": 3}),
        ("voxtral-mini-3b", "Voxtral", {"seq_len": 2048, "global_batch": 8, "audio_seconds": 70}),
    ],
)
def test_a_twin_is_saved_with_its_encoder(meshwright, write_plan, tmp_path, preset, name, media):
    plan = write_plan(model=preset, workload=media, layout={"pp": 2, "tp": 2})
    meshwright("check", plan, "--save", "saved")
    config = transformers.AutoConfig.from_pretrained(tmp_path / "saved")
    assert_library_repeats(model_class(name), config, tmp_path / "saved")


def parts_of(meshwright, plan):
    return meshwright.json("explain", plan)["parts"]


@pytest.mark.parametrize("name", ["Qwen3VL", "Qwen3VLMoe", "Qwen3_5", "Qwen3_5Moe", "Voxtral"])
def test_parameters_at_full_size(meshwright, write_plan, tmp_path, name):
    kind = model_class(name)
    config = kind.config_class()
    config.save_pretrained(tmp_path / "model")
    with torch.device("meta"):
        model = kind(config)
    language = sum(
        weight.numel()
        for key, weight in model.named_parameters()
        if "language_model" in key or "lm_head" in key
    )
    plan = write_plan(model="model", cluster=ONE_GPU, workload={"seq_len": 64, "global_batch": 2})
    counts = [part["parameters"] for part in parts_of(meshwright, plan).values()]
    assert counts == [model.num_parameters() - language, language]


@pytest.mark.parametrize(("mel_bins", "factor", "bias"), [(128, 8, True), (90, 4, False)])
def test_fastconformer_has_the_weights_of_parakeet(meshwright, write_plan, mel_bins, factor, bias):
    config = transformers.ParakeetEncoderConfig(
        num_mel_bins=mel_bins + -mel_bins % factor,
        subsampling_factor=factor,
        attention_bias=bias,
        convolution_bias=bias,
    )
    with torch.device("meta"):
        encoder = transformers.ParakeetEncoder(config)
    audio = {"layers": 24, "mel_bins": mel_bins, "subsampling": factor, "bias": bias}
    plan = write_plan(
        model={"from": "qwen3-8b", "audio": {"family": "fastconformer", **audio}},
        cluster=ONE_GPU,
        workload={"seq_len": 64, "global_batch": 2},
    )
    projector = (1024 + 1) * 4096
    assert parts_of(meshwright, plan)["audio"]["parameters"] == encoder.num_parameters() + projector


@pytest.mark.parametrize(
    ("family", "workload", "layout"),
    [
        ("qwen3_vl", {}, {"pp": 2, "tp": 2, "schedule": "zero_bubble"}),
        ("voxtral", {"frozen": "encoder"}, {"dp_shard": 2, "zero": 3, "micro_batch_size": 2}),
        ("fastconformer", {}, {"tp": 2}),
    ],
)
def test_real_processes_equal_the_oracle(meshwright, write_plan, family, workload, layout):
    plan = write_plan(**small_job(family, **workload), layout=layout)
    report = meshwright.json("run", plan, "--verify", "--device", "cpu", "--steps", "2")
    assert report["parity"]["ok"]


@pytest.mark.parametrize(
    ("workload", "trained"),
    [
        ({"frozen": ["audio"]}, 39),
        ({"frozen": ["language", "encoder"]}, 2),
        ({"lora": {"rank": 2, "targets": "o_proj", "also_train": "projector"}}, 4 * 2 + 2),
        ({"lora": {"rank": 2, "targets": "q_proj"}}, (4 + 2) * 2),
        ({"lora": {"rank": 2, "targets": "q_proj"}, "frozen": "audio"}, 4 * 2),
        ({"audio_seconds": 0}, 39 + 38),
    ],
)
def test_only_what_is_trained_has_gradients(meshwright, write_plan, workload, trained):
    layout = {"dp_shard": 2, "zero": 3, "recompute": "full", "recompute_layers": 0.5}
    plan = write_plan(**small_job("voxtral", **workload), layout=layout)
    parity = meshwright.json("check", plan)["parity"]
    assert parity["ok"]
    # A gradient and the updated weights for each, and the outputs, the loss and the norm.
    assert parity["tensors"] == 2 * trained + 3


@pytest.mark.parametrize("family", ["qwen3_vl", "voxtral"])
def test_decoding_goes_on_after_what_the_prefill_encoded(meshwright, write_plan, family):
    job = small_job(family, kind="generate", output_len=4, clip_norm="off")
    assert meshwright.json("check", write_plan(**job, layout={"pp": 2, "tp": 2}))["parity"]["ok"]


def test_a_prefill_encodes_its_images_once(meshwright, write_plan):
    def encoding(batched_tokens):
        def prefill(images):
            workload = PICTURES | {"kind": "generate", "output_len": 64, "images": images}
            runtime = {"batched_tokens": batched_tokens}
            plan = write_plan(
                model="qwen3-vl-8b", cluster=ONE_GPU, workload=workload, runtime=runtime
            )
            return meshwright.json("explain", plan)["prefill_s"]

        return prefill(4) - prefill(0)

    assert encoding(512) == pytest.approx(encoding(8192), rel=0.05)
    assert encoding(8192) > 0.01


def test_a_frozen_encoder_has_one_pass_and_only_its_weights(meshwright, write_plan):
    def explained(**more):
        plan = write_plan(model="qwen3-vl-8b", cluster=ONE_GPU, workload=PICTURES | more)
        report = meshwright.json("explain", plan)
        return report["parts"]["vision"], report["mfu"] * report["step_time_s"]

    trained, all_flops = explained()
    frozen, frozen_flops = explained(frozen=["vision"])
    idle, text_flops = explained(frozen=["vision"], images=0)
    assert all_flops - text_flops == pytest.approx(3 * (frozen_flops - text_flops))
    assert 2.5 < trained["time_s"] / frozen["time_s"] < 4
    assert idle["time_s"] == 0
    assert idle["memory_bytes"] == 2 * idle["parameters"]
    assert idle["memory_bytes"] < frozen["memory_bytes"] < 1.2 * idle["memory_bytes"]
    assert trained["memory_bytes"] > 9 * idle["memory_bytes"]


def test_the_first_stage_gets_fewer_layers(meshwright, write_plan):
    job = {
        "model": "qwen3-vl-8b",
        "cluster": {"gpu": "h200", "gpus": 4},
        "workload": PICTURES | {"images": 4, "global_batch": 32},
    }
    layout = {"pp": 4, "micro_batch_size": 1, "recompute": "none", "schedule": "1f1b", "zero": 0}

    def step(**more):
        return meshwright.json("explain", write_plan(**job, layout=layout | more))["step_time_s"]

    assert step() < 0.85 * step(stage_layers=[9, 9, 9, 9])
    plan = write_plan(**job, layout=layout)
    plans = meshwright.json("plan", plan)["plans"]
    assert 3 <= plans[0]["layout"]["stage_layers"][0] < 9
    assert plans == meshwright.json("plan", plan, "--exhaustive")["plans"]


@pytest.mark.parametrize(
    ("workload", "layout", "said"),
    [
        ({"frozen": ["vison"]}, {}, "did you mean `vision`"),
        ({"frozen": ["vision", "language"]}, {}, "nothing that the loss depends on is trained"),
        ({"seq_len": 12}, {}, "13 tokens"),
        ({"audio_seconds": 3}, {}, "has no part `audio`"),
        ({"image": None}, {}, "`workload.image`"),
        ({}, {"pp": 2, "stage_layers": [0, 4]}, "adds to the first 1 layer"),
    ],
)
def test_what_cannot_work_is_refused(meshwright, write_plan, workload, layout, said):
    plan = write_plan(**small_job("qwen3_vl", **workload), layout=layout)
    result = meshwright("check", plan, status=1 if layout else 2)
    assert said in result.stdout + result.stderr
