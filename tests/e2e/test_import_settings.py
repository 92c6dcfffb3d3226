"""A file is read as the job that it is, or refused by name."""

import json
import math

import pytest
import yaml

GPT = (
    "torchrun --nproc-per-node 8 pretrain_gpt.py --num-layers 4 --hidden-size 64"
    " --num-attention-heads 4 --vocab-size 128 --seq-length 32 --max-position-embeddings 32"
    " --micro-batch-size 1 --global-batch-size 8 --bf16"
)
TOML = """
[model]
name = "llama3"
flavor = "8B"
[training]
seq_len = 4096
local_batch_size = 1
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    return write


@pytest.mark.parametrize(
    ("name", "text", "framework"),
    [
        ("a.sh", "sglang generate --model-path m --ulysses-degree 2", "SGLang"),
        ("a.sh", "python -m sglang.launch_server --tensor-parallel-size 2", "SGLang"),
        ("a.sh", "megatron rlhf --model m --micro-batch-size 1", "ms-swift"),
        ("a.sh", "trl grpo --deepspeed d.json --per_device_train_batch_size 1", "TRL"),
        ("a.sh", GPT.replace("pretrain_gpt", "pretrain_bert"), "other than GPT"),
    ],
)
@pytest.mark.parametrize("command", ["import", "check"])
def test_another_frameworks_file_is_refused_by_name(
    meshwright, write, command, name, text, framework
):
    [fault] = meshwright.json(command, write(name, text), status=2)["diagnostics"]
    assert (fault["rule"], framework in fault["message"]) == ("input.unsupported", True)


def test_one_shared_name_does_not_make_a_file_a_frameworks(meshwright, write):
    text = "gradient_accumulation_steps: 4\nour_rate: 1\nour_data: x\nour_epochs: 2\n"
    assert meshwright.faults("import", write("a.yaml", text), status=2) == [
        ("input.unrecognized", 2)
    ]
    assert meshwright.json("import", "a.yaml", "--from", "deepspeed")["framework"] == "deepspeed"


def test_installing_another_framework_is_not_running_it(meshwright, write):
    script = write("a.sh", f"pip install sglang vllm\n{GPT}")
    assert meshwright.json("import", script)["framework"] == "megatron"


@pytest.mark.parametrize("waiver", ["window-size", "--window_size", "window*"])
def test_a_setting_that_a_plan_cannot_say_is_an_error_until_it_is_waived(meshwright, write, waiver):
    script = write("a.sh", f"{GPT} \\\n --window-size 16,0 --lr 1e-4")
    [fault] = meshwright.json("ranks", script, status=2)["diagnostics"]
    assert (fault["rule"], fault["line"]) == ("input.unsupported", 2)
    assert "--window-size" in fault["message"]
    assert meshwright.faults("ranks", script, f"--ignore-setting={waiver}", status=0) == []


def test_only_a_setting_that_is_unknown_gets_a_warning(meshwright, write):
    script = write("a.sh", f"docker run --shm-size 1g image {GPT} --lr 1e-4 --our-flag 3")
    [warning] = meshwright.json("import", script)["diagnostics"]
    assert warning["message"].endswith(": `--our-flag`")


@pytest.mark.parametrize(
    "table",
    [
        "[ parallelism ]\ntensor_parallel_degree = 2",
        '["parallelism"]\n"tensor_parallel_degree" = 0x2',
        "[other]\ntext = '''\n[parallelism]\n'''\n[parallelism]\ntensor_parallel_degree = +2",
    ],
)
def test_any_valid_toml_is_read(meshwright, write, table):
    report = meshwright.json("ranks", write("a.toml", TOML + table), "--set", "cluster.gpus=8")
    assert (report["layout"]["tp"], report["layout"]["dp"]) == (2, 4)


def test_invalid_toml_is_refused_at_its_line(meshwright, write):
    assert meshwright.faults("import", write("a.toml", TOML + "seq_len = 1"), status=2) == [
        ("input.syntax", 8)
    ]


@pytest.mark.parametrize("path", ["configs/8b.toml", "$(dirname $0)/../configs/8b.toml"])
def test_flags_override_the_config_that_the_command_names(meshwright, write, path):
    write("repo/configs/8b.toml", TOML + "[parallelism]\ntensor_parallel_degree = 2")
    command = f"NGPU=8 CONFIG_FILE={path} ./run_train.sh --training.seq_len 1024"
    plan = yaml.safe_load(meshwright("import", write("repo/scripts/run.sh", command)).stdout)
    assert (plan["layout"]["tp"], plan["workload"]["seq_len"]) == (2, 1024)


def test_a_config_that_is_not_found_is_an_error(meshwright, write):
    script = write("run.sh", "NGPU=8 CONFIG_FILE=gone.toml ./run_train.sh --training.seq_len 8")
    [fault] = meshwright.json("import", script, status=2)["diagnostics"]
    assert (fault["rule"], "gone.toml" in fault["message"]) == ("input.file", True)


def test_a_config_that_the_script_writes_comes_before_an_old_copy(meshwright, write):
    write("ds.json", json.dumps({"zero_optimization": {"stage": 3}}))
    config = '{"zero_optimization": {"stage": $STAGE}, "bf16": {"enabled": true}}'
    script = (
        f"STAGE=1\ncat <<EOT > ds.json\n{config}\nEOT\n{GPT} --deepspeed --deepspeed_config ds.json"
    )
    assert meshwright.json("ranks", write("run.sh", script))["layout"]["zero"] == 1


def test_a_sourced_file_is_read_or_named(meshwright, write):
    script = write("run.sh", f'source "$(dirname "$0")/layout.sh"\n{GPT} $LAYOUT_ARGS')
    [fault] = meshwright.json("ranks", script, status=2)["diagnostics"]
    assert "$LAYOUT_ARGS" in fault["message"]
    write("layout.sh", 'source layout.sh\nLAYOUT_ARGS="--pipeline-model-parallel-size 2"')
    assert meshwright.json("ranks", script)["layout"]["pp"] == 2


def test_no_command_takes_a_default_for_a_value_that_it_cannot_know(meshwright, write):
    script = write("run.sh", f"{GPT} --pipeline-model-parallel-size $1")
    report = meshwright.json("ranks", script, status=2)
    assert any("layout.pp" in each["message"] for each in report["diagnostics"])
    assert meshwright.json("ranks", script, "--set", "layout.pp=2")["layout"]["dp"] == 4


def test_sizes_that_contradict_fail_all_but_a_search_for_another_layout(meshwright, write):
    script = write("run.sh", f"{GPT} --pipeline-model-parallel-size 3")
    assert meshwright.faults("check", script, status=1)[0][0] == "mesh.world_size"
    assert meshwright.json("plan", script, "--set=cluster.gpu=h100", "--ignore-layout")["plans"]


def test_a_fault_in_set_is_not_put_down_to_the_file(meshwright, write_plan, examples):
    plan = write_plan(model="llama3-8b", workload={"seq_len": 16, "global_batch": 1})
    for given in ("workload.seqlen=16", "model=lama"):
        (found,) = meshwright.json("ranks", plan, "--set", given, status=2)["diagnostics"]
        assert found["line"] is None
        assert "`--set`" in found["message"]
    slip = meshwright(
        "explain", examples / "megatron-launch.sh", "--set", "cluster.gpus=h100", status=2
    )
    assert "`cluster.gpu`" in slip.stderr


def test_set_changes_a_plan_file_and_keeps_its_lines(meshwright, write):
    plan = write("a.yaml", "model: llama3-8b\n\n\nlayout:\n  <<: {dp: 2}\n  tp: 3\n")
    assert meshwright.faults("check", plan, "--set", "layout.pp=2", status=1)[0][1] == 6
    changes = ["--set", "layout={tp: 4, pp: 2}", "--set", "model.layers=4"]
    layout = meshwright.json("ranks", plan, *changes)["layout"]
    assert (layout["dp"], layout["tp"], layout["stage_layers"]) == (2, 4, [2, 2])


@pytest.mark.parametrize(
    "script",
    [
        'if [ -n "$SLURM_JOB_ID" ]; then srun @; fi',
        '[ -n "$GO" ] && @',
        "until @; do sleep 9; done",
        'ssh node1 "@"',
    ],
)
def test_a_launch_is_found_wherever_it_stands(meshwright, write, script):
    path = write("run.sh", script.replace("@", f"{GPT} --pipeline-model-parallel-size 2"))
    assert meshwright.json("ranks", path)["layout"]["pp"] == 2


def test_flags_from_the_caller_are_named(meshwright, write):
    [warning] = meshwright.json("import", write("run.sh", f"{GPT} $EXTRA_ARGS"))["diagnostics"]
    assert "$EXTRA_ARGS" in warning["message"]


def test_megatrons_automatic_attention_and_its_padded_vocabulary(meshwright, write):
    flags = "--attention-backend auto --make-vocab-size-divisible-by 100"
    report = meshwright.json("import", write("run.sh", f"{GPT} {flags}"), "--set=cluster.gpu=h100")
    assert (yaml.safe_load(report["plan"])["model"]["vocab"], report["missing"]) == (200, [])


def test_deepspeeds_launcher_names_its_config(meshwright, write):
    write("z.json", json.dumps({"train_batch_size": 8, "zero_optimization": {"stage": 2}}))
    script = write("run.sh", "deepspeed --num_gpus 8 train.py --deepspeed z.json")
    layout = meshwright.json("ranks", script)["layout"]
    assert (layout["dp"], layout["zero"]) == (8, 2)


def test_an_ignored_layout_neither_stops_a_search_nor_sizes_its_nodes(meshwright, write):
    more = "global_batch_size = 128\n[parallelism]\npipeline_parallel_degree = 4\n"
    path = write("a.toml", f"{TOML}{more}data_parallel_shard_degree = 2")
    sizes = ["--set=cluster.gpu=h100", "--set=cluster.nodes=2"]
    meshwright("explain", path, *sizes, status=2)
    [best] = meshwright.json("plan", path, *sizes, "--ignore-layout", "--top", 1)["plans"]
    assert math.prod(best["layout"][axis] for axis in ["pp", "dp", "sp", "tp"]) == 16


def test_megatrons_table_of_positions_must_hold_the_sequence(meshwright, write):
    script = write("run.sh", f"{GPT} --seq-length 64")
    assert "shape.framework" in dict(meshwright.faults("check", script, "--numeric=off", status=1))
