"""Megatron, DeepSpeed, Megatron-DeepSpeed and nanotron: what is read, refused and written.

tests/frameworks holds the same tables against the first two themselves.
"""

import json

import pytest
import yaml

VARIABLE = "export CUDA_DEVICE_MAX_CONNECTIONS=1"
GPT = """torchrun --nproc-per-node 8 pretrain_gpt.py --num-layers 24 --hidden-size 1024 \\
  --num-attention-heads 16 --vocab-size 50304 --seq-length 1024 --max-position-embeddings 1024 \\
  --micro-batch-size 2 --global-batch-size 64 --bf16"""
JOB = {
    "model": "llama3-8b",
    "cluster": {"gpu": "h100"},
    "workload": {"seq_len": 2048, "global_batch": 16},
}
QWEN2 = {"from": "llama3-8b", "qkv_bias": True}


@pytest.fixture
def script(tmp_path):
    def write(flags, head=VARIABLE):
        path = tmp_path / "train.sh"
        path.write_text(f"{head}\n{GPT} {flags}\n")
        return path

    return write


def imported(meshwright, path, *options):
    return yaml.safe_load(meshwright.json("import", path, *options)["plan"])


def errors(meshwright, *args, status=1):
    found = meshwright.json(*args, status=status)["diagnostics"]
    return " ".join(f"{e['rule']}: {e['message']}" for e in found if e["severity"] == "error")


def refusals(meshwright, path, *options, status=1):
    return errors(meshwright, "check", path, "--numeric", "off", *options, status=status)


def test_megatrons_defaults_are_the_plans(meshwright, script):
    workload = imported(meshwright, script(""))["workload"]
    assert (workload["hidden_dropout"], workload["attention_dropout"]) == (0.1, 0.1)
    assert workload["clip_norm"] == 1


@pytest.mark.parametrize(
    ("flags", "section", "key", "value"),
    [
        ("--attention-backend unfused", "runtime", "attention", "standard"),
        ("--no-gradient-accumulation-fusion", "runtime", "fused_accumulation", False),
        ("--no-bias-gelu-fusion --no-bias-dropout-fusion", "runtime", "fused_kernels", False),
        (
            "--recompute-granularity selective --recompute-modules mlp layernorm",
            "layout",
            "recompute",
            ["mlp", "norms"],
        ),
        (
            "--recompute-granularity full --recompute-method block --recompute-num-layers 12",
            "layout",
            "recompute_layers",
            "1/2",
        ),
    ],
)
def test_a_flag_that_changes_the_job_is_read(meshwright, script, flags, section, key, value):
    assert imported(meshwright, script(flags))[section][key] == value


@pytest.mark.parametrize(
    "flags",
    [
        "--squared-relu",
        "--optimizer lion",
        "--fp4-param-gather",
        "--cuda-graph-impl local",
        "--moe-expert-capacity-factor 1.25",
        "--recompute-num-layers 4 --recompute-granularity full --recompute-method uniform",
        "--recompute-modules shared_experts --recompute-granularity selective",
        "--no-masked-softmax-fusion --attention-backend unfused",
        "--attention-cp-layout contiguous --context-parallel-size 2",
    ],
)
def test_a_flag_that_a_plan_cannot_say_is_refused_by_name(meshwright, script, flags):
    assert flags.split()[0] in errors(meshwright, "import", script(flags), status=2)


def test_the_same_flags_pass_where_they_change_nothing(meshwright, script):
    flags = "--optimizer adam --cuda-graph-impl none --no-masked-softmax-fusion --lr 1e-4"
    assert meshwright.json("import", script(flags))["diagnostics"] == []


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        ("--pipeline-model-parallel-size 4 --num-layers-per-virtual-pipeline-stage 4", "shape"),
        ("--pipeline-model-parallel-size 2 --account-for-loss-in-pipeline-split", "shape"),
        ("--num-virtual-stages-per-pipeline-rank 2", "schedule"),
        (
            "--pipeline-model-parallel-size 2 --num-virtual-stages-per-pipeline-rank 2"
            " --no-overlap-p2p-communication",
            "schedule",
        ),
        ("--tensor-model-parallel-size 2 --tp-comm-overlap", "mesh"),
        ("--overlap-grad-reduce --overlap-param-gather", "mesh"),
        ("--recompute-granularity full", "shape"),
    ],
)
def test_check_refuses_what_megatron_does(meshwright, script, flags, rule):
    assert f"{rule}.framework" in refusals(meshwright, script(flags))


