"""Models with recurrent layers: Qwen3-Next, Qwen3.5 and Nemotron-H."""

import json

import pytest
import torch
import transformers
from test_checkpoint import assert_transformers_repeats

SMALL = {
    "vocab_size": 67,
    "hidden_size": 24,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "pad_token_id": None,
}
DELTA_NET = SMALL | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 4,
    "linear_num_value_heads": 8,
    "linear_key_head_dim": 7,
    "linear_value_head_dim": 5,
    "linear_conv_kernel_dim": 3,
    "rms_norm_eps": 0.02,
}
EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 16,
    "shared_expert_intermediate_size": 12,
}
MAMBA = SMALL | {
    "hybrid_override_pattern": "M-*M",
    "intermediate_size": 28,
    "mamba_num_heads": 8,
    "mamba_head_dim": 3,
    "n_groups": 2,
    "ssm_state_size": 5,
    "chunk_size": 20,
}
LATENT_EXPERTS = {
    "hybrid_override_pattern": "ME*-M",
    "n_routed_experts": 8,
    "n_group": 2,
    "moe_intermediate_size": 16,
    "moe_shared_expert_intermediate_size": 12,
    "moe_latent_size": 20,
    "routed_scaling_factor": 1.5,
    "mlp_bias": True,
    "use_bias": True,
    "use_conv_bias": False,
    "time_step_min": 0.5,
}
# Longer than a chunk of the delta rule, and no multiple of one.
WORKLOAD = {"seq_len": 72, "global_batch": 2}

CASES = {
    "qwen3-next": (
        "Qwen3Next",
        DELTA_NET | EXPERTS | {"intermediate_size": 28, "mlp_only_layers": [0]},
        {"tp": 2, "ulysses": 2, "ep": 2},
    ),
    "qwen3.5": (
        "Qwen3_5",
        DELTA_NET | {"intermediate_size": 28, "attention_bias": True, "tie_word_embeddings": True},
        {"ring": 2, "ulysses": 2, "recompute": "full"},
    ),
    "qwen3.5-moe": ("Qwen3_5Moe", DELTA_NET | EXPERTS, {"pp": 2, "dp_shard": 2, "ep": 2}),
    "nemotron-h with copied groups": ("NemotronH", MAMBA, {"tp": 2, "ring": 2}),
    "latent experts": ("NemotronH", MAMBA | LATENT_EXPERTS, {"pp": 2, "tp": 2, "ep": 2}),
}


def write_config(folder, name, keys):
    architecture = f"{name}ForCausalLM"
    config = getattr(transformers, architecture).config_class(architectures=[architecture], **keys)
    config.save_pretrained(folder)
    return config


def count_of(name, config):
    with torch.device("meta"):
        return getattr(transformers, f"{name}ForCausalLM")(config).num_parameters()


def on_one_gpu(write_plan, model, **workload):
    workload = {"seq_len": 1024, "global_batch": 1} | workload
    return write_plan(model=model, cluster={"gpu": "h200", "gpus": 1}, workload=workload)


@pytest.mark.parametrize(("name", "keys", "layout"), CASES.values(), ids=CASES)
def test_gradients_are_the_librarys(meshwright, write_plan, tmp_path, name, keys, layout):
    config = write_config(tmp_path / "model", name, keys)
    plan = write_plan(model="model", workload=WORKLOAD, layout=layout)
    report = meshwright.json("check", plan, "--save", "saved")
    assert not [found for found in report["diagnostics"] if found["rule"] == "shape.not_modelled"]
    saved = assert_transformers_repeats(tmp_path / "saved", f"{name}ForCausalLM")
    for key in keys.keys() - {"pad_token_id"}:
        assert getattr(saved, key) == getattr(config, key), key


