"""The diffusion transformers: held against diffusers, and run on real processes."""

import json

import diffusers
import pytest
import torch
from safetensors.torch import load_file
from test_checkpoint import assert_same_step, load

HEADS = {"num_attention_heads": 4, "attention_head_dim": 12}
FLUX = {
    "_class_name": "FluxTransformer2DModel",
    **HEADS,
    "num_layers": 1,
    "num_single_layers": 2,
    "axes_dims_rope": [2, 4, 6],
    "in_channels": 6,
    "joint_attention_dim": 10,
    "pooled_projection_dim": 7,
}
QWEN = {
    "_class_name": "QwenImageTransformer2DModel",
    **HEADS,
    "num_layers": 2,
    "axes_dims_rope": [2, 6, 4],
    "in_channels": 8,
    "out_channels": 2,
    "joint_attention_dim": 10,
}
HUNYUAN = {
    "_class_name": "HunyuanVideoTransformer3DModel",
    **HEADS,
    "num_layers": 1,
    "num_single_layers": 2,
    "rope_axes_dim": [4, 2, 6],
    "in_channels": 3,
    "out_channels": 3,
    "text_embed_dim": 10,
    "pooled_projection_dim": 7,
}
WAN = {
    "_class_name": "WanTransformer3DModel",
    **HEADS,
    "num_layers": 2,
    "ffn_dim": 20,
    "in_channels": 7,
    "out_channels": 3,
    "text_dim": 10,
    "freq_dim": 8,
}
CLIP_TOKENS = {"image_dim": 9, "added_kv_proj_dim": 48}
IMAGE = {"latent": [1, 5, 6], "text_len": 7}
VIDEO = {"latent": [2, 6, 10], "text_len": 7}
SPLIT_STREAM = {"ulysses": 2, "tp": 2, "tp_sequence_parallel": True}


@pytest.fixture
def folder_of(tmp_path):
    """Has the library write a config, with its own defaults for the other keys."""

    def write(config):
        with torch.device("meta"):
            model = getattr(diffusers, config["_class_name"]).from_config(config)
        model.save_config(tmp_path / "config")
        return "config", model.num_parameters()

    return write


def assert_diffusers_repeats(folder):
    model = load(folder)
    batch = load_file(folder / "batch.safetensors")
    inputs = {name: tensor for name, tensor in batch.items() if name not in ("loss", "target")}
    if "img_shapes" in inputs:
        inputs["img_shapes"] = [tuple(shape) for shape in inputs["img_shapes"].tolist()]
        inputs["txt_seq_lens"] = inputs["txt_seq_lens"].tolist()
    loss = torch.nn.functional.mse_loss(model(**inputs).sample, batch["target"])
    assert_same_step(folder, model, loss)


STEPS = {
    "flux, whole prompt in a ring": (FLUX, IMAGE, {"ring": 3, "ulysses": 2}),
    "flux, filling in": (FLUX | {"out_channels": 2}, IMAGE, {"ulysses": 3, "sp_mode": "uaa"}),
    "qwen, whole prompt": (QWEN, IMAGE, {"ulysses": 2, "tp": 2}),
    "qwen, split prompt": (QWEN, IMAGE | {"text_len": 6}, {"ring": 2, "pp": 2}),
    "qwen, padded prompt": (QWEN, IMAGE, {"ring": 3, "ulysses": 2, "sp_mode": "pad"}),
    "qwen, all padded": (QWEN, IMAGE | {"latent": [1, 1, 5]}, {"ulysses": 4, "sp_mode": "pad"}),
    "hunyuan, whole prompt": (
        HUNYUAN,
        VIDEO,
        {"ulysses": 4, "sp_mode": "pad", "recompute": "full"},
    ),
    "hunyuan, other sizes": (
        HUNYUAN
        | {"mlp_ratio": 1.3, "patch_size_t": 2, "in_channels": 7, "guidance_embeds": False}
        | {"image_condition_type": "latent_concat", "rope_theta": 30},
        VIDEO | {"text_len": 6},
        {"ring": 3, "tp": 2},
    ),
    "wan2.1 from an image": (WAN | CLIP_TOKENS, VIDEO | {"text_len": 512}, {"pp": 2, "tp": 2}),
    "wan2.2 from an image": (WAN, VIDEO, {"ring": 2}),
}


@pytest.mark.parametrize(("config", "workload", "layout"), STEPS.values(), ids=STEPS)
def test_gradients(meshwright, write_plan, folder_of, tmp_path, config, workload, layout):
    folder, parameters = folder_of(config)
    plan = write_plan(model=folder, workload=workload | {"global_batch": 2}, layout=layout)
    meshwright("check", plan, "--save", "saved")
    assert load(tmp_path / "saved").num_parameters() == parameters
    assert_diffusers_repeats(tmp_path / "saved")


@pytest.mark.parametrize(
    ("preset", "layout"),
    [("qwen-image", {"ulysses": 3}), ("hunyuanvideo", {"ring": 3}), ("wan2.2-5b", SPLIT_STREAM)],
)
def test_a_twin(meshwright, write_plan, tmp_path, preset, layout):
    workload = {"latent": [1, 48, 48], "global_batch": 1}
    meshwright(
        "check", write_plan(model=preset, workload=workload, layout=layout), "--save", "saved"
    )
    assert_diffusers_repeats(tmp_path / "saved")


