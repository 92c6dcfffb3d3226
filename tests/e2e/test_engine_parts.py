"""Import and export of today's checkpoints, and of what engines do with a pipeline's parts."""

import json
import os

import pytest
import yaml

VIDEO = {"video": {"frames": 81, "height": 480, "width": 832}}
IMAGE = {"image": {"height": 1024, "width": 768}}
FP8 = {"weight_dtype": "fp8", "matmul_dtype": "fp8"}
SHARDED = {"ulysses": 2, "hsdp": {"shard": 2}}
PART_KEYS = {
    "offload_idle": False,
    "shard_encoders": False,
    "vae_tiling": False,
    "vae_parallel": 1,
    "reshard": True,
}
SMALL = {"family": "llama", "layers": 4, "hidden": 256, "heads": 4, "ffn": 512, "vocab": 1024}
TRAINING = {"seq_len": 256, "global_batch": 4}


@pytest.fixture(autouse=True)
def empty_hub_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


def read(meshwright, text, *options) -> dict:
    (meshwright.folder / "job.sh").write_text(text)
    return yaml.safe_load(meshwright("import", "job.sh", *options).stdout)


def errors(report) -> str:
    return "\n".join(
        each["message"] for each in report["diagnostics"] if each["severity"] == "error"
    )


def part_keys(layout) -> dict:
    return {key: layout.get(key, usual) for key, usual in PART_KEYS.items()}


@pytest.mark.parametrize(
    ("checkpoint", "model"),
    [
        ("black-forest-labs/FLUX.1-dev", "flux.1-dev"),
        ("Qwen/Qwen-Image-2512", "qwen-image"),
        ("hunyuanvideo-community/HunyuanVideo", "hunyuanvideo"),
        ("Wan-AI/Wan2.2-T2V-A14B-Diffusers", "wan2.2-a14b"),
        ("Wan-AI/Wan2.2-TI2V-5B-Diffusers", "wan2.2-5b"),
        ("Wan-AI/Wan2.1-I2V-14B-480P-Diffusers", "wan2.1-i2v-14b"),
        (
            "Wan-AI/Wan2.2-I2V-A14B-Diffusers",
            {
                "from": "wan2.2-a14b",
                "condition_channels": 20,
                "transformer_2": {"condition_channels": 20},
            },
        ),
        ("Qwen/Qwen-Image-Edit", None),
        ("hunyuanvideo-community/HunyuanVideo-1.5-Diffusers-720p_t2v", None),
    ],
)
def test_a_pipelines_name_gives_its_preset(meshwright, checkpoint, model):
    assert read(meshwright, f"xdit --model {checkpoint}").get("model") == model


@pytest.mark.parametrize(
    ("checkpoint", "model"),
    [
        ("openai/gpt-oss-120b", "gpt-oss-120b"),
        ("moonshotai/Kimi-K2-Instruct-0905", "kimi-k2"),
        ("Qwen/Qwen3-32B-AWQ", {"from": "qwen3-32b", "quantization": "int4"}),
        ("nvidia/DeepSeek-R1-FP4", {"from": "deepseek-v3", "quantization": "nvfp4"}),
        ("deepseek-ai/DeepSeek-R1-Distill-Qwen-32B", None),
    ],
)
def test_a_language_models_name_gives_its_preset_and_format(meshwright, checkpoint, model):
    assert read(meshwright, f"vllm serve {checkpoint}").get("model") == model


def test_a_config_in_the_hub_cache_comes_before_a_preset(meshwright, llama_config):
    repository = meshwright.folder / os.environ["HF_HUB_CACHE"] / "models--Qwen--Qwen3-8B"
    (repository / "snapshots/abc").mkdir(parents=True)
    (repository / "snapshots/abc/config.json").write_text(json.dumps(llama_config))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    assert read(meshwright, "vllm serve Qwen/Qwen3-8B")["model"] == "Qwen/Qwen3-8B"


