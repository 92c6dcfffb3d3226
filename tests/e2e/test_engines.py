"""xDiT, FastVideo, vLLM-Omni and vLLM: their rules, their defaults, and what is refused."""

import json

import pytest
import yaml

WAN_14B = "Wan-AI/Wan2.1-T2V-14B-Diffusers"
WAN_SMALL = "Wan-AI/Wan2.1-T2V-1.3B-Diffusers"
VIDEO = {"frames": 81, "height": 480, "width": 832}
SAMPLE = {"kind": "denoise", "guidance": True, "video": VIDEO, "global_batch": 1}
WAN = {"model": "wan2.1-14b", "workload": SAMPLE}
TUNING = {"model": "wan2.1-1.3b", "workload": {"video": VIDEO, "global_batch": 4}}
MAGI2 = {
    "model": "magi2",
    "workload": {"kind": "denoise", "latent": [32, 16, 28], "global_batch": 2},
}
LLAMA = {"model": "llama3-8b", "workload": {"seq_len": 1001, "global_batch": 3}}
MIXTRAL = {**LLAMA, "model": "mixtral-8x7b"}
GPT = {"family": "gpt", "layers": 2, "hidden": 240, "heads": 15, "ffn": 960, "vocab": 150}


def errors(report) -> list[str]:
    found = [each for each in report["diagnostics"] if each["severity"] == "error"]
    return [f"{each['rule']}: {each['message']}" for each in found]


def read(meshwright, text, name="job.sh") -> dict:
    (meshwright.folder / name).write_text(text)
    return yaml.safe_load(meshwright("import", name).stdout)


def exported(meshwright, write_plan, framework, **sections) -> str:
    return meshwright(
        "export", write_plan(framework=framework, **sections), "--to", framework
    ).stdout


@pytest.mark.parametrize(
    ("framework", "job", "refused", "word", "accepted"),
    [
        ("xdit", WAN, {"tp": 2}, "tp == 1", {"ulysses": 2}),
        ("xdit", WAN, {"pp": 2}, "pp == 1", {"ring": 2}),
        ("xdit", WAN, {"cfg": 2}, "cfg == 1", {"ulysses": 2, "hsdp": {"shard": 2}}),
        ("vllm-omni", MAGI2, {"ulysses": 2}, "world_size", {"ulysses": 4}),
        ("vllm-omni", MAGI2, {}, "offload", {"offload": "layerwise"}),
        ("vllm", {"model": GPT}, {"tp": 5}, "vocab", {"tp": 3}),
        ("vllm", LLAMA, {"ring": 2}, "latent_attention", {"dp": 2, "tp": 2}),
        ("vllm", MIXTRAL, {"dp": 3, "tp": 2}, "expert_ffn", {"dp": 3, "tp": 2, "ep": 6}),
    ],
)
def test_check_refuses_what_does_not_start(
    meshwright, write_plan, framework, job, refused, word, accepted
):
    def check(layout, status):
        plan = write_plan(framework=framework, **job, layout=layout)
        return errors(meshwright.json("check", plan, "--numeric", "off", status=status))

    [error] = check(refused, 1)
    assert word in error
    assert check(accepted, 0) == []


@pytest.mark.parametrize(
    ("target", "job"),
    [("xdit", LLAMA), ("vllm-omni", LLAMA), ("fastvideo", LLAMA), ("vllm", WAN), ("xdit", MAGI2)],
)
def test_a_model_goes_only_to_an_engine_that_has_it(meshwright, write_plan, target, job):
    report = meshwright.json("export", write_plan(**job), "--to", target, status=1)
    assert ("diffusion" if target == "vllm" else "family") in errors(report)[0]


def test_serving_is_not_costed_as_training(meshwright, write_plan):
    plan = write_plan(framework="vllm", **LLAMA, cluster={"gpu": "l4", "gpus": 2}, layout={"tp": 2})
    for command in ["explain", "plan"]:
        [error] = errors(meshwright.json(command, plan, status=2))
        assert error.startswith("input.unsupported: serving")
    report = meshwright.json("check", plan)
    assert "serving" in report["why_skipped"]["memory"]
    assert meshwright.json("ranks", plan)["groups"]["tp"] == [[0, 1]]
    assert meshwright.json("export", plan, "--to", "vllm")["diagnostics"] == []


@pytest.mark.parametrize("second", [["diffusers", "WanTransformer3DModel"], [None, None]])
def test_a_listed_part_that_has_no_config_is_warned_of(meshwright, write_plan, tmp_path, second):
    (tmp_path / "pipe/transformer").mkdir(parents=True)
    config = {"_class_name": "WanTransformer3DModel", "num_layers": 2}
    (tmp_path / "pipe/transformer/config.json").write_text(json.dumps(config))
    (tmp_path / "pipe/model_index.json").write_text(json.dumps({"transformer_2": second}))
    report = meshwright.json("ranks", write_plan(model="pipe", workload={"kind": "denoise"}))
    said = [each["message"] for each in report["diagnostics"]]
    assert any("transformer_2" in each for each in said) == bool(second[0])


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("xdit --model FLUX.1-dev --use_fp8_t5_encoder", "t5_encoder"),
        ("xdit --model Wan2.1-T2V --use_fbcache", "use_fbcache"),
        ("xdit --model Wan2.1-T2V --attention_backend sage", "sage"),
        (f"vllm serve {WAN_14B} --omni --cache-backend cache_dit", "cache-backend"),
        ("vllm serve Qwen/Qwen3-8B -tp 2 -dcp 2", "-dcp"),
        ("torchrun x.py --sp_size 2 --num_latent_t 4 --real_score_model_path m", "real_score"),
    ],
)
def test_another_job_is_refused_by_name(meshwright, command, word):
    [error] = errors(meshwright.json("import", "--command", command, status=2))
    assert error.startswith("input.unsupported")
    assert word in error


