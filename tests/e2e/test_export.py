"""`export`, and `import` of what it writes. tests/frameworks holds both against the frameworks."""

import json
import os
import subprocess

import pytest
import yaml

CLUSTER = {"gpu": "h100", "nodes": 4}
NODE = {"gpu": "h100"}
LLAMA = {"model": "llama3-8b", "workload": {"seq_len": 4096, "global_batch": 64}}
MIXTRAL = {**LLAMA, "model": "mixtral-8x7b"}
QWEN = {**LLAMA, "model": "qwen3-30b-a3b"}
VIDEO = {"frames": 81, "height": 480, "width": 832}
WAN = {"model": "wan2.1-14b", "workload": {"video": VIDEO, "global_batch": 8}}
SAMPLE = {"kind": "denoise", "video": VIDEO, "global_batch": 2, "steps": 30, "guidance": True}
DENOISE = {**WAN, "workload": SAMPLE}
REQUESTS = {"kind": "generate", "seq_len": 3072, "output_len": 1024, "global_batch": 64}
SERVED = {**MIXTRAL, "workload": REQUESTS}
UNEVEN = {"pp": 4, "stage_layers": [7, 9, 9, 7]}
ALL_SHARDED = {"hsdp": {"shard": 8}, "shard_encoders": True}

ROUND_TRIPS = [
    ("megatron", LLAMA, {"pp": 2, "dp": 2, "ring": 2, "ulysses": 2, "tp": 2, "zero": 1}),
    ("megatron", LLAMA, {**UNEVEN, "dp": 4, "tp": 2, "order": ["dp", "pp", "tp"]}),
    ("megatron", LLAMA, {"pp": 2, "virtual_stages": 4, "dp": 16, "recompute": "full"}),
    ("megatron", LLAMA, {"dp": 8, "ulysses": 4, "zero": 3, "offload_optimizer": True}),
    ("megatron", MIXTRAL, {"pp": 2, "dp": 8, "tp": 2, "ep": 8, "etp": 1, "micro_batch_size": 2}),
    ("torchtitan", LLAMA, {**UNEVEN, "dp_shard": 2, "cp": 2, "tp": 2, "schedule": "gpipe"}),
    ("torchtitan", MIXTRAL, {"dp_replicate": 2, "dp_shard": 8, "tp": 2, "ep": 4, "zero": 2}),
    ("torchtitan", LLAMA, {"dp_replicate": 16, "tp": 2, "tp_sequence_parallel": False}),
    ("torchtitan-0.3", LLAMA, {"pp": 2, "virtual_stages": 4, "dp_shard": 16, "recompute": "full"}),
    ("nemo-automodel", QWEN, {"pp": 2, "virtual_stages": 2, "dp_shard": 8, "cp": 2, "ep": 8}),
    ("nemo-automodel", LLAMA, {"dp_replicate": 2, "dp_shard": 4, "tp": 4, "micro_batch_size": 2}),
    ("nemo-automodel", LLAMA, {"dp": 32, "recompute": "selective"}),
    ("nemo-automodel", LLAMA, {**UNEVEN, "dp_shard": 2}),
    ("nemo-automodel", WAN, {"dp_shard": 2, "ulysses": 4}),
    ("deepspeed", LLAMA, {"dp": 8, "zero": 3, "recompute": "full"}),
    ("nanotron", LLAMA, {"pp": 2, "dp": 4, "tp": 4, "recompute": "full"}),
    ("lightning", LLAMA, {"dp": 8, "tp": 4, "zero": 3, "micro_batch_size": 2}),
    ("deepspeed", LLAMA, {"dp": 8, "ulysses": 4, "zero": 2, "offload_optimizer": True}),
    ("deepspeed", LLAMA, {"pp": 4, "dp": 4, "tp": 2, "zero": 1, "tp_sequence_parallel": False}),
    ("vllm", SERVED, {**UNEVEN, "dp": 2, "tp": 4, "ep": 8}),
    ("vllm-omni", DENOISE, {"cfg": 2, "ulysses": 4, "hsdp": {"replicate": 2, "shard": 4}}),
    ("vllm-omni", DENOISE, {"dp": 2, "ring": 2, "ulysses": 2, "offload": "layerwise_allgather"}),
    ("xdit", DENOISE, {"dp": 2, "ring": 2, "ulysses": 4, **ALL_SHARDED}),
    ("fastvideo", WAN, {"dp": 8, "sp": 4, "hsdp": {"shard": 8}, "recompute": "full"}),
    ("fastvideo", WAN, {"dp": 4, "sp": 8}),
    ("fastvideo", DENOISE, {"sp": 8, "offload": "layerwise"}),
]


