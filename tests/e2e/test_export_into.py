"""`export --into`: the user's file with another layout, and nothing else changed."""

import json
import random
import subprocess
import tomllib

import pytest
import yaml

SIZES = (
    "--num-layers 32 --hidden-size 4096 --num-attention-heads 32 --vocab-size 32000"
    " --max-position-embeddings 4096 --seq-length 4096 --global-batch-size 64 --bf16"
)
HEAD = "export CUDA_DEVICE_MAX_CONNECTIONS=1\n"
LAUNCH = f"torchrun --nnodes 2 --nproc-per-node 8 pretrain_gpt.py {SIZES} --micro-batch-size 1"
TP = "--tensor-model-parallel-size"
PP = "--pipeline-model-parallel-size"


@pytest.fixture
def into(meshwright, tmp_path):
    """Changes keys of a file's own plan, and writes them back into it. Gives the JSON report."""

    def into(text, *changes, name="train.sh", status=0):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        given = [f"--set={change}" for change in ["cluster.gpu=h100", *changes]]
        meshwright("import", name, *given, "-o", "better.yaml")
        return meshwright.json("export", "better.yaml", "--into", name, status=status)

    return into


def test_a_file_that_has_the_layout_is_left_as_it_is(into):
    script = f"{HEAD}{LAUNCH} {TP} 2 --sequence-parallel\n"
    report = into(script)
    assert (report["text"], report["diff"]) == (script, "")


@pytest.mark.parametrize(
    "script",
    [
        f"{LAUNCH} {TP} @ --lr-warmup-iters 2",
        f"{LAUNCH} {TP}=@ # not 2",
        f'TP=@\nWARMUP=2\n{LAUNCH} {TP} "$TP" --lr-warmup-iters $WARMUP',
        f'TP=${{TP:-"@"}}\n{LAUNCH} {TP} ${{TP}}',
        f"TP=2\nTP=@\n{LAUNCH} {TP} $TP",
        f"SIZE=b\ncase $SIZE in\n a) TP=2;;\n b) TP=@;;\nesac\n{LAUNCH} {TP} $TP",
        f'run() {{ {LAUNCH} {TP} "$1"; }}\nrun @',
        f'N=@; TP=$N\nARGS="{TP} $TP"\nsrun bash -c "{LAUNCH} $ARGS"',
        f"# {TP} 2\n{LAUNCH} {TP} 2 {TP} @",
    ],
)
def test_changes_the_place_that_gives_the_value(into, script):
    before, after = (HEAD + script.replace("@", tp) for tp in "24")
    assert into(before, "layout.tp=4")["text"] == after


@pytest.mark.parametrize(
    ("script", "named"),
    [
        (f"N=2\n{LAUNCH} {TP} $N {PP} $N", PP),
        (f"N=2\n{LAUNCH} {TP} $N --global-batch-size $((32 * N))", "--global-batch-size"),
        (f"N=2\n{LAUNCH} {TP} $N --train-iters ${{N}}000", "--train-iters"),
        (f"N=1\n{LAUNCH} {TP} $((N + N))", f"set `{TP}` to `4`"),
        (f"{LAUNCH} {TP} $1", f"set `{TP}` to `4`"),
        (f"if [ -f a ]; then {LAUNCH} {TP} 2; else {LAUNCH} {TP} 2\nfi\n{LAUNCH}", "several"),
    ],
)
def test_says_what_to_edit_where_the_place_is_unclear(into, script, named):
    report = into(HEAD + script, "layout.tp=4", status=1)
    assert any(named in each["message"] for each in report["diagnostics"])
    assert report["text"] is None


def test_warns_of_a_path_that_changes_with_the_layout(into):
    report = into(f"{HEAD}TP=2\n{LAUNCH} {TP} $TP --load run_tp$TP", "layout.tp=4")
    [warning] = report["diagnostics"]
    assert ("--load" in warning["message"], warning["line"]) == (True, 3)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            f"A=(\n  {TP} 2  # in a node\n  --use-distributed-optimizer\n)\n{LAUNCH} ${{A[@]}}\n",
            f"A=(\n  {TP} 2  # in a node\n  {PP} 4\n)\n{LAUNCH} ${{A[@]}}\n",
        ),
        (
            f"{LAUNCH} \\\n  {TP} 2 \\\n  --use-distributed-optimizer\necho done\n",
            f"{LAUNCH} \\\n  {TP} 2 \\\n  {PP} 4\necho done\n",
        ),
        (
            f'A="--use-distributed-optimizer {TP} 2"\n{LAUNCH} $A | tee log\n',
            f'A="{TP} 2 {PP} 4"\n{LAUNCH} $A | tee log\n',
        ),
        (
            f'A=("--use-distributed-optimizer" {TP} 2)\n{LAUNCH} "${{A[@]}}"\n',
            f'A=({TP} 2 {PP} 4)\n{LAUNCH} "${{A[@]}}"\n',
        ),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_adds_and_removes_flags_in_the_scripts_own_style(into, before, after, line_end):
    before, after = ((HEAD + each).replace("\n", line_end) for each in (before, after))
    assert into(before, "layout.pp=4", "layout.zero=0")["text"] == after


