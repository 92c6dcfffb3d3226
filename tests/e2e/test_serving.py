"""`kind: generate`, from its figures to its logits."""

import json

import pytest
import torch
import yaml
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

GIB = 2**30
REQUESTS = {"kind": "generate", "seq_len": 3072, "output_len": 1024, "global_batch": 32}
FEW = {"kind": "generate", "seq_len": 7, "output_len": 6, "global_batch": 3}
SMALL = {
    "family": "llama",
    "layers": 4,
    "hidden": 32,
    "heads": 4,
    "kv_heads": 2,
    "ffn": 24,
    "vocab": 35,
}
EXPERTS = {"experts": 4, "top_k": 2, "expert_ffn": 12}
LATENT = {
    "kv_heads": 4,
    "head_dim": 10,
    "latent_attention": {"q_rank": 12, "kv_rank": 8, "rope_dim": 4, "value_dim": 4},
    "shared_experts": 1,
    "routing": {"scoring": "sigmoid", "biased": True},
    **EXPERTS,
}


@pytest.fixture
def served(write_plan):
    def write(model="llama3-70b", gpus=4, layout=None, runtime=None, expect=None, **workload):
        return write_plan(
            framework="vllm",
            model=model,
            cluster={"gpu": "h200", "gpus": gpus},
            workload=REQUESTS | workload,
            layout={"tp": gpus} if layout is None else layout,
            runtime=runtime or {},
            expect=expect or {},
        )

    return write


@pytest.fixture
def explain(meshwright, served):
    return lambda *args, **keys: meshwright.json("explain", served(*args, **keys))


def rules(report):
    return [found["rule"] for found in report["diagnostics"] if found["severity"] == "error"]


def test_the_cache_is_what_the_model_keeps(explain):
    whole = 80 * 8 * 128 * 2 * 2 * 4096 * 32
    assert explain()["kv_cache_bytes"] == whole / 4
    assert explain(runtime={"kv_dtype": "fp8"})["kv_cache_bytes"] == whole / 8
    assert explain(layout={"pp": 2, "dp": 2})["kv_cache_bytes"] == whole / 4
    # There are only 8 KV heads to split.
    assert explain(gpus=16)["kv_cache_bytes"] == whole / 8
    assert explain("deepseek-v3", 8)["kv_cache_bytes"] == 61 * (512 + 64) * 2 * 4096 * 32
    windowed = 18 * 8 * 64 * 2 * 2 * (4096 + 128) * 32
    assert explain("gpt-oss-120b", 2)["kv_cache_bytes"] == windowed / 2


def test_max_requests_is_the_last_batch_that_fits(explain):
    report = explain()
    [stage] = report["stages"]
    assert stage["weights_bytes"] == pytest.approx(2 * report["parameters"] / 4, rel=0.001)
    assert stage["gradients_bytes"] == stage["optimizer_bytes"] == 0
    most = report["max_requests"]
    assert explain(global_batch=most)["fits"]
    assert not explain(global_batch=most + 1)["fits"]
    assert explain(runtime={"memory_utilization": 0.5})["max_requests"] < most / 2


def test_a_long_prompt_goes_in_chunks(explain):
    short, long = (explain(seq_len=n, global_batch=1)["stages"][0] for n in (8192, 100_000))
    assert long["activations_bytes"] == short["activations_bytes"] < 2 * GIB


def test_decoding_reads_the_weights_and_the_cache(explain):
    bandwidth = 4.8e12
    alone = explain("llama3-8b", 1, global_batch=1, seq_len=16, output_len=2)
    assert alone["tpot_s"] == alone["step_time_s"] == alone["decode_s"]
    assert 1 < alone["tpot_s"] / (15e9 / bandwidth) < 1.7
    long = explain("llama3-8b", 1, global_batch=1, seq_len=500_000, output_len=2)
    assert 1 < (long["tpot_s"] - alone["tpot_s"]) / (long["kv_cache_bytes"] / bandwidth) < 1.4


def test_few_requests_read_few_experts(explain):
    one, many = (
        explain("mixtral-8x7b", 1, global_batch=n, seq_len=16, output_len=2) for n in (1, 32)
    )
    # Two experts of eight, against all of them.
    assert 3 < many["decode_s"] / one["decode_s"] < 4


def test_the_others_prefills_slow_each_token(explain):
    report = explain()
    added = 31 / 1023 * report["prefill_s"]
    assert 0.8 * added < report["tpot_s"] - report["decode_s"] <= added
    assert report["tokens_per_s_per_gpu"] == pytest.approx(32 / report["tpot_s"] / 4, rel=0.02)


def test_a_pipeline_has_a_batch_on_each_stage(explain):
    one = explain("llama3-8b", 1, global_batch=8)
    four = explain("llama3-8b", 4, {"pp": 4}, global_batch=32)
    assert (four["layout"]["num_micro_batches"], four["layout"]["micro_batch_size"]) == (4, 8)
    # The last stage sets the pace: with the head, it reads 1.21 times a quarter of the weights.
    assert 1.2 < four["decode_s"] / one["decode_s"] < 1.4