def layout_of(meshwright, path) -> dict:
    result = subprocess.run(
        [meshwright.program, "check", path, "--numeric", "off", "--format", "json"],
        capture_output=True,
        cwd=meshwright.folder,
    )
    layout = json.loads(result.stdout)["layout"]
    layout.pop("cp", None)
    layout.setdefault("offload_idle", False)  # A report has its default only if that was written.
    return layout | {"order": None, "groups": meshwright.json("ranks", path)["groups"]}


@pytest.mark.parametrize(("target", "job", "layout"), ROUND_TRIPS)
def test_import_of_an_export_is_the_same_layout(meshwright, write_plan, target, job, layout):
    plan = write_plan(framework=target.removesuffix("-0.3"), **job, layout=layout)
    meshwright("export", plan, "--to", target, "-o", "exported")
    ranks = meshwright.json("ranks", plan)["world_size"]
    given = [f"--set=cluster.gpus={ranks}", f"--set=model={job['model']}"]
    given += ["--ignore-setting=module", "--ignore-setting=config"]
    report = meshwright.json("import", "exported", *given)
    assert [each for each in report["diagnostics"] if " taken to " not in each["message"]] == []
    named_by_the_user = {
        "--module",
        "--config",
        "--pretrained-model-name-or-path",
        "--model-path",
        "--model",
        "$SCRIPT",
        "$(…)",
    }
    is_code = target == "torchtitan"  # Its transforms have names of their own.
    follows_the_text_encoder = {"--generator.engine.offload.vae"}
    assert is_code or set(report["unused"]) <= named_by_the_user | follows_the_text_encoder
    back = yaml.safe_load(report["plan"])
    back["workload"] = job["workload"] | back.get("workload", {})
    assert layout_of(meshwright, write_plan("back.yaml", **back)) == layout_of(meshwright, plan)


@pytest.mark.parametrize("model", ["gpt3-175b", "qwen3-30b-a3b", "deepseek-v3", "llama3-70b"])
def test_megatrons_flags_carry_the_whole_model(meshwright, write_plan, model):
    job = {"cluster": NODE, "workload": {"seq_len": 2048, "global_batch": 8}, "layout": {"dp": 8}}
    plan = write_plan(model=model, framework="megatron", **job)
    meshwright("export", plan, "--to", "megatron", "-o", "launch.sh")
    back = meshwright.json("import", "launch.sh", "--set", "cluster.gpu=h100", "-o", "back.yaml")
    assert back["missing"] == []
    again = meshwright("export", "back.yaml", "--to", "megatron").stdout
    assert again == meshwright("export", plan, "--to", "megatron").stdout


@pytest.mark.parametrize(
    ("target", "job", "layout", "key"),
    [
        ("megatron", LLAMA, {"pp": 2, "schedule": "gpipe"}, "layout.schedule"),
        ("megatron", LLAMA, {"dp": 2, "tp": 2, "order": ["tp", "dp"]}, "order"),
        ("megatron", LLAMA, {"dp": 4, "hsdp": {"shard": 2}}, "hsdp"),
        ("megatron", WAN, {"dp": 2}, "family"),
        ("megatron", {"model": {"from": "llama3-8b", "post_norms": True}}, {}, "model.post_norms"),
        ("torchtitan", LLAMA, {"dp_shard": 4, "zero": 1}, "layout.zero"),
        ("torchtitan", LLAMA, {"pp": 2, "schedule": "zero_bubble"}, "layout.schedule"),
        ("torchtitan", LLAMA, {"ulysses": 2, "ring": 2}, "ulysses"),
        ("deepspeed", LLAMA, UNEVEN, "layout.stage_layers"),
        ("nanotron", LLAMA, {"recompute": "selective"}, "layout.recompute"),
        ("nanotron", MIXTRAL, {}, "model.routing"),
        ("lightning", LLAMA, {"dp": 2, "offload_optimizer": True}, "layout.offload_optimizer"),
        (
            "deepspeed",
            LLAMA,
            {"dp": 2, "tp": 2, "groups": {"tp": [[0, 2], [1, 3]], "dp": [[0, 1], [2, 3]]}},
            "groups",
        ),
        ("vllm", LLAMA, {"dp": 2, "zero": 3}, "layout.zero"),
        (
            "vllm-omni",
            {**DENOISE, "cluster": CLUSTER},
            {"dp": 2, "cfg": 2, "sp": 8},
            "cluster.nodes",
        ),
        ("xdit", DENOISE, {"ulysses": 2, "offload": "layerwise"}, "layout.offload"),
        ("fastvideo", WAN, {"sp": 8, "sp_mode": "uaa"}, "layout.sp_mode"),
        ("slurm", {"cluster": {**NODE, "gpus": 12}}, {"dp": 12}, "partly used"),
    ],
)
def test_names_what_a_target_cannot_express(meshwright, write_plan, target, job, layout, key):
    plan = write_plan(**job, layout=layout)
    report = meshwright.json("export", plan, "--to", target, "-o", "exported", status=1)
    errors = [found for found in report["diagnostics"] if found["severity"] == "error"]
    assert any(key in found["message"] for found in errors), errors
    assert not (meshwright.folder / "exported").exists()