@pytest.mark.parametrize(
    ("engine", "model", "workload", "layout", "runtime", "words"),
    [
        (
            "xdit",
            "wan2.2-a14b",
            VIDEO | {"guidance": True},
            SHARDED
            | {"shard_encoders": True, "reshard": False, "vae_parallel": 2, "vae_tiling": True},
            FP8,
            [
                "--no_reshard_after_forward",
                "--use_parallel_vae",
                "--enable_tiling",
                "--use_fp8_gemms",
            ],
        ),
        (
            "xdit",
            "wan2.1-i2v-14b",
            VIDEO | {"guidance": True},
            {"cfg": 2},
            {},
            ["--use_cfg_parallel"],
        ),
        (
            "xdit",
            "wan2.2-5b",
            VIDEO,
            {"offload_idle": True},
            {},
            ["--task t2v", "--enable_model_cpu_offload"],
        ),
        (
            "xdit",
            "flux.1-dev",
            IMAGE | {"text_len": 256},
            {"ring": 2},
            {},
            ["--width 768", "--max_sequence_length 256"],
        ),
        (
            "xdit",
            "qwen-image",
            IMAGE | {"guidance": True},
            {"ulysses": 2},
            {},
            ["--guidance_scale 4"],
        ),
        (
            "xdit",
            "hunyuanvideo",
            VIDEO,
            {"ulysses": 2, "vae_tiling": True},
            {},
            ["--enable_tiling"],
        ),
        (
            "vllm-omni",
            "qwen-image",
            IMAGE | {"guidance": True},
            {"ulysses": 2, "vae_parallel": 2, "vae_tiling": True, "offload_idle": True},
            FP8,
            ["--vae-patch-parallel-size 2", "--enable-cpu-offload", "--quantization fp8"],
        ),
        ("vllm-omni", "flux.1-dev", IMAGE, {"tp": 2}, {}, ["--tensor-parallel-size 2"]),
        (
            "fastvideo",
            "wan2.2-5b",
            VIDEO,
            {"offload_idle": True},
            FP8,
            ["offload.vae true", "transformer_quant FP8"],
        ),
        (
            "fastvideo",
            "hunyuanvideo",
            VIDEO,
            {"ulysses": 2, "vae_tiling": True, "vae_parallel": 2},
            {},
            ["offload.text_encoder false"],
        ),
    ],
)
def test_an_export_reads_back_with_its_parts_and_formats(
    meshwright, write_plan, engine, model, workload, layout, runtime, words
):
    workload = workload | {"kind": "denoise", "global_batch": 1}
    plan = write_plan(
        framework=engine, model=model, workload=workload, layout=layout, runtime=runtime
    )
    report = meshwright.json("export", plan, "--to", engine)
    assert report["diagnostics"] == []
    assert [word for word in words if word not in report["text"]] == []
    back = read(meshwright, report["text"], "--set", f"model={model}")
    assert part_keys(back["layout"]) == part_keys(layout)
    assert runtime.items() <= back.get("runtime", {}).items()


@pytest.mark.parametrize(
    ("engine", "model", "layout", "word"),
    [
        ("xdit", "flux.1-dev", {"tp": 2}, "tp == 1"),
        ("xdit", "hunyuanvideo", SHARDED, "hsdp"),
        ("xdit", "qwen-image", {"ulysses": 2, "vae_parallel": 2}, "vae_parallel"),
        ("xdit", "wan2.1-14b", {"ulysses": 4, "vae_parallel": 2}, "vae_parallel"),
        ("xdit", "wan2.1-14b", SHARDED | {"shard_encoders": False}, "shard_encoders"),
        ("vllm-omni", "flux.1-dev", {"ulysses": 2}, "sp == 1"),
        ("vllm-omni", "hunyuanvideo", {}, "family"),
        ("vllm-omni", "wan2.1-14b", SHARDED | {"shard_encoders": True}, "shard_encoders"),
        ("fastvideo", "wan2.1-14b", {"vae_tiling": True}, "vae_tiling"),
        ("fastvideo", "hunyuanvideo", {"vae_tiling": False}, "vae_tiling"),
    ],
)
def test_what_an_engine_lacks_is_refused_by_name(
    meshwright, write_plan, engine, model, layout, word
):
    workload = {"kind": "denoise", "latent": [1, 64, 64], "global_batch": 1}
    plan = write_plan(framework=engine, model=model, workload=workload, layout=layout)
    assert word in errors(meshwright.json("export", plan, "--to", engine, status=1))