def test_adds_the_variable_that_the_new_layout_needs_below_slurms_directives(into):
    top = "#!/bin/bash\n#SBATCH --time=1:00:00\n\n"
    text = into(f"{top}# Go.\n{LAUNCH}\n", "layout.tp=2")["text"]
    assert text.startswith(f"{top}{HEAD}# Go.\n")


def test_changes_the_number_of_nodes_but_not_the_schedulers_variable(into):
    script = f"#SBATCH --nodes=2\n{LAUNCH.replace('--nnodes 2', '--nnodes $SLURM_NNODES')}\n"
    report = into(script, "cluster.nodes=4")
    assert (report["text"], report["notes"]) == (script.replace("nodes=2", "nodes=4"), [])
    script = LAUNCH.replace("--nnodes 2", "--nnodes ${SLURM_NNODES:-1}")
    report = into(script, "cluster.nodes=4")
    assert (report["text"], "4 nodes" in report["notes"][0]) == (script, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_keeps_the_files_encoding(into, meshwright, tmp_path, encoding):
    script = f"# Übung\n{HEAD}{LAUNCH} {TP} @\n"
    into(script.replace("@", "2").encode(encoding), "layout.tp=4")
    meshwright("export", "better.yaml", "--into", "train.sh", "-o", "train.sh")
    assert (tmp_path / "train.sh").read_bytes() == script.replace("@", "4").encode(encoding)


def test_the_diff_is_one_that_git_applies(into, tmp_path):
    filler = "".join(f"echo {n}\n" for n in range(9))
    script = f"TP=1\n{filler}{LAUNCH} \\\n  {TP} $TP \\\n  --use-distributed-optimizer"
    report = into(script, "layout.tp=4", "layout.zero=0")
    subprocess.run(
        ["git", "apply", "-p0"], input=report["diff"], text=True, cwd=tmp_path, check=True
    )
    assert (tmp_path / "train.sh").read_text() == report["text"] != script


@pytest.mark.parametrize("change", ["workload.seq_len=2048", "model.layers=16"])
def test_refuses_a_plan_for_another_job(into, change):
    [fault] = into(LAUNCH, change, status=1)["diagnostics"]
    assert change.split("=")[0] in fault["message"]


def test_a_layout_alone_takes_the_rest_from_the_file(meshwright, write_plan, tmp_path):
    (tmp_path / "train.sh").write_text(f"{HEAD}{LAUNCH} {TP} 2\n")
    plan = write_plan(layout={"dp": 4, "tp": 4, "tp_sequence_parallel": False})
    assert meshwright("export", plan, "--into", "train.sh").stdout == f"{HEAD}{LAUNCH} {TP} 4\n"


TOML = """# Ours.
[model]
name = "llama3"
flavor = "8B"

[training]
local_batch_size = 1   # Of a rank.
seq_len = 8192

[ parallelism ]
data_parallel_shard_degree = -1
tensor_parallel_degree = 1  # Was 1.
"""


def test_toml_keeps_its_batch_when_the_data_ranks_change(meshwright, tmp_path):
    (tmp_path / "job.toml").write_text(TOML)
    meshwright("import", "job.toml", "--set=cluster={gpu: h100, gpus: 8}", "-o", "job.yaml")
    changes = ["--set=layout.tp=2", "--set=layout.dp_shard=4", "--set=layout.recompute_layers=1"]
    text = meshwright("export", "job.yaml", *changes, "--into", "job.toml").stdout
    kept = TOML.replace("degree = 1 ", "degree = 2 ").splitlines()
    assert [line for line in text.splitlines() if line in kept and line] == [*filter(None, kept)]
    config = tomllib.loads(text)
    assert config["training"]["global_batch_size"] == 8
    assert config["activation_checkpoint"] == {"mode": "full"}


RECIPE = """model:
  pretrained_model_name_or_path: meta-llama/Llama-3.1-8B
step_scheduler: {global_batch_size: 16, local_batch_size: 8}
dataset:
  seq_len: 4096
distributed:
  strategy: fsdp2
  dp_size: none   # The rest.
  tp_size: 1
  pp_size:
"""


def test_yaml_keeps_its_comments_and_gains_sections(into):
    changes = ["cluster.gpus=8", "layout.tp=2", "layout.pp=2", "layout.schedule=gpipe"]
    text = into(RECIPE, *changes, name="recipe.yaml")["text"]
    assert "  dp_size: none   # The rest.\n  tp_size: 2\n  pp_size: 2\n" in text
    assert yaml.safe_load(text)["distributed"]["pipeline"]["pp_schedule"] == "gpipe"


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_json_stays_json(into, indent):
    config = {
        "train_batch_size": 64,
        "train_micro_batch_size_per_gpu": 1,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": 1},
        "steps_per_print": 1,
    }
    changes = ["cluster.gpus=8", "zero=2", "micro_batch_size=4", "offload_optimizer=true"]
    text = into(json.dumps(config, indent=indent), *changes, name="ds.json")["text"]
    config["train_micro_batch_size_per_gpu"] = 4
    config["zero_optimization"] = {"stage": 2, "offload_optimizer": {"device": "cpu"}}
    assert json.loads(text) == config


def test_json_gains_what_the_new_layout_would_otherwise_lose(into):
    config = {"train_batch_size": 8, "zero_optimization": {"stage": 3}}
    changes = ["cluster.gpus=8", "zero=2", "ulysses=2"]
    result = json.loads(into(json.dumps(config), *changes, name="ds.json")["text"])
    assert result["zero_optimization"] == {"stage": 2, "overlap_comm": True}
    assert (result["sequence_parallel_size"], result["data_parallel_size"]) == (2, 4)


def test_a_value_from_the_environment_does_not_outlast_the_change(into):
    recipe = RECIPE.replace("tp_size: 1", "tp_size: ${oc.env:TP,2}")
    text = into(recipe, "cluster.gpus=2", "layout.tp=1", name="recipe.yaml")["text"]
    assert yaml.safe_load(text)["distributed"]["tp_size"] == 1


def test_a_script_does_not_replace_a_config(into, meshwright, tmp_path):
    into(LAUNCH)
    (tmp_path / "ds.json").write_text('{"train_batch_size": 8}')
    call = ["export", "better.yaml", "--into", "train.sh", "-o"]
    assert meshwright.faults(*call, "ds.json", status=2)[0][0] == "input.overwrite"
    for _ in range(2):
        meshwright(*call, "new.sh")


def arguments_of(script, folder):
    """What bash itself passes to `torchrun`, and the variable that it sees."""
    stand_in = 'torchrun() { printf "%s\\n" "$CUDA_DEVICE_MAX_CONNECTIONS" "$@"; }\n'
    variable, *words = subprocess.check_output(
        ["bash", "-c", stand_in + script], cwd=folder, text=True
    ).splitlines()
    return variable, words


STYLES = [
    lambda flags: f"{LAUNCH} {' '.join(flags)}\n",
    lambda flags: " \\\n    ".join([LAUNCH, *flags]) + "\n",
    lambda flags: "A=(\n  " + "\n  ".join(flags) + f'\n)\n{LAUNCH} "${{A[@]}}"\n',
    lambda flags: 'A="\n  ' + " \\\n  ".join(flags) + f'\n"\n{LAUNCH} $A\n',
]
OLD_LAYOUTS = [
    [f"{TP} 1"],
    [f"{TP} 2", "--sequence-parallel", f"{PP} 4", "--num-layers-per-virtual-pipeline-stage 2"],
    [f"{PP} 4", "--decoder-first-pipeline-num-layers 5", "--use-distributed-optimizer"],
    ["--recompute-granularity full", "--recompute-method uniform", "--recompute-num-layers 1"],
    ["--context-parallel-size 2", "--recompute-activations"],
]


@pytest.mark.parametrize("seed", range(40))
def test_bash_starts_the_new_layout(meshwright, write_plan, tmp_path, seed):
    dice = random.Random(seed)
    flags = [*dice.choice(OLD_LAYOUTS), "--lr 1e-4"]
    (tmp_path / "train.sh").write_text(HEAD + STYLES[seed % len(STYLES)](flags))
    pp, tp, ring = dice.choice([1, 2, 4]), dice.choice([1, 2]), dice.choice([1, 2])
    layout = {"pp": pp, "tp": tp, "ring": ring, "dp": 16 // (pp * tp * ring)}
    layout |= {"zero": dice.choice([0, 1]), "micro_batch_size": dice.choice([1, 2])}
    layout |= {"recompute": dice.choice(["none", "full", ["mlp"], ["norms", "mlp"]])}
    layout |= {"tp_sequence_parallel": tp > 1 and dice.random() < 0.5}
    layout |= (
        dice.choice([{}, {"virtual_stages": 2}, {"stage_layers": [7, 9, 9, 7]}]) if pp == 4 else {}
    )
    plan = write_plan(framework="megatron", layout=layout)
    text = meshwright("export", plan, "--into", "train.sh").stdout

    variable, words = arguments_of(text, tmp_path)
    command = f"CUDA_DEVICE_MAX_CONNECTIONS={variable} torchrun " + " ".join(
        f"'{w}'" for w in words
    )
    started = meshwright.json("check", "-", "--numeric", "off", input=command)["layout"]
    for key, value in layout.items():
        same = (
            sorted(started[key]) == sorted(value) if key == "recompute" else started[key] == value
        )
        assert same or (key, tp) == ("tp_sequence_parallel", 1) or layout["dp"] * ring == 1, key
    assert words[words.index("--lr") + 1] == "1e-4"