def test_warns_where_a_default_differs_and_lists_what_is_left_out(meshwright, write_plan):
    plan = write_plan(**LLAMA, runtime={"fused_kernels": False}, layout={"dp": 2, "tp": 2})
    report = meshwright.json("export", plan, "--to", "deepspeed")
    [warning] = report["diagnostics"]
    assert warning["rule"] == "mesh.export_differs"
    assert "`tp_sequence_parallel: false`" in warning["message"]
    assert report["not_exported"] == ["runtime.fused_kernels", "workload.seq_len"]
    assert "runtime.fused_kernels" in meshwright("export", plan, "--to", "deepspeed").stderr


def test_slurm_script_hands_each_node_the_users_text_as_it_is(
    meshwright, write_plan, llama_config, tmp_path
):
    folder = "it's $(touch broken) `a`; b"
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "config.json").write_text(json.dumps(llama_config))
    cluster = {**NODE, "nodes": 2}
    plan = write_plan(model=folder, cluster=cluster, framework="vllm", layout={"pp": 2, "tp": 8})
    meshwright("export", plan, "--to", "slurm", "-o", "job.sh")

    stand_ins = {
        "scontrol": "echo first; echo second",
        "srun": 'shift 2; for node in 0 1; do SLURM_NODEID=$node "$@"; done',
        "vllm": 'printf "%s|" "$@"; echo',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_NODELIST": "x"}
    variables["SLURM_CPUS_ON_NODE"] = "64"
    output = subprocess.check_output(
        ["bash", "job.sh", "two words"], cwd=tmp_path, env=variables, text=True
    )
    first, second = output.splitlines()
    assert first.startswith(f"serve|{folder}|--tensor-parallel-size|8|")
    assert first.endswith("--node-rank|0|--master-addr|first|two words|")
    assert second.endswith("--node-rank|1|--master-addr|first|--headless|two words|")
    assert not (tmp_path / "broken").exists()

    back = yaml.safe_load(meshwright("import", "job.sh", "--set", "cluster.gpu=h100").stdout)
    assert back["model"] == str(tmp_path / folder)
    assert back["cluster"] == cluster | {"gpus_per_node": 8}


TRAINERS = ["megatron", "torchtitan", "nemo-automodel", "lightning", "deepspeed", "nanotron"]
# Slow links favour pipelines, and little memory recomputing.
TIGHT = {"gpu": "l40s", "nodes": 2, "gpus_per_node": 4}
PICKS = [(framework, LLAMA) for framework in TRAINERS]
PICKS += [(framework, WAN) for framework in ["nemo-automodel", "fastvideo"]]
PICKS += [(framework, DENOISE) for framework in ["vllm-omni", "xdit", "fastvideo"]]


@pytest.mark.parametrize(("framework", "job"), PICKS)
def test_exports_all_that_plan_lists(meshwright, write_plan, framework, job):
    job = job | {"framework": framework, "cluster": TIGHT if job is LLAMA else NODE}
    report = meshwright.json("plan", write_plan(**job))
    layouts = [each["layout"] for each in report["plans"] + report["pareto"]]
    plans = [write_plan(f"{n}.yaml", **job, layout=layout) for n, layout in enumerate(layouts)]
    assert "mesh.export" not in meshwright("export", *plans, "--to", framework).stderr


def test_a_script_comes_back_with_a_layout_searched_anew(meshwright, examples):
    script = examples / "megatron-launch.sh"
    meshwright("import", script, "--set", "cluster.gpu=h100", "-o", "job.yaml")
    own = meshwright.json("plan", "job.yaml")
    anew = meshwright.json("plan", "job.yaml", "--ignore-layout", "-o", "best.yaml")
    assert anew["candidates"] > 10 * own["candidates"]
    meshwright("export", "best.yaml", "--to", "slurm", "-o", "job.sbatch")
    meshwright("import", "job.sbatch", "--set", "cluster.gpu=h100", "-o", "back.yaml")
    assert layout_of(meshwright, "back.yaml") == layout_of(meshwright, "best.yaml")


def test_an_export_that_turns_clipping_off_says_so(meshwright, write_plan):
    def exported(**clip):
        workload = {"seq_len": 1024, "global_batch": 8, **clip}
        plan = write_plan(model="llama3-8b", workload=workload, layout={"dp_shard": 8})
        return meshwright("export", plan, "--to", "transformers").stdout

    assert "clipping is off" in exported()
    assert "clipping is off" not in exported(clip_norm=0.5)
