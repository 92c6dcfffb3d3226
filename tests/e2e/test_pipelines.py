"""Whole diffusion pipelines: their parts in a plan, in the cost and in the search."""

import json
import os

import pytest
import yaml

GIB = 2**30
UMT5, WAN_VAE = 5_680_910_336, 126_892_531
VIDEO = {"frames": 33, "height": 480, "width": 832}
SAMPLING = {"kind": "denoise", "guidance": True, "steps": 20, "video": VIDEO, "global_batch": 1}
IMAGE = {"kind": "denoise", "image": {"height": 1024, "width": 1024}, "global_batch": 1}
TINY = {
    "from": "wan-tiny",
    "text_encoder": {"family": "t5", "layers": 2, "hidden": 8, "heads": 2, "ffn": 8, "vocab": 9},
    "vae": {"family": "wan_vae"},
}


@pytest.fixture
def plan(write_plan):
    def plan(model="wan2.1-1.3b", workload=SAMPLING, gpus=1, gpu="h100", **sections):
        cluster = {"gpu": gpu, "gpus": gpus}
        return write_plan(model=model, cluster=cluster, workload=workload, **sections)

    return plan


@pytest.fixture
def explain(meshwright, plan):
    return lambda *args, **keys: meshwright.json("explain", plan(*args, **keys))


def counts(report):
    return {name: part["parameters"] for name, part in report["parts"].items()}


@pytest.mark.parametrize(
    ("preset", "workload", "others"),
    [
        ("wan2.1-14b", SAMPLING, {"text_encoder": UMT5, "vae": WAN_VAE}),
        ("wan2.2-5b", SAMPLING, {"text_encoder": UMT5, "vae": 704_688_668}),
        (
            "wan2.2-a14b",
            SAMPLING,
            {"text_encoder": UMT5, "transformer_2": 14_288_491_584, "vae": WAN_VAE},
        ),
        (
            "wan2.1-i2v-14b",
            SAMPLING,
            {"text_encoder": UMT5, "image_encoder": 632_076_800, "vae": WAN_VAE},
        ),
        (
            "hunyuanvideo",
            SAMPLING,
            {"text_encoder": 7_505_186_816, "text_encoder_2": 123_060_480, "vae": 246_478_803},
        ),
        (
            "flux.1-dev",
            IMAGE,
            {"text_encoder": 123_060_480, "text_encoder_2": 4_762_310_656, "vae": 83_819_683},
        ),
        ("qwen-image", IMAGE, {"text_encoder": 8_292_166_656, "vae": WAN_VAE}),
    ],
)
def test_a_preset_is_the_whole_pipeline(explain, preset, workload, others):
    report = explain(preset, workload)
    found = counts(report)
    assert report["parameters"] == sum(found.values())
    del found["transformer"]
    assert found == others


def test_training_keeps_the_transformer_alone_and_says_so(meshwright, plan, explain):
    training = {"video": VIDEO, "global_batch": 1}
    alone = explain(workload=training)
    assert list(alone["parts"]) == ["transformer"]
    lines = meshwright("explain", plan(workload=training)).stdout.splitlines()
    assert lines[1].startswith("Only the transformer is costed")
    assert "Only the" not in meshwright("explain", plan()).stdout

    encoding = explain({"from": "wan2.1-1.3b", "parts": ["transformer", "vae"]}, training)
    more = encoding["parts"]["vae"]["time_s"]
    assert encoding["step_time_s"] == pytest.approx(alone["step_time_s"] + more)


def test_the_parts_add_to_latency_and_memory_but_not_to_the_step(explain):
    alone = explain({"from": "wan2.1-1.3b", "parts": ["transformer"]})
    whole = explain(layout={"vae_tiling": True})
    assert whole["step_time_s"] == alone["step_time_s"]
    assert whole["latency_s"] == pytest.approx(sum(p["time_s"] for p in whole["parts"].values()))
    assert whole["latency_s"] > alone["latency_s"]
    # This VAE runs in fp32.
    weights = alone["parts"]["transformer"]["weights_bytes"] + 2 * UMT5 + 4 * WAN_VAE
    working = max(part["memory_bytes"] - part["weights_bytes"] for part in whole["parts"].values())
    assert whole["memory_bytes"] == pytest.approx(weights + working)


def test_idle_parts_wait_on_the_host(explain):
    kept = explain("wan2.2-a14b")
    moved = explain("wan2.2-a14b", layout={"offload_idle": True})
    parts = kept["parts"].values()
    assert kept["memory_bytes"] > 64 * GIB
    assert moved["memory_bytes"] == pytest.approx(max(part["memory_bytes"] for part in parts))
    assert moved["host_bytes"] == pytest.approx(sum(part["weights_bytes"] for part in parts))
    assert kept["host_bytes"] == 0
    assert moved["latency_s"] > kept["latency_s"] + 1