@pytest.mark.parametrize(
    ("config", "workload", "layout"),
    [
        (FLUX, IMAGE, {"ring": 2}),
        (QWEN, IMAGE, {"ring": 2, "sp_mode": "pad"}),
        (HUNYUAN, VIDEO, {"ulysses": 2}),
        (WAN | CLIP_TOKENS, VIDEO, {"pp": 2}),
    ],
    ids=["flux", "qwen", "hunyuan", "wan"],
)
def test_on_real_processes(meshwright, write_plan, folder_of, config, workload, layout):
    folder, _ = folder_of(config)
    plan = write_plan(model=folder, workload=workload | {"global_batch": 2}, layout=layout)
    parity = meshwright.json("run", plan, "--verify", "--device", "cpu", "--steps", 1)["parity"]
    assert (parity["ok"], parity["ranks"], parity["missing"]) == (True, 2, [])


@pytest.fixture
def explain(meshwright, write_plan):
    """The report on training a transformer, unless `workload` says otherwise."""

    def explain(model, status=0, workload=None, **sections):
        workload = {"latent": [1, 64, 64], "global_batch": 1} | (workload or {})
        cluster = {"gpu": "h200", "gpus": sections.get("layout", {}).get("ulysses", 1)}
        plan = write_plan(model=model, cluster=cluster, workload=workload, **sections)
        return meshwright.json("explain", plan, status=status)

    return explain


WAN_5B = {"num_layers": 30, "num_attention_heads": 24, "ffn_dim": 14336}
FULL_SIZE = {
    "qwen-image": {"_class_name": QWEN["_class_name"]},
    "hunyuanvideo": {"_class_name": HUNYUAN["_class_name"]},
    "wan2.2-a14b": {"_class_name": WAN["_class_name"]},
    "wan2.2-5b": {"_class_name": WAN["_class_name"], "in_channels": 48, "out_channels": 48}
    | WAN_5B,
    "wan2.1-i2v-14b": {"_class_name": WAN["_class_name"], "in_channels": 36}
    | {"image_dim": 1280, "added_kv_proj_dim": 5120},
}


@pytest.mark.parametrize("preset", FULL_SIZE)
def test_the_library_counts_the_same(explain, folder_of, preset):
    folder, parameters = folder_of(FULL_SIZE[preset])
    assert explain(folder)["parameters"] == explain(preset)["parameters"] == parameters


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (HUNYUAN | {"image_condition_type": "token_replace"}, "token_replace"),
        (HUNYUAN | {"qk_norm": None}, "qk_norm"),
        (QWEN | {"zero_cond_t": True}, "zero_cond_t"),
        (QWEN | {"out_channels": 3}, "12 of output"),
        (WAN | CLIP_TOKENS | {"pos_embed_seq_len": 514}, "pos_embed_seq_len"),
        (WAN | {"added_kv_proj_dim": 48}, "added_kv_proj_dim"),
        ({"_class_name": "WanModel", "model_type": "i2v", "in_dim": 36}, "does not say which"),
        ({"_class_name": "HunyuanVideoFramepackTransformer3DModel"}, "Framepack"),
    ],
)
def test_a_variant_is_refused_by_name(explain, tmp_path, config, words):
    (tmp_path / "config.json").write_text(json.dumps(config))
    found = explain("config.json", status=2)["diagnostics"]
    assert any(words in each["message"] for each in found)


def test_more_double_layers_than_layers(explain):
    [written] = explain({"from": "flux.1-dev", "double_layers": 58}, status=2)["diagnostics"]
    assert "58 of 57 layers" in written["message"]
    found = explain({"from": "flux.1-dev", "layers": 4})["diagnostics"]
    assert [each["severity"] for each in found if "double_layers" in each["message"]] == ["warning"]


def test_a_whole_prompt_is_computed_on_every_rank(explain):
    def time(framework, text_len):
        report = explain(
            {"from": "qwen-image", "parts": ["transformer"]},
            workload={"kind": "denoise", "text_len": text_len},
            framework=framework,
            layout={"ulysses": 8},
            runtime={"compile": True, "compile_regions": True},
        )
        return report["step_time_s"]

    split = time("xdit", 512)
    assert time("xdit", 511) == pytest.approx(split, rel=0.05)
    assert time("vllm-omni", 512) > 1.2 * split


def test_a_timestep_for_each_token_takes_memory(explain):
    def memory(expands):
        model = {"from": "wan2.2-5b", "parts": ["transformer"], "expand_timesteps": expands}
        return explain(model, workload={"kind": "denoise", "latent": [31, 44, 80]})["memory_bytes"]

    modulations = 31 * 22 * 40 * 6 * 3072 * 2
    assert modulations < memory(True) - memory(False) < 3 * modulations


def test_magi2_makes_32_latent_frames_of_125(meshwright, write_plan):
    def step(**size):
        workload = {"kind": "denoise", "global_batch": 1, **size}
        plan = write_plan(model="magi2", cluster={"gpu": "h200", "gpus": 1}, workload=workload)
        return meshwright.json("explain", plan)["step_time_s"]

    assert step(video={"frames": 125, "height": 512, "width": 896}) == step(latent=[32, 32, 56])