def test_xdits_runner_gives_each_model_its_own_request(meshwright):
    flux = read(meshwright, "xdit --model FLUX.1-dev --guidance_scale 3.5 --width 512")["workload"]
    assert (flux["guidance"], flux["image"], flux["steps"]) == (
        False,
        {"height": 1024, "width": 512},
        50,
    )
    assert not read(meshwright, "xdit --model Qwen-Image")["workload"]["guidance"]
    assert read(meshwright, "xdit --model Qwen-Image --guidance_scale 4")["workload"]["guidance"]


def test_into_changes_the_flags_of_the_parts(meshwright, write_plan):
    script = meshwright.folder / "job.sh"
    script.write_text(
        "torchrun --nproc_per_node 2 -m xfuser.runner --model Wan2.1-T2V "
        "--ulysses_degree 2 --enable_model_cpu_offload\n"
    )
    plan = write_plan(
        layout={"ulysses": 2, "vae_parallel": 2, "vae_tiling": True, "offload_idle": False}
    )
    words = set(meshwright("export", plan, "--into", script).stdout.split())
    assert words ^ set(script.read_text().split()) == {
        "--enable_model_cpu_offload",
        "--enable_tiling",
        "--use_parallel_vae",
    }


def test_megatron_has_windows_partial_rotary_and_further_tokens(meshwright, write_plan):
    keys = {"sliding_window": 128, "global_layers": [1, 3], "rotary_fraction": 0.5, "mtp_layers": 1}
    plan = write_plan(
        model=SMALL | keys, workload=TRAINING, layout={"pp": 2, "stage_layers": [3, 1]}
    )
    text = meshwright("export", plan, "--to", "megatron").stdout
    assert "--window-size 127,0" in text
    assert "Et*3|t*1mL" in text
    assert keys.items() <= read(meshwright, text)["model"].items()
    by_period = read(meshwright, text.replace('"$@"', "--window-attn-skip-freq 4"))
    assert by_period["model"]["global_layers"] == [3]


def test_megatron_has_yarn_with_latent_attention(meshwright, write_plan):
    latent = {"q_rank": 32, "kv_rank": 32, "rope_dim": 16, "value_dim": 32}
    yarn = {
        "rope_type": "yarn",
        "factor": 40,
        "original_max_position_embeddings": 2048,
        "mscale": 1,
        "mscale_all_dim": 1,
    }
    plan = write_plan(
        model=SMALL | {"latent_attention": latent, "rope_scaling": yarn}, workload=TRAINING
    )
    text = meshwright("export", plan, "--to", "megatron").stdout
    assert read(meshwright, text)["model"]["rope_scaling"] == yarn


@pytest.mark.parametrize("target", ["megatron", "megatron-deepspeed", "nanotron"])
@pytest.mark.parametrize("model", ["gpt-oss-20b", SMALL | {"family": "gemma"}])
def test_another_family_is_never_written_as_llama(meshwright, write_plan, target, model):
    report = meshwright.json(
        "export", write_plan(model=model, workload=TRAINING), "--to", target, status=1
    )
    assert "family" in errors(report)


@pytest.mark.parametrize("model", [SMALL | {"family": "gemma"}, "nemotron-3-nano-30b-a3b"])
def test_torchtitan_is_given_no_family_that_it_lacks(meshwright, write_plan, model):
    plan = write_plan(model=model, workload=TRAINING, layout={"dp": 2})
    assert "family" in errors(meshwright.json("export", plan, "--to", "torchtitan", status=1))
