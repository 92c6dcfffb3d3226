"""`import`, on files written the ways that people write them."""

import json

import pytest
import yaml

MEGATRON = r"""#!/bin/bash
#SBATCH --nodes=4
#SBATCH --gres=gpu:h100:8
set -euo pipefail
touch started   # It's never run.
SIZE=${1:-small}
TP=2; PP=${PP:-4}
case "$SIZE" in
  large|huge) LAYERS=80 ;;
  small) LAYERS=$((PP * 8)) ;;
  *) echo "no such size" >&2; exit 1 ;;
esac
if [[ "$SIZE" == large && -n "${BIG:-}" ]]; then TP=8
elif [ $LAYERS -gt 40 ]; then TP=4
else BATCH=$(( ${SLURM_NNODES} * 32 ))
fi
cat > notes.txt <<EOF
torchrun pretrain_gpt.py --tensor-model-parallel-size 64 isn't a command
EOF
MODEL=(
  --num-layers $LAYERS --hidden-size 4096   # Llama's sizes
  --num-attention-heads 32 --ffn-hidden-size=14336
  # --num-experts 8
  "--vocab-size 128256" --swiglu --disable-bias-linear
  --normalization RMSNorm --position-embedding-type rope --max-position-embeddings 8192
)
MODEL+=(--group-query-attention --num-query-groups 8 --untie-embeddings-and-output-weights)
PARALLEL="--tensor-model-parallel-size $TP \
  --pipeline-model-parallel-size ${PP} --sequence-parallel"
CMD="torchrun --nnodes $SLURM_NNODES --nproc_per_node 8 pretrain_gpt.py ${MODEL[@]} $PARALLEL"
srun bash -c "$CMD --seq-length 8192 --global-batch-size $BATCH --micro-batch-size 2 --bf16 \
  --decoder-first-pipeline-num-layers 6 --decoder-last-pipeline-num-layers 6 \
  --use-distributed-optimizer --lr 3e-4 --wandb-key secret" 2>&1 | tee log
"""


@pytest.fixture
def read(meshwright, tmp_path):
    """Imports a text, and gives the report with its plan parsed."""

    def read(text, *args, name="launch.sh", status=0):
        (tmp_path / name).write_bytes(text.encode())
        report = meshwright.json("import", name, *args, status=status)
        return report | {"text": report["plan"], "plan": yaml.safe_load(report["plan"] or "")}

    return read


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_follows_a_script_without_running_it(read, meshwright, tmp_path, line_end):
    script = MEGATRON.replace("\n", line_end)
    report = read(script, "--set", "cluster.gpu=h100", "-o", "job.yaml")
    assert report["plan"]["layout"] == {
        **{"pp": 4, "dp": 4, "tp": 2, "zero": 1, "micro_batch_size": 2},
        **{"stage_layers": [6, 10, 10, 6], "tp_sequence_parallel": True},
    }
    assert report["plan"]["workload"] == {
        **{"seq_len": 8192, "global_batch": 128, "dtype": "bf16"},
        **{"clip_norm": 1, "hidden_dropout": 0.1, "attention_dropout": 0.1},
    }
    assert (report["missing"], report["unused"]) == ([], ["--lr", "--wandb-key"])
    assert "secret" not in report["text"]
    assert meshwright.json("explain", "job.yaml")["parameters"] == 8_030_261_248
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    "lines",
    [
        "TP=$(nvidia-smi -L | wc -l)",
        "TP=$1",
        "TP=2\nif [ -f big ]; then TP=8; fi",
        "for TP in 2 4; do :; done",
        "TP=2\nread -r TP < sizes",
    ],
)
def test_a_value_that_only_running_would_give_is_missing(read, lines):
    script = f"{lines}\nvllm serve some/model -tp $TP -pp 2"
    report = read(script)
    assert "layout.tp" in report["missing"]
    assert "tp" not in report["plan"]["layout"]
    assert read(script, "--set", "tp=4")["plan"]["layout"]["tp"] == 4