@pytest.mark.parametrize("name", ["Wan2.1-VACE-14B", "Wan2.1-VSA-T2V-14B"])
def test_another_variant_of_wan_is_not_taken_for_the_preset(meshwright, name):
    command = f"vllm serve Wan-AI/{name}-Diffusers --omni"
    assert "model" in meshwright.json("import", "--command", command)["missing"]


def test_xdit_guides_unless_told_not_to(meshwright, write_plan):
    workload = read(meshwright, "xdit --model Wan2.1-T2V --ulysses_degree 2")["workload"]
    assert (workload["guidance"], workload["steps"], workload["video"]["height"]) == (True, 40, 720)
    job = {**WAN, "workload": SAMPLE | {"guidance": False}}
    assert (
        read(meshwright, exported(meshwright, write_plan, "xdit", **job))["workload"]["guidance"]
        is False
    )


@pytest.mark.parametrize(
    ("layout", "flags"),
    [
        ({}, ["--enable-layerwise-offload"]),
        ({"ulysses": 8}, ["--enable-distributed-layerwise-offload", "--dlo-no-use-allgather"]),
    ],
)
def test_magi2_takes_the_plain_offload_on_one_gpu_only(meshwright, write_plan, layout, flags):
    text = exported(
        meshwright, write_plan, "vllm-omni", **MAGI2, layout=layout | {"offload": "layerwise"}
    )
    assert [word for word in text.split() if word.startswith(("--enable", "--dlo"))] == flags


def test_check_refuses_magi2s_plain_offload_on_more(meshwright):
    script = meshwright.folder / "serve.sh"
    script.write_text("vllm serve sand-ai/MAGI-2-preview --omni --usp 4 --enable-layerwise-offload")
    [error] = errors(meshwright.json("check", script, "--numeric", "off", status=1))
    assert "one GPU only" in error


def sampling(**engine) -> str:
    return yaml.dump({"generator": {"model_path": WAN_SMALL, "engine": {"num_gpus": 2, **engine}}})


def test_fastvideo_offloads_unless_told_not_to(meshwright):
    for engine in [{}, {"use_fsdp_inference": True}]:
        layout = read(meshwright, sampling(**engine), "job.yaml")["layout"]
        assert (layout["offload"], layout["ulysses"], "hsdp" in layout) == ("layerwise", 2, False)

    sharded = sampling(use_fsdp_inference=True, offload={"dit_layerwise": False})
    (meshwright.folder / "job.yaml").write_text(sharded)
    [error] = errors(meshwright.json("import", "job.yaml", status=2))
    assert "generator.engine.offload.dit" in error


def test_fastvideos_export_turns_both_offloads_off(meshwright, write_plan):
    layout = {"ulysses": 2, "hsdp": {"shard": 2}}
    text = exported(meshwright, write_plan, "fastvideo", **WAN, layout=layout)
    assert "offload.dit_layerwise false" in text
    assert "offload.dit false" in text


@pytest.mark.parametrize(
    ("lora", "expected"),
    [
        ({"enable": True, "rank": 4}, {"rank": 4, "targets": ["to_q", "to_k", "to_v", "to_out.0"]}),
        ({"enable": True, "rank": 4, "target_modules": ["to_k"]}, {"rank": 4, "targets": ["to_k"]}),
        ({"rank": 4}, None),
    ],
)
def test_fastvideo_reads_lora_and_its_default_mesh(meshwright, lora, expected):
    config = {
        "models": {"student": {"init_from": WAN_SMALL, "lora": lora}},
        "training": {"distributed": {"num_gpus": 4}},
    }
    plan = read(meshwright, yaml.dump(config), "job.yaml")
    assert plan["workload"].get("lora") == expected
    assert (plan["layout"]["ulysses"], plan["layout"]["hsdp"]) == (4, {"replicate": 1})


def test_fastvideos_export_adapts_what_the_plan_does(meshwright, write_plan):
    job = {**TUNING, "workload": TUNING["workload"] | {"lora": {"rank": 8}}}
    text = exported(meshwright, write_plan, "fastvideo", **job, layout={"dp": 2})
    assert "--dit-precision fp32" in text
    lora = read(meshwright, text)["workload"]["lora"]
    assert lora["rank"] == 8
    assert {"to_q", "to_out.0", "ffn.net.0.proj", "ffn.net.2"} <= set(lora["targets"])