def test_the_second_transformer_is_sharded_and_offloaded_as_the_first(explain):
    sharded = explain("wan2.2-a14b", gpus=4, layout={"ulysses": 4, "zero": 3})["parts"]
    assert sharded["transformer_2"]["weights_bytes"] == pytest.approx(2 * 14.29e9 / 4, rel=0.01)
    layout = {"offload": "layerwise"}
    one = explain("wan2.1-14b", layout=layout)
    assert explain("wan2.2-a14b", layout=layout)["host_bytes"] == 2 * one["host_bytes"]


def test_a_sharded_encoder_keeps_its_share(explain):
    report = explain(gpus=4, layout={"ulysses": 4, "shard_encoders": True})
    encoder = report["parts"]["text_encoder"]
    assert encoder["weights_bytes"] == 2 * UMT5 / 4
    assert encoder["memory_bytes"] > encoder["weights_bytes"] + 2 * 256_384 * 4096


def test_tiles_trade_time_for_memory_and_ranks_share_them(explain):
    def vae(**keys):
        return explain(gpus=4, layout={"ulysses": 4} | keys)["parts"]["vae"]

    whole, tiled, shared = vae(), vae(vae_tiling=True), vae(vae_tiling=True, vae_parallel=4)
    assert tiled["memory_bytes"] < whole["memory_bytes"] / 2
    assert tiled["time_s"] > 1.3 * whole["time_s"]
    assert tiled["time_s"] / 4 < shared["time_s"] < tiled["time_s"] / 3


def test_keys_at_the_top_change_both_transformers_and_a_mapping_one_part(explain):
    model = {"from": "wan2.2-a14b", "layers": 2, "text_encoder": {"vocab": 256_383}}
    found = counts(explain(model))
    assert found["transformer"] == found["transformer_2"] < 10**9
    assert found["text_encoder"] == UMT5 - 4096
    found = counts(explain(model | {"transformer_2": {"layers": 3}}))
    assert found["transformer"] < found["transformer_2"]


def test_the_vae_sets_the_size_of_the_latent(explain):
    def tokens(model):
        report = explain(model)
        return round(report["tokens_per_s"] * report["step_time_s"])

    assert tokens({"from": "wan2.1-1.3b", "vae": {"patch": 2}}) == tokens("wan2.1-1.3b") / 4


@pytest.mark.parametrize(
    ("model", "sections", "words"),
    [
        ({"from": "wan2.1-1.3b", "parts": ["vae"]}, {}, "leaves out `transformer`"),
        ({"from": "wan2.1-1.3b", "parts": ["transformer", "vision"]}, {}, "no part `vision`"),
        ({"from": "wan2.1-1.3b", "vae": {"multiples": []}}, {}, "levels"),
        ({"from": "wan2.1-1.3b", "vae": {"layers": 2}}, {}, "unknown key"),
        ({"from": "wan-tiny", "text_encoder": {"family": "t5"}}, {}, "is missing"),
        ({"from": "llama3-8b", "vae": {"family": "wan_vae"}}, {}, "no part `vae`"),
        ("wan2.1-1.3b", {"layout": {"vae_parallel": 2}}, "only 1 rank"),
    ],
)
def test_a_fault_is_named(meshwright, plan, model, sections, words):
    status = 1 if sections else 2
    assert words in meshwright("explain", plan(model, **sections), status=status).stderr


def test_the_search_ranks_by_latency_and_prunes_nothing_that_matters(meshwright, plan):
    path = plan({"from": "wan2.1-1.3b", "layers": 2}, gpus=2, gpu="rtx4090")
    pruned, full = meshwright.json("plan", path), meshwright.json("plan", path, "--exhaustive")
    assert (pruned["plans"], pruned["pareto"]) == (full["plans"], full["pareto"])
    latencies = [each["latency_s"] for each in pruned["plans"]]
    assert latencies == sorted(latencies)
    assert pruned["plans"][0]["layout"]["vae_parallel"] == 2
    assert not pruned["plans"][0]["layout"].get("offload_idle")


def test_the_search_moves_parts_where_nothing_else_fits(meshwright, plan, tmp_path):
    path = plan("flux.1-dev", IMAGE | {"steps": 28}, gpu="rtx5090", layout={"offload": "none"})
    best = meshwright.json("plan", path, "-o", "best.yaml")["plans"][0]
    assert best["layout"]["offload_idle"]
    assert meshwright.json("explain", "best.yaml")["latency_s"] == best["latency_s"]

    fixed = yaml.safe_load(path.read_text())
    fixed["layout"]["offload_idle"] = False
    path.write_text(json.dumps(fixed))
    assert "leave `offload_idle` open" in meshwright("plan", path, status=1).stderr
    assert "set `offload_idle`" in meshwright("check", path, "--numeric", "off", status=1).stderr


