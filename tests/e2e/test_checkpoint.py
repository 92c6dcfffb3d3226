"""`meshwright check --save`, held against Hugging Face transformers and diffusers.

The oracle shares its forward kernels with the ranks, so only this shows that each model is right.
"""

import json
import shutil

import diffusers
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

# With heads of 8, one rotary frequency is kept, one is blended and two are slowed.
LLAMA3_ROPE = {
    "rope_theta": 1000,
    "rope_scaling": {"factor": 8, "original_max_position_embeddings": 64},
}
EXPERTS = {"experts": 4, "top_k": 2, "expert_ffn": 12}
DEEPSEEK = {
    "kv_heads": 8,
    "head_dim": 10,
    "latent_attention": {"q_rank": 12, "kv_rank": 8, "rope_dim": 4, "value_dim": 4},
    "experts": 12,
    "top_k": 3,
    "expert_ffn": 12,
    "shared_experts": 2,
    "dense_layers": 1,
    "routing": {"scoring": "sigmoid", "scale": 2.5, "biased": True, "groups": 4, "top_groups": 2},
}
GPT = {"family": "gpt", "kv_heads": 8}


def load(folder):
    if (weights := folder / "diffusion_pytorch_model.safetensors").exists():
        # Its `from_pretrained` needs the package accelerate.
        config = json.loads((folder / "config.json").read_text())
        model = getattr(diffusers, config["_class_name"]).from_config(config)
        model.load_state_dict(load_file(weights))
        return model
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, local_files_only=True, output_loading_info=True
    )
    assert not any(loading.values())
    return model


def assert_same_step(folder, model, loss):
    saved_loss = load_file(folder / "batch.safetensors")["loss"]
    torch.testing.assert_close(saved_loss, loss.detach(), rtol=1e-5, atol=0)
    loss.backward()

    # Loaded as weights, the gradients are renamed and stacked as the weights were.
    copy = shutil.copytree(folder, folder.with_name("gradients"))
    (copy / "grads.safetensors").replace(next(copy.glob("*model.safetensors")))
    saved = dict(load(copy).named_parameters())
    # What a last layer makes of FLUX's prompt reaches no loss.
    for weight in model.parameters():
        weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad
    # A key's bias has no gradient but for rounding.
    floor = 1e-6 * max(weight.grad.abs().max() for weight in model.parameters())
    for name, weight in model.named_parameters():
        error = (saved[name] - weight.grad).abs().max()
        assert error < 1e-4 * weight.grad.abs().max() + floor, name


def assert_transformers_repeats(folder, architecture):
    model = load(folder)
    assert type(model).__name__ == architecture
    batch = load_file(folder / "batch.safetensors")
    logits = model(batch["input_ids"]).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch["targets"].flatten())
    assert_same_step(folder, model, loss)
    return model.config


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        ({"tied_embeddings": False}, {"dp_shard": 2, "tp": 8}),
        ({"tied_embeddings": True}, {"pp": 2, "tp": 2}),
        ({"kv_heads": 1, "head_dim": 6, "norm_eps": 0.01}, {"ulysses": 4}),
    ],
    ids=["untied", "tied", "one KV head"],
)
def test_a_small_model(meshwright, write_plan, tiny, tmp_path, model, layout):
    tiny["model"] |= model
    meshwright("check", write_plan(**tiny, layout=layout), "--save", "saved")
    config = assert_transformers_repeats(tmp_path / "saved", "LlamaForCausalLM")
    assert config.tie_word_embeddings == tiny["model"]["tied_embeddings"]


def test_llama3_rope_scaling(meshwright, write_plan, tiny, tmp_path):
    tiny["model"] |= LLAMA3_ROPE
    meshwright("check", write_plan(**tiny, layout={"ulysses": 2}), "--save", "saved")
    config = assert_transformers_repeats(tmp_path / "saved", "LlamaForCausalLM")
    assert config.rope_parameters["rope_type"] == "llama3"


def test_a_twin_narrower_than_its_heads_is_saved_as_mistral(meshwright, write_plan, tmp_path):
    plan = write_plan(
        model={"from": "llama3-70b", **LLAMA3_ROPE},
        workload={"seq_len": 8192, "global_batch": 8},
        layout={"pp": 2, "tp": 4},
    )
    meshwright("check", plan, "--save", "saved")
    config = assert_transformers_repeats(tmp_path / "saved", "MistralForCausalLM")
    assert config.hidden_size % config.num_attention_heads != 0


def test_a_saved_config_reads_back_as_the_same_model(meshwright, write_plan, tiny, tmp_path):
    tiny["model"] |= LLAMA3_ROPE
    meshwright("check", write_plan(**tiny), "--save", "first")
    meshwright("check", write_plan(**tiny | {"model": "first"}), "--save", "second")
    for name in ["config.json", "grads.safetensors"]:
        assert (tmp_path / "second" / name).read_bytes() == (tmp_path / "first" / name).read_bytes()