@pytest.mark.parametrize(
    ("command", "framework", "layout"),
    [
        ("vllm serve m -tp=4 -dp 2 --enable-expert-parallel", "vllm", {"dp": 2, "tp": 4, "ep": 8}),
        (
            "vllm serve Qwen/Qwen3-8B --pipeline-parallel-size 5",
            "vllm",
            {"pp": 5, "stage_layers": [7, 7, 7, 8, 7]},
        ),
        (
            "vllm serve m --omni --usp 4 --use-hsdp --hsdp-shard-size -1",
            "vllm-omni",
            {"ulysses": 4, "zero": 3, "hsdp": {"replicate": 1}},
        ),
        (
            "torchrun --nproc_per_node=8 wan.py --use_cfg_parallel "
            "--ring_degree 2 --ulysses_degree 2",
            "xdit",
            {"cfg": 2, "ring": 2, "ulysses": 2},
        ),
        (
            "torchrun --nproc_per_node 8 train.py --sp_size 2 --hsdp_shard_dim 8 --tp_size 1",
            "fastvideo",
            {"dp": 4, "ulysses": 2, "hsdp": {"shard": 8}},
        ),
        (
            "NGPU=8 ./run_train.sh --parallelism.tensor-parallel-degree 2 "
            "activation-checkpoint:full",
            "torchtitan",
            {"dp_shard": 4, "tp": 2, "zero": 3, "recompute": "full"},
        ),
    ],
)
def test_command_lines(meshwright, command, framework, layout):
    report = meshwright.json("import", "--command", command)
    assert report["framework"] == framework
    assert {"zero": 0} | yaml.safe_load(report["plan"])["layout"] == {"zero": 0} | layout
    assert meshwright.json("import", "-", input=command)["plan"] == report["plan"]


def test_torchtitans_toml_needs_the_number_of_gpus(read):
    config = """
        [model]
        name = "llama3"   # tensor_parallel_degree = 64
        flavor = '70B'
        [training]
        local_batch_size = 4
        seq_len = 8_192
        [parallelism]
        data_parallel_shard_degree = -1
        tensor_parallel_degree = 8
        pipeline_parallel_degree = 2
        [activation_checkpoint]
        mode = "full"
    """
    assert "layout.dp_shard" in read(config, name="job.toml")["missing"]
    plan = read(config, "--set", "cluster.nodes=8", name="job.toml")["plan"]
    assert plan["model"] == "llama3-70b"
    assert plan["workload"] == {"seq_len": 8192, "global_batch": 16, "clip_norm": 1}
    assert plan["layout"] == {"pp": 2, "dp_shard": 4, "tp": 8, "zero": 1, "recompute": "full"} | {
        "recompute_layers": 1,
        "schedule": "1f1b",
    }


def test_torchtitans_recipe_must_be_one(read):
    recipe = '''
def recipe():
    """tensor_parallel_degree=64"""
    return Trainer.Config(
        parallelism=ParallelismConfig(tensor_parallel_degree=2, data_parallel_shard_degree=4),
        training=TrainingConfig(
            max_context_length=2048, num_tokens_per_microbatch_per_dp_rank=2 * 2048
        ),
    )
'''
    layout = read(recipe, name="recipe.py")["plan"]["layout"]
    assert layout == {
        **{"dp_shard": 4, "tp": 2, "zero": 3, "micro_batch_size": 2, "recompute": "selective"}
    }
    second = "    config.parallelism.tensor_parallel_degree = 4\n"
    [fault] = read(recipe + second, name="recipe.py", status=2)["diagnostics"]
    assert (fault["rule"], fault["line"]) == ("input.duplicate_key", 10)


RECIPES = """
def small() -> Trainer.Config:
    return Trainer.Config(training=TrainingConfig(max_context_length=128))

def large() -> Trainer.Config:
    return Trainer.Config(
        hf_assets_path="./assets/hf/Llama-3.1-70B",
        training=TrainingConfig(max_context_length=8192),
        parallelism=ParallelismConfig(tensor_parallel_degree=8),
        activation_checkpoint=FullAC.Config(),
    )

def narrow() -> Trainer.Config:
    config = large()
    config.parallelism.tensor_parallel_degree = 2
    return config
"""


def test_a_module_of_recipes_gives_the_one_that_is_named(read):
    [fault] = read(RECIPES, name="recipes.py", status=2)["diagnostics"]
    assert fault["help"].endswith("large, narrow, small")
    small, narrow = (
        read(RECIPES, "--recipe", name, name="recipes.py")["plan"] for name in ["small", "narrow"]
    )
    assert (small["workload"]["seq_len"], small["layout"]["recompute"]) == (128, "selective")
    assert (narrow["model"], narrow["workload"]["seq_len"]) == ("llama3-70b", 8192)
    assert narrow["layout"] == {"tp": 2, "zero": 3, "micro_batch_size": 2, "recompute": "full"}


GPT = "python pretrain_gpt.py --num-layers 2 --hidden-size 64 --num-attention-heads 4"


@pytest.mark.parametrize(
    ("flags", "vocab", "warnings"),
    [
        ("--padded-vocab-size 1024 --merge-file merges.txt", 1024, 0),
        ("--tokenizer-type HuggingFaceTokenizer --tokenizer-model Qwen/Qwen3-8B", 151936, 0),
        ("--tokenizer-type Llama2Tokenizer --tokenizer-model tokenizer.model", 32000, 1),
        ("--vocab-file $1 --merge-file $2", 50257, 1),
    ],
)
def test_megatrons_vocabulary_is_its_tokenizers(read, flags, vocab, warnings):
    report = read(f"{GPT} {flags}")
    assert (report["plan"]["model"]["vocab"], len(report["diagnostics"])) == (vocab, warnings)