def test_check_run_and_the_program_say_what_they_leave_out(meshwright, write_plan):
    workload = {"kind": "denoise", "latent": [1, 4, 4], "text_len": 4, "global_batch": 1}
    path = write_plan(model=TINY, workload=workload)
    assert "text_encoder, vae: neither simulated" in meshwright("check", path).stdout
    assert "without text_encoder, vae" in meshwright("explain", path, "--program").stderr
    assert "text_encoder, vae, of the run" in meshwright("run", path, "--device", "cpu").stdout


def test_the_page_has_the_parts(meshwright, plan, tmp_path):
    meshwright("explain", plan(TINY), "--html", "page.html")
    assert "text_encoder" in (tmp_path / "page.html").read_text().split("Parts")[1].split("Plan")[0]


def write_pipeline(folder, **parts):
    index = {"_class_name": "WanPipeline", "scheduler": ["diffusers", "UniPCMultistepScheduler"]}
    for name, config in parts.items():
        index[name] = ["diffusers", config["_class_name"]]
        (folder / name).mkdir(parents=True)
        (folder / name / "config.json").write_text(json.dumps(config))
    (folder / "model_index.json").write_text(json.dumps(index))


WAN = {"_class_name": "WanTransformer3DModel", "num_layers": 2, "num_attention_heads": 2}
WAN |= {"attention_head_dim": 16, "ffn_dim": 32}


def test_a_saved_plan_has_the_whole_pipeline_without_its_folder(meshwright, plan, tmp_path):
    vae = {"_class_name": "AutoencoderKLWan", "base_dim": 8}
    write_pipeline(tmp_path / "wan", transformer=WAN, transformer_2=WAN, vae=vae)
    before = counts(meshwright.json("explain", plan("wan")))
    assert list(before) == ["transformer", "transformer_2", "vae"]
    meshwright("plan", plan("wan"), "-o", "saved.yaml")
    (tmp_path / "wan").rename(tmp_path / "elsewhere")
    assert counts(meshwright.json("explain", "saved.yaml")) == before


@pytest.mark.parametrize("name", ["vae", "controlnet"])
def test_an_unknown_part_is_refused_unless_it_is_left_out(meshwright, plan, tmp_path, name):
    write_pipeline(tmp_path / "wan", transformer=WAN, **{name: {"_class_name": "Novel"}})
    said = meshwright("explain", plan("wan"), status=2).stderr
    assert "`Novel`" in said
    assert "explain PLAN -- SCRIPT" in said
    meshwright("explain", plan({"from": "wan", "parts": ["transformer"]}))
    meshwright("explain", plan("wan", {"video": VIDEO, "global_batch": 1}))


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("HF_HUB_CACHE", "."),
        ("HF_HOME", "hub"),
        ("XDG_CACHE_HOME", "huggingface/hub"),
        ("HOME", ".cache/huggingface/hub"),
    ],
)
def test_a_name_on_the_hub_is_found_in_the_cache(
    meshwright, plan, tmp_path, llama_config, variable, below
):
    repository = tmp_path / "cache" / below / "models--acme--Small-1.5"
    for commit, layers in {"abc": 3, "def": 5}.items():
        (repository / "snapshots" / commit).mkdir(parents=True)
        (repository / commit).write_text(json.dumps(llama_config | {"num_hidden_layers": layers}))
        (repository / "snapshots" / commit / "config.json").symlink_to(f"../../{commit}")
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("def")
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGG", "XDG_"))}
    variables[variable] = str(tmp_path / "cache")

    def explain(model, status=0):
        path = plan(model, {"seq_len": 64, "global_batch": 1})
        return meshwright("explain", path, env=variables, status=status)

    by_name = explain("acme/Small-1.5").stdout
    assert by_name.startswith("Small-1.5 (")
    assert by_name == explain({"from": "acme/Small-1.5", "layers": 5}).stdout
    assert "hf download acme/Large" in explain("acme/Large", status=2).stderr


def test_a_vendors_type_is_read_by_its_architecture(meshwright, plan, tmp_path, llama_config):
    def explain(config, status=0):
        (tmp_path / "config.json").write_text(json.dumps(config))
        path = plan("config.json", {"seq_len": 64, "global_batch": 1})
        return meshwright.json("explain", path, status=status)

    own = llama_config | {"model_type": "acme", "limit": [0, float("inf")]}
    read = explain(own | {"architectures": ["LlamaForCausalLM"]})
    assert read["parameters"] == explain(llama_config)["parameters"]
    (fault,) = explain(own | {"architectures": ["AcmeForCausalLM"]}, status=2)["diagnostics"]
    assert "`acme` (`AcmeForCausalLM`)" in fault["message"]


@pytest.mark.parametrize("name", ["wan2.2-two-consumer-gpus", "flux"])
def test_the_examples_fit(meshwright, examples, name):
    assert meshwright.json("explain", examples / f"{name}.yaml")["fits"]
