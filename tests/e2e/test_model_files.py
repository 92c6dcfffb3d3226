"""Configs and presets have the parameters that transformers and diffusers give them."""

import json

import pytest
import torch
from diffusers import WanTransformer3DModel
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

SMALL = {"num_hidden_layers": 4, "hidden_size": 64, "num_attention_heads": 8, "vocab_size": 99}
GROUPED = SMALL | {"num_key_value_heads": 2, "intermediate_size": 80}
# For each type, settings that change its weights.
CHANGED = {
    "llama": GROUPED | {"attention_bias": True, "mlp_bias": True, "head_dim": 12},
    "mistral": GROUPED | {"head_dim": 12, "tie_word_embeddings": True},
    "mixtral": GROUPED | {"num_local_experts": 3},
    "qwen2": GROUPED | {"num_key_value_heads": None},
    "qwen3": GROUPED | {"attention_bias": True},
    "qwen3_moe": GROUPED | {"num_experts": 9, "decoder_sparse_step": 2, "mlp_only_layers": [1]},
    "gemma2": GROUPED | {"attention_bias": True, "tie_word_embeddings": False},
    "phi3": GROUPED | {"pad_token_id": 0},
    "gpt2": SMALL | {"n_inner": 72, "n_positions": 40, "tie_word_embeddings": False},
    "gpt_neox": SMALL | {"attention_bias": False, "use_parallel_residual": False},
    "deepseek_v3": SMALL | {"q_lora_rank": None, "n_shared_experts": 2, "n_routed_experts": 16},
}
# As the libraries count the published configs.
PRESETS = {
    "gpt3-175b": 174_604_259_328,
    "llama3-8b": 8_030_261_248,
    "llama3-70b": 70_553_706_496,
    "llama3-405b": 405_853_388_800,
    "mixtral-8x7b": 46_702_792_704,
    "qwen3-8b": 8_190_735_360,
    "qwen3-32b": 32_762_123_264,
    "qwen3-30b-a3b": 30_532_122_624,
    "qwen3-235b-a22b": 235_093_634_560,
    "deepseek-v3": 671_026_404_352,
    "kimi-k2": 1_026_408_209_408,
    "gpt-oss-20b": 20_914_757_184,
    "gpt-oss-120b": 116_829_156_672,
    "flux.1-dev": 11_901_408_320,
    "wan2.1-1.3b": 1_418_996_800,
    "wan2.1-14b": 14_288_491_584,
}
NATIVE_WAN = {"_class_name": "WanModel", "model_type": "t2v", "dim": 1536, "num_heads": 12}
NATIVE_WAN |= {"num_layers": 30, "ffn_dim": 8960, "in_dim": 16, "out_dim": 16}


def parameters(build, *args, **options):
    with torch.device("meta"):
        return sum(weight.numel() for weight in build(*args, **options).parameters())


@pytest.fixture
def explain(meshwright, write_plan, tmp_path):
    """The report on a preset, on a path, or on the contents of a config.json."""

    def report(model, status=0):
        if isinstance(model, dict):
            (tmp_path / "config.json").write_text(json.dumps(model))
        plan = write_plan(
            model="config.json" if isinstance(model, dict) else model,
            cluster={"gpu": "h100", "gpus": 1},
            workload={"seq_len": 16, "global_batch": 1},
        )
        return meshwright.json("explain", plan, status=status)

    return report


def messages(report):
    return " ".join(found["message"] for found in report["diagnostics"])


@pytest.mark.parametrize("kind", CHANGED)
def test_a_fresh_config(explain, tmp_path, kind):
    config = AutoConfig.for_model(kind, **CHANGED[kind])
    config.save_pretrained(tmp_path / "saved")
    assert explain("saved")["parameters"] == parameters(AutoModelForCausalLM.from_config, config)


@pytest.mark.parametrize("kind", CHANGED)
def test_keys_that_are_left_out_have_the_librarys_defaults(explain, kind):
    report = explain({"model_type": kind})
    config = AutoConfig.for_model(kind)
    assert report["parameters"] == parameters(AutoModelForCausalLM.from_config, config)
    assert f"`vocab_size` is {config.vocab_size}" in messages(report)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("kind", ["llava", "qwen2_5_vl"])
def test_a_multimodal_config_gives_its_text_model(explain, tmp_path, kind, tied):
    text = GROUPED | {"tie_word_embeddings": not tied}
    config = AutoConfig.for_model(kind, text_config=text, tie_word_embeddings=tied)
    config.save_pretrained(tmp_path / "saved")
    report = explain("saved")
    with torch.device("meta"):
        model = AutoModelForImageTextToText.from_config(config)
    weights = {*model.model.language_model.parameters(), model.lm_head.weight}
    assert report["parameters"] == sum(weight.numel() for weight in weights)
    assert "only its text model" in messages(report)


def test_wan_in_a_pipeline_of_diffusers(explain, tmp_path):
    sizes = {"num_layers": 3, "num_attention_heads": 2, "patch_size": (2, 1, 3), "text_dim": 24}
    with torch.device("meta"):
        WanTransformer3DModel(**sizes).save_config(tmp_path / "wan/transformer")
    report = explain("wan")
    assert report["parameters"] == parameters(WanTransformer3DModel, **sizes)
    assert report["diagnostics"] == []


def test_wan_in_its_own_spelling(explain):
    assert explain(NATIVE_WAN)["parameters"] == PRESETS["wan2.1-1.3b"]


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset(explain, preset):
    assert explain(preset)["parameters"] == PRESETS[preset]


def test_magi2_has_the_size_that_its_authors_state(explain):
    assert round(explain("magi2")["parameters"] * 2 / 2**30) == 212


@pytest.mark.parametrize(
    ("config", "named", "not_named"),
    [
        ({"model_type": "gemma2", "hidden_activation": "relu"}, "relu", "softcapping"),
        ({"model_type": "gpt_neox"}, "gelu", "rotary_pct"),
        ({"model_type": "gpt2", "attn_pdrop": 0.0}, "resid_pdrop", "attn_pdrop"),
        ({"model_type": "mixtral", "output_router_logits": True}, "router_logits", "jitter"),
        ({"model_type": "deepseek_v3", "rope_interleave": False}, "rope_interleave", "nextn"),
    ],
)
def test_what_is_not_modelled_is_named(explain, config, named, not_named):
    text = messages(explain(config))
    assert [word for word in named.split() if word not in text] == []
    assert not_named not in text


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ({"_class_name": "SD3Transformer2DModel", "num_layers": 24}, "SD3Transformer2DModel"),
        ({"_class_name": "FluxTransformer2DModel", "out_channels": 128}, "128 of output"),
        (NATIVE_WAN | {"model_type": "vace"}, "vace"),
        ({"model_type": "gemma3n", "text_config": {"model_type": "gemma3n_text"}}, "gemma3n"),
        ({"model_type": "qwen2_moe"}, "qwen2_moe"),
        ({"model_type": "gpt2", "add_cross_attention": True}, "add_cross_attention"),
    ],
)
def test_another_architecture_is_refused_by_name(explain, config, name):
    assert name in messages(explain(config, status=2))
