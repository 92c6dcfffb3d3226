"""gpt-oss, Llama 4, Gemma, GLM-4.5, MiniMax-M2 and Kimi K2, and the mechanisms that they brought.

transformers writes each config and builds its model from that config, not from ours. So a key
that is misread shows as well as a layer that is wrong.
"""

import copy
import json

import pytest
import torch
import transformers
from safetensors.torch import load_file

SIZES = {
    "vocab_size": 61,
    "hidden_size": 24,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 20,
    "max_position_embeddings": 128,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
YARN = {"rope_type": "yarn", "rope_theta": 200.0, "original_max_position_embeddings": 48}
WINDOWED, GLOBAL = "sliding_attention", "full_attention"
DEEPSEEK_EXPERTS = {"moe_intermediate_size": 10, "n_routed_experts": 8, "num_experts_per_tok": 2}

CASES = {
    "gpt-oss": (
        "GptOss",
        {"head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 5},
        {"ring": 2, "tp": 2, "ep": 2, "etp": 2},
    ),
    "llama 4": (
        "Llama4",
        {
            "head_dim": 8,
            "intermediate_size_mlp": 28,
            "num_local_experts": 4,
            "moe_layers": [0, 2],
            "no_rope_layers": [1, 0, 1],
            "attention_chunk_size": 7,
            "floor_scale": 4,
            "attn_scale": 0.5,
            "rope_parameters": YARN | {"factor": 3.0},
        },
        {"ring": 2, "ulysses": 2, "ep": 4},
    ),
    "gemma 2": (
        "Gemma2",
        {
            "head_dim": 10,
            "query_pre_attn_scalar": 3,
            "sliding_window": 9,
            "attn_logit_softcapping": 1.5,
            "final_logit_softcapping": 2.0,
        },
        {"ring": 3, "tp": 2},
    ),
    "gemma 3": (
        "Gemma3",
        {
            "head_dim": 8,
            "query_pre_attn_scalar": 5,
            "sliding_window": 4,
            "layer_types": [WINDOWED, GLOBAL, WINDOWED],
            "rope_parameters": {
                WINDOWED: {"rope_type": "default", "rope_theta": 50.0},
                GLOBAL: {"rope_type": "linear", "rope_theta": 900.0, "factor": 4.0},
            },
        },
        {"pp": 2, "ulysses": 2},
    ),
    "glm-4.5": (
        "Glm4Moe",
        DEEPSEEK_EXPERTS | {"head_dim": 10, "attention_bias": True, "n_group": 2},
        {"dp_shard": 2, "tp": 2, "ep": 4},
    ),
    "minimax-m2 with copies of its KV heads": (
        "MiniMaxM2",
        {
            "head_dim": 8,
            "partial_rotary_factor": 0.5,
            "num_local_experts": 4,
            "num_experts_per_tok": 2,
        },
        {"tp": 4, "ep": 4},
    ),
    "kimi k2": (
        "DeepseekV3",
        DEEPSEEK_EXPERTS
        | {
            "num_key_value_heads": 4,
            "q_lora_rank": 12,
            "kv_lora_rank": 10,
            "qk_nope_head_dim": 6,
            "qk_rope_head_dim": 8,
            "v_head_dim": 4,
            "first_k_dense_replace": 1,
            "n_group": 1,
            "topk_group": 1,
            "rope_parameters": YARN | {"factor": 16.0, "mscale": 0.7, "mscale_all_dim": 1.3},
        },
        {"ulysses": 2, "tp": 2, "ep": 2},
    ),
    "mistral's window": ("Mistral", {"sliding_window": 6}, {"ring": 2, "ulysses": 2}),
    "qwen's window": (
        "Qwen2",
        {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1},
        {"pp": 3},
    ),
    "neox turns half of a head": (
        "GPTNeoX",
        {"hidden_size": 32, "rotary_pct": 0.5, "hidden_act": "gelu_new"},
        {"tp": 2},
    ),
}
WORKLOAD = {"seq_len": 24, "global_batch": 2}


def write_config(folder, name, keys):
    model = getattr(transformers, name + "ForCausalLM")
    config = model.config_class(architectures=[model.__name__], **copy.deepcopy(SIZES | keys))
    config.save_pretrained(folder)
    return model, config


def assert_library_repeats(saved, model_class, config):
    def load(name):
        model, report = model_class.from_pretrained(
            None,
            config=config,
            state_dict=load_file(saved / name),
            attn_implementation="eager",
            experts_implementation="eager",
            output_loading_info=True,
        )
        assert not any(report.values())
        return model

    model, ours = load("model.safetensors"), load("grads.safetensors")
    batch = load_file(saved / "batch.safetensors")
    logits = model(batch["input_ids"], use_cache=False).logits
    loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch["targets"].flatten())
    torch.testing.assert_close(batch["loss"], loss.detach(), rtol=1e-5, atol=0)
    loss.backward()
    floor = 1e-6 * max(weight.grad.abs().max() for weight in model.parameters())
    for name, weight in model.named_parameters():
        error = (ours.get_parameter(name) - weight.grad).abs().max()
        assert error < 1e-4 * weight.grad.abs().max() + floor, name


@pytest.mark.parametrize(("name", "keys", "layout"), CASES.values(), ids=CASES)
def test_every_gradient_is_the_librarys(meshwright, write_plan, tmp_path, name, keys, layout):
    model_class, config = write_config(tmp_path / "config", name, keys)
    plan = write_plan(model="./config", workload=WORKLOAD, layout=layout)
    report = meshwright.json("check", plan, "--save", "saved")
    assert "shape.not_modelled" not in [found["rule"] for found in report["diagnostics"]]
    assert_library_repeats(tmp_path / "saved", model_class, config)


@pytest.mark.parametrize("case", list(CASES)[:7])
def test_real_processes_equal_the_oracle(meshwright, write_plan, tmp_path, case):
    name, keys, _ = CASES[case]
    write_config(tmp_path / "config", name, keys)
    layout = {"tp": 2} if case.startswith("minimax") else {"ring": 2}
    # Long enough for each rank to attend in several tiles.
    plan = write_plan(model="./config", workload=WORKLOAD | {"seq_len": 180}, layout=layout)
    report = meshwright.json("run", plan, "--verify", "--device", "cpu", "--steps", "1")
    assert report["parity"]["ok"]


@pytest.mark.parametrize(
    "kind", ["gpt_oss", "llama4_text", "gemma2", "gemma3_text", "glm4_moe", "minimax_m2"]
)
def test_the_twin_of_a_full_size_model(meshwright, write_plan, tmp_path, kind):
    # GLM's defaults alone make heads of an odd size.
    keys = {"head_dim": 128} if kind == "glm4_moe" else {}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind, **keys}))
    plan = write_plan(
        model="config.json",
        cluster={"gpu": "h200", "gpus": 2, "gpus_per_node": 2},
        workload={"seq_len": 16384, "global_batch": 1},
        layout={"tp": 2},
    )
    with torch.device("meta"):
        whole = transformers.AutoConfig.for_model(kind, **keys)
        count = transformers.AutoModelForCausalLM.from_config(whole).num_parameters()
    assert meshwright.json("explain", plan)["parameters"] == count

    plan = write_plan(model="config.json", workload={"seq_len": 16384, "global_batch": 1})
    meshwright("check", plan, "--save", "saved")
    config = transformers.AutoConfig.from_pretrained(tmp_path / "saved")
    assert config.model_type == kind
    model_class = getattr(transformers, config.architectures[0])
    assert_library_repeats(tmp_path / "saved", model_class, config)