def test_plan_ranks_by_tokens_within_the_limits(meshwright, served):
    def plans(status=0, **expect):
        plan = served("llama3-8b", 8, {}, expect=expect, global_batch=1024)
        return meshwright.json("plan", plan, status=status)

    free = plans()["plans"]
    rates = [each["tokens_per_s_per_gpu"] for each in free]
    assert rates == sorted(rates, reverse=True)
    limit = 0.6 * free[0]["prefill_s"]
    quick = plans(max_prefill=f"{limit}s")["plans"]
    assert quick[0]["layout"]["tp"] > free[0]["layout"]["tp"]
    assert all(each["prefill_s"] <= limit for each in quick)
    assert rules(plans(status=1, max_tpot="1ms")) == ["expect.max_tpot"]


def test_the_example_is_planned_checked_and_drawn(meshwright, examples, tmp_path):
    text = meshwright("plan", examples / "llama3-70b-serving.yaml", "-o", "best.yaml").stdout
    assert "tokens/s/GPU" in text
    assert meshwright.json("check", "best.yaml")["parity"]["ok"]
    text = meshwright("explain", "best.yaml", "--html", "a.html", "--trace", "a.json").stdout
    assert "first token" in text
    assert "to the first token" in (tmp_path / "a.html").read_text()
    events = json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    assert "attention" in {event["name"] for event in events}


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("ring", 2),
        ("ulysses", 2),
        ("zero", 3),
        ("recompute", "full"),
        ("tp_sequence_parallel", True),
    ],
)
def test_what_only_training_can_use_is_refused(meshwright, write_plan, key, value):
    plan = write_plan(model=SMALL, workload=FEW, layout={"tp": 2, key: value})
    [found] = meshwright.json("check", plan, status=1)["diagnostics"]
    assert found["rule"] == "mesh.serving"
    assert f"`{key}`" in found["message"]


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        ({}, {"pp": 2, "tp": 4}),
        ({"sliding_window": 3}, {"dp": 2}),
        (LATENT, {"dp": 2, "tp": 2, "ep": 4}),
        ({"family": "gpt", "kv_heads": 4}, {"tp": 2}),
    ],
    ids=["plain", "window", "latent", "learned positions"],
)
def test_decoding_gives_the_logits_of_transformers(meshwright, write_plan, tmp_path, model, layout):
    meshwright(
        "check", write_plan(model=SMALL | model, workload=FEW, layout=layout), "--save", "saved"
    )
    library = AutoModelForCausalLM.from_pretrained(tmp_path / "saved", local_files_only=True)
    batch = load_file(tmp_path / "saved/batch.safetensors")
    assert batch["logits"].shape[1] == 4
    expected = library(batch["input_ids"]).logits[:, FEW["seq_len"] - 1 :]
    torch.testing.assert_close(batch["logits"], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "layout"), [({"sliding_window": 3}, {"pp": 2, "tp": 2}), (LATENT, {"dp": 2, "ep": 2})]
)
def test_real_processes_decode_as_one_rank_does(meshwright, write_plan, model, layout):
    plan = write_plan(model=SMALL | model, workload=FEW, layout=layout)
    report = meshwright.json("run", plan, "--verify", "--device", "cpu", "--steps", "1")
    assert report["parity"]["ok"]
    assert report["step_time_s"] > 0


def imported(meshwright, flags, *more):
    command = f"vllm serve meta-llama/Llama-3.1-8B-Instruct {flags}"
    return yaml.safe_load(meshwright("import", "--command", command, *more).stdout)


def test_a_server_imports_with_one_request_unless_it_names_more(meshwright):
    plan = imported(meshwright, "--max-model-len 4096 -dp 2 --kv-cache-dtype auto")
    assert plan["workload"] == REQUESTS | {"global_batch": 1}
    flags = (
        "--max-model-len 4096 -dp 2 --max-num-seqs 16 --kv-cache-dtype fp8_e5m2 -q fp8 "
        "--enforce-eager --gpu-memory-utilization 0.8 --max-num-batched-tokens 2048"
    )
    plan = imported(meshwright, flags, "--set", "workload.output_len=96")
    assert plan["workload"] == REQUESTS | {"seq_len": 4000, "output_len": 96}
    assert plan["runtime"] == {
        "kv_dtype": "fp8",
        "weight_dtype": "fp8",
        "matmul_dtype": "fp8",
        "compile_regions": False,
        "memory_utilization": 0.8,
        "batched_tokens": 2048,
    }
    plan = imported(meshwright, "-q fp8", "--set", "cluster.gpu=a100-80gb")
    assert plan["runtime"] == {"weight_dtype": "fp8"}


@pytest.mark.parametrize("flags", ["--quantization torchao", "--kv-cache-dtype nvfp4"])
def test_an_unknown_format_is_refused(meshwright, flags):
    report = meshwright.json("import", "--command", f"vllm serve Qwen/Qwen3-8B {flags}", status=2)
    assert rules(report) == ["input.unsupported"]


def test_an_export_imports_as_the_same_job(meshwright, served, tmp_path):
    runtime = {"kv_dtype": "fp8", "memory_utilization": 0.9, "compile_regions": False}
    plan = served("mixtral-8x7b", 4, {"dp": 2, "tp": 2, "ep": 4}, runtime)
    (tmp_path / "serve.sh").write_text(meshwright("export", plan, "--to", "vllm").stdout)
    given = ["model=mixtral-8x7b", "cluster.gpu=h200", "workload.output_len=1024"]
    back = meshwright.json("explain", "serve.sh", *(f"--set={each}" for each in given))
    own = meshwright.json("explain", plan)
    for key in ["tpot_s", "prefill_s", "kv_cache_bytes", "max_requests"]:
        assert back[key] == own[key]