ARCHITECTURES = {
    "biases": ("Llama", {"qkv_bias": True, "out_bias": True, "mlp_bias": True}, {"tp": 2}),
    "qwen2": ("Qwen2", {"qkv_bias": True}, {"tp": 8}),
    "qwen3": ("Qwen3", {"qk_norm": True}, {"ring": 2, "tp": 2}),
    "gemma2": ("Gemma2", {"post_norms": True, "tied_embeddings": False}, {"pp": 2, "tp": 2}),
    "mixtral": ("Mixtral", EXPERTS, {"dp": 2, "tp": 2, "ep": 2, "etp": 2}),
    "qwen3 moe": (
        "Qwen3Moe",
        EXPERTS | {"qk_norm": True, "dense_layers": [-1], "routing": {"normalize": False}},
        {"dp": 2, "ep": 2},
    ),
    "deepseek": ("DeepseekV3", DEEPSEEK, {"ulysses": 2, "tp": 2, "ep": 4}),
    "uncompressed queries": (
        "DeepseekV3",
        DEEPSEEK | {"latent_attention": {"kv_rank": 8, "rope_dim": 4, "value_dim": 12}},
        {"ring": 2},
    ),
    "gpt2": ("GPT2LMHeadModel", GPT, {"pp": 2, "tp": 2}),
    "neox": (
        "GPTNeoX",
        GPT | {"rotary": True, "parallel_residual": True, "tied_embeddings": False},
        {"ulysses": 2, "tp": 2},
    ),
}


@pytest.mark.parametrize(("name", "model", "layout"), ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_each_architecture(meshwright, write_plan, tiny, tmp_path, name, model, layout):
    tiny["model"] |= model
    meshwright("check", write_plan(**tiny, layout=layout), "--save", "saved")
    name += "" if name.endswith("Model") else "ForCausalLM"
    assert_transformers_repeats(tmp_path / "saved", name)


@pytest.mark.parametrize(
    ("preset", "layout", "architecture"),
    [
        ("deepseek-v3", {"dp": 8, "ep": 8}, "DeepseekV3ForCausalLM"),
        ("gpt3-175b", {"pp": 2, "tp": 4}, "GPT2LMHeadModel"),
    ],
)
def test_a_twin(meshwright, write_plan, tmp_path, preset, layout, architecture):
    plan = write_plan(model=preset, workload={"seq_len": 2048, "global_batch": 8}, layout=layout)
    meshwright("check", plan, "--save", "saved")
    assert_transformers_repeats(tmp_path / "saved", architecture)


@pytest.mark.parametrize(
    ("model", "latent", "layout"),
    [
        ("wan-tiny", [3, 6, 10], {"dp": 2, "ulysses": 2, "sp_mode": "pad"}),
        # Not heads of 16: diffusers 0.35 splits a rotary pair if a third of the head is odd.
        ({"from": "wan-tiny", "hidden": 56, "patch": [2, 1, 3]}, [4, 2, 9], {"pp": 2, "tp": 2}),
        ("wan2.1-1.3b", [21, 60, 104], {"ring": 2, "ulysses": 2}),
    ],
    ids=["padded", "other patch", "twin"],
)
def test_wan(meshwright, write_plan, tmp_path, model, latent, layout):
    plan = write_plan(model=model, workload={"latent": latent, "global_batch": 2}, layout=layout)
    meshwright("check", plan, "--save", "saved")
    wan = load(tmp_path / "saved")
    batch = load_file(tmp_path / "saved/batch.safetensors")
    output = wan(batch["hidden_states"], batch["timestep"], batch["encoder_hidden_states"]).sample
    loss = torch.nn.functional.mse_loss(output, batch["target"])
    assert_same_step(tmp_path / "saved", wan, loss)


FLUX = {
    "family": "flux",
    "layers": 4,
    "double_layers": 2,
    "hidden": 48,
    "heads": 4,
    "rope_axes": [2, 4, 6],
    "channels": 6,
    "text_dim": 10,
    "pooled_dim": 7,
    "text_len": 4,
}


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        (FLUX, {"pp": 2, "tp": 2, "recompute": "full"}),
        (FLUX | {"guidance_embeds": True}, {"ulysses": 4, "sp_mode": "pad"}),
        (FLUX | {"double_layers": 4}, {"ring": 2, "ulysses": 2, "sp_mode": "uaa"}),
        ("flux.1-dev", {"dp_shard": 2, "ring": 2}),
    ],
    ids=["cut between its kinds of layer", "padded", "uneven", "twin"],
)
def test_flux(meshwright, write_plan, tmp_path, model, layout):
    workload = {"image": {"height": 80, "width": 96}, "global_batch": 2}
    meshwright(
        "check", write_plan(model=model, workload=workload, layout=layout), "--save", "saved"
    )
    flux = load(tmp_path / "saved")
    batch = load_file(tmp_path / "saved/batch.safetensors")
    inputs = {name: tensor for name, tensor in batch.items() if name not in ("loss", "target")}
    loss = torch.nn.functional.mse_loss(flux(**inputs).sample, batch["target"])
    assert_same_step(tmp_path / "saved", flux, loss)


@pytest.mark.parametrize(
    ("model", "workload", "words"),
    [
        ("magi2-tiny", {}, "MAGI-2"),
        ("wan-tiny", {"kind": "denoise"}, "no gradients"),
        ("llama3-8b", {"lora": {"rank": 8}}, "adapters"),
        ({"from": "mixtral-8x7b", "shared_experts": 1}, {}, "`shared_experts: 1`"),
        ({"from": "gpt3-175b", "kv_heads": 8}, {}, "`kv_heads: 8`"),
    ],
)
def test_refuses_what_no_library_has(meshwright, write_plan, tmp_path, model, workload, words):
    plan = write_plan(model=model, workload={"seq_len": 8, "global_batch": 1, **workload})
    (fault,) = meshwright.json("check", plan, "--save", "saved", status=2)["diagnostics"]
    assert words in fault["message"]
    assert not (tmp_path / "saved").exists()