@pytest.fixture
def explain(meshwright, write_plan):
    def report(model, seq_len=4096, **layout):
        plan = write_plan(
            model=model,
            cluster={"gpu": "h200", "gpus": layout.get("pp", 1) * layout.get("ring", 1)},
            workload={"seq_len": seq_len, "global_batch": 2},
            layout=layout,
        )
        return meshwright.json("explain", plan)

    return report


def flops_of(report):
    return report["mfu"] * report["step_time_s"]


def test_a_window_makes_the_cost_linear_in_the_length(explain):
    model = {"from": "llama3-8b", "layers": 2, "sliding_window": 1024}
    short, long = explain(model, 65536), explain(model, 131072)
    assert flops_of(long) == pytest.approx(2 * flops_of(short), rel=1e-3)
    assert long["step_time_s"] == pytest.approx(2 * short["step_time_s"], rel=0.05)
    assert explain(model | {"global_every": 2}, 131072)["step_time_s"] > 1.5 * long["step_time_s"]


def test_a_window_as_long_as_the_sequence_changes_nothing(explain):
    model = {"from": "llama3-8b", "layers": 2}
    windowed = explain(model | {"sliding_window": 4096})
    assert windowed["step_time_s"] == explain(model)["step_time_s"]


def test_multi_token_prediction_adds_a_layer_and_a_projection_to_the_last_stage(explain):
    model = {"from": "llama3-8b", "layers": 4}
    plain = explain(model, pp=2, stage_layers=[2, 2])
    further = explain(model | {"mtp_layers": 1}, pp=2, stage_layers=[2, 2])
    layer = explain(model | {"layers": 5})["parameters"] - plain["parameters"]
    assert further["parameters"] - plain["parameters"] == layer + 2 * 4096**2 + 3 * 4096
    assert further["memory_bytes"] > plain["memory_bytes"] + 16 * layer


@pytest.mark.parametrize("tied", [False, True])
def test_multi_token_prediction_on_every_rank_equals_one_rank(meshwright, write_plan, tiny, tied):
    tiny["model"] |= {"mtp_layers": 2, "tied_embeddings": tied, "experts": 4, "top_k": 2}
    plan = write_plan(**tiny, layout={"pp": 2, "ring": 2, "tp": 2, "ep": 2})
    assert meshwright.json("check", plan, "--numeric", "on")["parity"]["ok"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"layer_types": [WINDOWED, GLOBAL]}, "lists 2 layers, but the model has 3"),
        ({"layer_types": [WINDOWED, "linear_attention", GLOBAL]}, "linear_attention"),
    ],
)
def test_layer_types_must_fit_the_model(meshwright, write_plan, tmp_path, keys, words):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gemma2"} | SIZES | keys))
    report = meshwright.json("check", write_plan(model="config.json", workload=WORKLOAD), status=2)
    assert words in report["diagnostics"][0]["message"]