def test_the_variable_is_needed_only_before_blackwell(meshwright, script):
    path = script("--tensor-model-parallel-size 2", head="")
    assert "MAX_CONNECTIONS" in refusals(meshwright, path, "--set", "cluster.gpu=h100")
    assert not refusals(meshwright, path, "--set", "cluster.gpu=b200", status=0)


@pytest.mark.parametrize(
    ("layout", "has_variable"),
    [({"dp": 4, "tp": 2}, True), ({"dp": 8}, False), ({"dp": 4, "tp": 2, "zero": 3}, False)],
)
def test_an_export_to_megatron_overrides_its_defaults(meshwright, write_plan, layout, has_variable):
    path = write_plan(framework="megatron", **JOB, layout=layout)
    text = meshwright("export", path, "--to", "megatron").stdout
    assert (VARIABLE in text) == has_variable
    for flag in ["--hidden-dropout 0", "--attention-dropout 0", "--clip-grad 0"]:
        assert f"{flag} " in text


@pytest.mark.parametrize("framework", ["megatron", "nanotron"])
def test_lora_is_not_offered_where_it_would_be_dropped(meshwright, write_plan, framework):
    workload = JOB["workload"] | {"lora": {"rank": 8}}
    path = write_plan(framework=framework, **JOB | {"workload": workload}, layout={"tp": 8})
    assert "lora" in errors(meshwright, "export", path, "--to", framework)
    # ms-swift and Megatron-Bridge put adapters on Megatron Core.
    assert framework == "megatron" or "lora" in errors(meshwright, "plan", path)


def test_megatron_deepspeed_is_read_with_its_config(meshwright, script):
    config = json.dumps({"zero_optimization": {"stage": 2}, "gradient_clipping": 0.5})
    flags = "--deepspeed --deepspeed_config ds.json --no-pipeline-parallel --checkpoint-activations"
    plan = imported(meshwright, script(flags, head=f"cat > ds.json <<END\n{config}\nEND"))
    assert plan["framework"] == "deepspeed"
    assert (plan["layout"]["zero"], plan["layout"]["recompute"]) == (2, "full")
    assert (plan["workload"]["clip_norm"], plan["runtime"]["attention"]) == (0.5, "standard")


@pytest.mark.parametrize("stages", [1, 2])
def test_deepspeeds_pipeline_engine_refuses_zero_2(meshwright, script, stages):
    path = script(f"--deepspeed --zero-stage 2 --pipeline-model-parallel-size {stages}")
    assert "zero" in refusals(meshwright, path)


@pytest.mark.parametrize(
    ("zero", "name"),
    [
        ({"offload_param": {"device": "nvme"}}, "offload_param"),
        ({"offload_optimizer": {"device": "nvme"}}, "offload_optimizer"),
        ({"zero_quantized_weights": True}, "zero_quantized_weights"),
    ],
)
def test_a_key_of_deepspeed_is_refused_by_name(meshwright, write_plan, zero, name):
    path = write_plan("ds.yaml", train_batch_size=8, zero_optimization={"stage": 3} | zero)
    assert name in errors(meshwright, "import", path, status=2)


def test_only_nanotrons_qwen2_has_a_ring(meshwright, write_plan):
    job = JOB | {"framework": "nanotron", "layout": {"ring": 2, "tp": 4}}
    assert "ring == 1" in refusals(meshwright, write_plan(**job))
    text = meshwright("export", write_plan(**job | {"model": QWEN2}), "--to", "nanotron").stdout
    model = yaml.safe_load(text)["model"]["model_config"]
    assert model["is_qwen2_config"]
    assert model["_attn_implementation"] == "llama3_ring_attention"
    assert "CUDA_DEVICE_MAX_CONNECTIONS=1" in text


def test_nanotron_refuses_zero_with_fp32_gradients(meshwright, write_plan):
    path = write_plan(framework="nanotron", **JOB, layout={"dp": 2, "tp": 4, "zero": 1})
    assert "zero == 0" in refusals(meshwright, path)