def test_mambas_state_passes_between_chunks(meshwright, write_plan, tmp_path):
    """The library's own chunks are wrong where a state outlasts one, so it is given just one."""
    write_config(tmp_path / "model", "NemotronH", MAMBA | {"chunk_size": 70})
    meshwright("check", write_plan(model="model", workload=WORKLOAD), "--save", "saved")
    path = tmp_path / "saved/config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"chunk_size": 72}))
    assert_transformers_repeats(tmp_path / "saved", "NemotronHForCausalLM")


@pytest.mark.parametrize(
    ("preset", "name", "kinds"),
    [
        ("qwen3-next-80b-a3b", "Qwen3Next", {"linear_attention", "full_attention"}),
        ("nemotron-3-nano-30b-a3b", "NemotronH", {"mamba", "attention", "moe"}),
    ],
)
def test_a_twin_keeps_every_kind_of_layer(meshwright, write_plan, tmp_path, preset, name, kinds):
    layout = {"tp": 2, "ulysses": 2, "ep": 4}
    plan = write_plan(model=preset, workload={"seq_len": 4096, "global_batch": 2}, layout=layout)
    meshwright("check", plan, "--save", "saved")
    config = assert_transformers_repeats(tmp_path / "saved", f"{name}ForCausalLM")
    assert set(config.layer_types) == kinds


@pytest.mark.parametrize("name", ["Qwen3Next", "Qwen3_5", "Qwen3_5Moe", "NemotronH"])
def test_a_config_with_no_sizes_has_the_librarys_count(meshwright, write_plan, tmp_path, name):
    config = getattr(transformers, f"{name}ForCausalLM").config_class()
    (tmp_path / "config.json").write_text(json.dumps({"model_type": config.model_type}))
    report = meshwright.json("explain", on_one_gpu(write_plan, "config.json"))
    assert report["parameters"] == count_of(name, config)


@pytest.mark.parametrize(("most", "warns"), [(float("inf"), False), (1e308, False), (0.1, True)])
def test_a_limit_on_time_steps_is_warned_of(meshwright, write_plan, tmp_path, most, warns):
    config = {"model_type": "nemotron_h", "time_step_limit": [0.0, most]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    report = meshwright.json("explain", on_one_gpu(write_plan, "config.json"))
    assert any("time_step_limit" in each["message"] for each in report["diagnostics"]) == warns


@pytest.mark.parametrize(
    ("preset", "parameters"),
    [("qwen3-next-80b-a3b", 79_674_391_296), ("nemotron-3-nano-30b-a3b", 31_577_937_344)],
)
def test_presets_have_the_released_sizes(meshwright, write_plan, preset, parameters):
    assert meshwright.json("explain", on_one_gpu(write_plan, preset))["parameters"] == parameters


@pytest.mark.parametrize("case", ["qwen3-next", "latent experts"])
def test_real_processes_equal_the_oracle(meshwright, write_plan, tmp_path, case):
    write_config(tmp_path / "model", *CASES[case][:2])
    plan = write_plan(model="model", workload=WORKLOAD, layout={"ring": 2, "ep": 2})
    report = meshwright.json("run", plan, "--verify", "--device", "cpu", "--steps", "1")
    assert report["parity"]["ok"]


@pytest.mark.parametrize(
    ("model", "layout", "rule", "words"),
    [
        ({"from": "nemotron-3-nano-30b-a3b"}, {"tp": 16}, "shape.heads", "8 Mamba groups"),
        (
            {"from": "nemotron-3-nano-30b-a3b"},
            {"tp": 4, "ring": 32},
            "shape.recurrent_heads",
            "16 heads in 2 Mamba groups",
        ),
        (
            {"from": "qwen3-next-80b-a3b", "linear_key_heads": 2},
            {"ulysses": 4, "sp_mode": "uaa"},
            "shape.recurrent_heads",
            "2 key heads of a gated delta net",
        ),
    ],
)
def test_a_split_is_refused_with_its_reason(meshwright, write_plan, model, layout, rule, words):
    plan = write_plan(model=model, workload={"seq_len": 4096, "global_batch": 1}, layout=layout)
    (fault,) = meshwright.json("check", plan, status=1)["diagnostics"]
    assert fault["rule"] == rule
    assert words in fault["message"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"pattern": "MxM"}, "at place 2"),
        ({"pattern": "ME", "experts": 0}, "no experts"),
        ({"mamba_groups": 3}, "3 Mamba groups"),
        ({"rope_theta": 100}, "has no `rope_theta`"),
    ],
)
def test_sizes_that_cannot_be(meshwright, write_plan, keys, words):
    plan = on_one_gpu(write_plan, {"from": "nemotron-3-nano-30b-a3b"} | keys)
    (fault,) = meshwright.json("explain", plan, status=2)["diagnostics"]
    assert words in fault["message"]