LLAMA = f"{GPT} --vocab-size 64 --swiglu --normalization RMSNorm --position-embedding-type rope"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"{GPT} --hybrid-layer-pattern MEME", "--hybrid-layer-pattern"),
        (f"source sizes.sh\n{GPT} --bf16 $MODEL_ARGS $DATA", "$MODEL_ARGS"),
        ("torchrun --nproc_per_node 8 -m torchtitan.train --config ours", "--config"),
        (
            '{"zero_optimization": {"stage": 3, "offload_param": {"device": "nvme"}}}',
            "offload_param",
        ),
        (LLAMA.replace("--normalization RMSNorm", ""), "default of `--normalization`"),
        (LLAMA.replace(" rope", " yarn"), "--position-embedding-type"),
        (f"{GPT} --num-experts 8", "--num-experts"),
        ("vllm serve Qwen/Qwen3-8B --tensor-parallel 4", "--tensor-parallel-size"),
    ],
)
def test_refuses_what_would_make_it_another_job(read, text, named):
    [fault] = read(text, name="input", status=2)["diagnostics"]
    assert fault["rule"] == "input.unsupported"
    assert named in fault["message"]


def test_slurms_directives_may_name_the_gpu_or_be_variables(read):
    report = read(f"#SBATCH --nodes=2\n#SBATCH --gres=gpu:H200:4\n{GPT}")
    assert report["plan"]["cluster"] == {"nodes": 2, "gpus_per_node": 4, "gpu": "h200"}
    assert "cluster.nodes" in read(f"#SBATCH --nodes=${{NODES}}\n{GPT}")["missing"]


def test_deepspeed_computes_in_fp32_unless_it_is_told(read):
    config = '{"train_batch_size": 8, "bf16": {"enabled": %s}}'
    assert read(config % "false", name="ds.json")["plan"]["workload"]["dtype"] == "fp32"
    assert "workload.dtype" in read(config % '"auto"', name="ds.json")["missing"]


def test_brackets_without_end_are_refused(read):
    [fault] = read("a=(" * 100_000, name="recipe.py", status=2)["diagnostics"]
    assert fault["rule"] == "input.limit"


def test_deepspeeds_auto_is_derived_or_missing(read):
    config = {
        "train_batch_size": 64,
        "train_micro_batch_size_per_gpu": "auto",
        "gradient_accumulation_steps": 2,
        "bf16": {"enabled": "auto"},
        "zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}},
    }
    text = json.dumps(config, indent="\t")
    assert {"layout.micro_batch_size", "layout.dp"} <= set(read(text, name="ds.json")["missing"])
    assert read(text, "--set", "cluster.gpus=8", name="ds.json")["plan"]["layout"] == {
        **{"dp": 8, "zero": 3, "micro_batch_size": 4, "offload_optimizer": True}
    }


def test_automodels_interleaving_needs_the_model(read):
    config = """
        model: {pretrained_model_name_or_path: %s}
        step_scheduler: {global_batch_size: 32, local_batch_size: 4}
        distributed:
          dp_size: none
          pp_size: 2
          pipeline: {pp_schedule: interleaved1f1b, pp_microbatch_size: 2, layers_per_stage: 10}
    """
    known = read(config % "meta-llama/Llama-3.3-70B-Instruct", name="recipe.yaml")
    assert known["plan"]["layout"]["virtual_stages"] == 4
    other = read(config % "meta-llama/Llama-Guard-3-8B", name="recipe.yaml")
    assert {"model", "layout.virtual_stages"} <= set(other["missing"])


def test_flags_that_wait_in_a_variable_and_no_guess_at_the_data_ranks(read):
    report = read(
        'ARGS="--tensor-model-parallel-size 2 --micro-batch-size 2 --global-batch-size 64"'
    )
    assert report["plan"]["layout"]["tp"] == 2
    assert "layout.dp" in report["missing"]


def test_an_incomplete_model_is_kept_as_a_comment(read):
    report = read("python pretrain_gpt.py --num-layers 2 --hidden-size 64 --num-attention-heads 4")
    assert "model" not in report["plan"]
    assert "model.vocab" in report["missing"]
    assert "#   hidden: 64" in report["text"]


@pytest.mark.parametrize(
    ("script", "status", "rule", "line"),
    [
        ("ls -l\n", 2, "input.unrecognized", None),
        ("", 2, "input.unrecognized", None),
        ("\nvllm serve 'm -tp 2\n", 2, "input.syntax", 2),
        ("vllm serve m \\\n  -tp two", 2, "input.type", 2),
        ("vllm serve m -tp 2\nvllm serve m -tp 4", 0, "input.import", 1),
        ("torchrun --nproc_per_node 8 x.py \\\n --ulysses_degree 3", 0, "input.import", 2),
        ("A=aa\n" + "A=$A$A\n" * 40, 2, "input.limit", None),
        ("A='eval $A'; eval $A", 2, "input.limit", None),
    ],
)
def test_faults_point_into_the_script(read, script, status, rule, line):
    [fault] = read(script, status=status)["diagnostics"]
    assert (fault["rule"], fault["line"]) == (rule, line)


SERVE = "vllm serve Qwen/Qwen3-8B"


@pytest.mark.parametrize(
    "script",
    [
        f"small() {{ TP=2; }}; big() {{ TP=8; }}; small; {SERVE} -tp $TP",
        f"TP=8; run() {{ {SERVE} -tp $TP; }}; TP=2; run",
        f'function run\n{{\n  local n=$1\n  {SERVE} -tp "$n"\n}}\nrun 2',
        f'run() {{ {SERVE} "$@"; }}; run -tp 2',
        f"TP=2; f() {{ local TP=8; f; }}; f; {SERVE} -tp $TP",
        f"TP=2; (TP=8); TP=4 ls; TP=8 {SERVE} -tp $TP",
        f"TP=8; unset TP; {SERVE} -tp ${{TP:-2}}",
        f"TP=2; big() {{ TP=8; }}; [ $TP = 1 ] && big; (cd somewhere && {SERVE} -tp $TP)",
        f"TP=2 bash -c '{SERVE} -tp $TP'",
        f"\ufeffTP=2\n{SERVE} -tp ${{TP:-1}}",
        f"{SERVE} --tensor-parallel-size 8 -tp 2",
    ],
)
def test_a_variable_has_the_value_that_the_shell_would_give_it(read, script):
    assert read(script)["plan"]["layout"]["tp"] == 2


def test_functions_that_multiply_without_end_are_refused(read):
    script = "".join(f"f{i}() {{ f{i + 1}; f{i + 1}; }}\n" for i in range(60)) + "f0"
    assert read(script, status=2)["diagnostics"][0]["rule"] == "input.limit"


@pytest.mark.parametrize(
    "start",
    [
        "#SBATCH -N2\n#SBATCH --gres=tmpfs:100,gpu:4,ssd:1\n",
        "#SBATCH -N 2 --ntasks-per-node=2\n#SBATCH --gpus-per-task=2\n",
        "#SBATCH --nodes=2\n#SBATCH --gpus=8\n",
        "srun -N 2 --gres=gpu:4 ",
    ],
)
def test_slurm_asks_for_gpus_in_many_ways(read, start):
    report = read(start + GPT, "--set", "cluster.gpu=h100")
    assert report["plan"]["cluster"] == {"nodes": 2, "gpus_per_node": 4, "gpu": "h100"}
    assert report["diagnostics"] == []


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (f"#SBATCH --nodes=2\n{GPT}", "how many GPUs"),
        ('ARGS="--num-layers 2"', "no launch command"),
        (
            '{"train_batch_size": 8, "activation_checkpointing": {"partition_activations": false}}',
            "every layer",
        ),
        (
            "ModelParallelStrategy(data_parallel_size=2)\nLoad(batch_size=8)\nLoad(batch_size=64)",
            "batch_size",
        ),
    ],
)
def test_a_guess_is_named(read, text, named):
    [warning] = read(text, name="input")["diagnostics"]
    assert named in warning["message"]


def test_values_in_the_frameworks_own_shorthand(read):
    shared = (
        f"{LLAMA} --ffn-hidden-size 128 --num-experts 8 --moe-shared-expert-intermediate-size 256"
    )
    report = read(f"{shared} --max-position-embeddings 999 --clip-grad 0")
    assert report["plan"]["model"]["shared_experts"] == 2
    assert report["unused"] == ["--max-position-embeddings"]
    assert "clip_norm" not in report["plan"]["workload"]
    for written, tokens in [("32k", 32000), ("32K", 32768)]:
        workload = read(f"{SERVE} --max-model-len {written}")["plan"]["workload"]
        assert workload["seq_len"] + workload["output_len"] == tokens
    sampling = read("fastvideo generate --num-gpus 2 --sp-size 2 --guidance-scale 5")["plan"]
    assert (sampling["layout"]["ulysses"], sampling["workload"]["guidance"]) == (2, True)