def test_a_scan_costs_the_same_for_each_token(meshwright, write_plan):
    def seconds(seq_len, samples):
        model = {"from": "qwen3-next-80b-a3b", "layers": 3}
        workload = {"seq_len": seq_len, "global_batch": samples}
        cluster = {"gpu": "h200", "gpus": 1}
        layout = {"micro_batch_size": samples}
        plan = write_plan(model=model, cluster=cluster, workload=workload, layout=layout)
        return meshwright.json("explain", plan)["step_time_s"]

    assert seconds(32768, 1) == pytest.approx(seconds(4096, 8))


def test_the_search_prunes_nothing_better_and_offers_no_refused_split(meshwright, write_plan):
    model = {"from": "nemotron-3-nano-30b-a3b", "pattern": "MEM*E", "layers": 5}
    plan = write_plan(
        model=model | {"mamba_heads": 2, "mamba_groups": 1},
        cluster={"gpu": "h200", "gpus": 4},
        workload={"seq_len": 4096, "global_batch": 4},
        layout={"zero": 1, "offload": "none", "offload_optimizer": False, "recompute": "none"},
    )
    pruned = meshwright.json("plan", plan, "--top", "5")
    every = meshwright.json("plan", plan, "--top", "10000", "--exhaustive")
    assert pruned["plans"] == every["plans"][:5]
    splits = {(each["layout"]["tp"], each["layout"]["sp"]) for each in every["plans"]}
    assert splits == {(1, 1), (1, 2)}


def test_the_search_gives_a_stage_more_of_the_cheaper_layers(meshwright, write_plan):
    model = {"from": "nemotron-3-nano-30b-a3b", "pattern": "------MM", "layers": 8}
    plan = write_plan(
        model=model | {"ffn": 1024, "vocab": 256},
        cluster={"gpu": "h200", "gpus": 2},
        workload={"seq_len": 8192, "global_batch": 32},
        layout={"pp": 2, "virtual_stages": 1, "micro_batch_size": 1, "recompute": "none"},
    )
    assert meshwright.json("plan", plan)["plans"][0]["layout"]["stage_layers"] == [7, 1]


@pytest.mark.parametrize("case", ["qwen3-next", "latent experts"])
def test_decoding_from_the_state_equals_one_pass(meshwright, write_plan, tmp_path, case):
    write_config(tmp_path / "model", *CASES[case][:2])
    workload = {"kind": "generate", "seq_len": 23, "output_len": 4, "global_batch": 4}
    plan = write_plan(model="model", workload=workload, layout={"pp": 2, "tp": 2})
    assert meshwright.json("check", plan)["parity"]["ok"]


@pytest.mark.parametrize("seq_len", [100, 100_000])
def test_the_cache_of_a_scan_is_its_state(meshwright, write_plan, seq_len):
    model = {"from": "nemotron-3-nano-30b-a3b", "pattern": "M", "layers": 2}
    plan = on_one_gpu(write_plan, model, kind="generate", seq_len=seq_len, output_len=8)
    states = 64 * 64 * 128 * 4
    last_inputs = 3 * (64 * 64 + 2 * 8 * 128) * 2
    assert meshwright.json("explain", plan)["kv_cache_bytes"] == 2 * (states + last_inputs)
