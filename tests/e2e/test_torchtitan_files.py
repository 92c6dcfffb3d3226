"""torchtitan's recipes, TOML files and flags are read as it would run them, or refused by name."""

import pytest
import yaml

NODE = ["--set", "cluster.gpu=h100", "--set", "cluster.gpus=8"]
TOML = """
[model]
name = "llama3"
flavor = "8B"
[training]
local_batch_size = 4
seq_len = 2048
"""
RECIPES = """
from elsewhere import their_recipe

SHARDS = 2


def base(seq_len: int = 4096) -> Trainer.Config:
    parallelism = ParallelismConfig(tensor_parallel_degree=2, data_parallel_shard_degree=-1)
    model = build_model_config("8B", seq_len=seq_len, parallelism=parallelism)
    tokens = 2 * model.max_context_length
    return Trainer.Config(
        hf_assets_path="./assets/hf/Llama-3.1-8B",
        model=model,
        parallelism=parallelism,
        training=TrainingConfig(
            max_context_length=model.max_context_length,
            num_tokens_per_microbatch_per_dp_rank=tokens,
        ),
    )


def _with_context(degree, *, kernels) -> Trainer.Config:
    config = base(8192)
    config.parallelism.context_parallel_degree = degree
    return apply_transforms(config, [ContextParallelTransform(inner_attention_map=kernels)])


def long() -> Trainer.Config:
    return _with_context(2, kernels={VarlenInnerAttention: UlyssesVarlenInnerAttention})


def replaced() -> Trainer.Config:
    config = base()
    config.parallelism = ParallelismConfig(
        data_parallel_replicate_degree=4, data_parallel_shard_degree=SHARDS
    )
    return config


def adapted() -> Trainer.Config:
    return apply_transforms(base(), [LoRATransform(rank=32)])


def perhaps() -> Trainer.Config:
    config = base()
    if os.environ.get("WIDE"):
        config.parallelism.tensor_parallel_degree = 8
    return config


def doubled() -> Trainer.Config:
    config = base()
    config.parallelism.tensor_parallel_degree *= 2
    return config


def untransformed() -> Trainer.Config:
    config = base()
    config.parallelism.context_parallel_degree = 2
    return config


def converted() -> Trainer.Config:
    return apply_transforms(base(), [LMHeadFP32OutputConverter.Config()])


def borrowed() -> Trainer.Config:
    config = their_recipe()
    config.parallelism.tensor_parallel_degree = 2
    return config
"""


@pytest.fixture
def read(meshwright, tmp_path):
    def read(name, text, *options, status=0):
        (tmp_path / name).write_text(text)
        report = meshwright.json("import", name, *NODE, *options, status=status)
        return report | (yaml.safe_load(report["plan"]) if status == 0 else {})

    return read


def errors_of(report) -> str:
    return "\n".join(
        each["message"] for each in report["diagnostics"] if each["severity"] == "error"
    )


@pytest.mark.parametrize(
    ("recipe", "layout", "workload"),
    [
        ("base", {"dp_shard": 4, "tp": 2}, {"seq_len": 4096, "global_batch": 8}),
        (
            "long",
            {"dp_shard": 2, "ring": 1, "ulysses": 2, "tp": 2},
            {"seq_len": 8192, "global_batch": 4},
        ),
        ("replaced", {"dp_replicate": 4, "dp_shard": 2}, {"seq_len": 4096, "global_batch": 16}),
        (
            "adapted",
            {"dp_shard": 4, "tp": 2},
            {"seq_len": 4096, "global_batch": 8, "lora": {"rank": 32}},
        ),
    ],
)
def test_a_recipes_names_and_calls_are_followed(read, recipe, layout, workload):
    plan = read("recipes.py", RECIPES, "--recipe", recipe)
    assert plan["layout"] == layout | {"zero": 3, "micro_batch_size": 2, "recompute": "selective"}
    assert plan["workload"] == workload | {"clip_norm": 1}
    assert (plan["model"], plan["diagnostics"]) == ("llama3-8b", [])


@pytest.mark.parametrize("recipe", ["perhaps", "doubled"])
def test_what_only_running_a_recipe_tells_is_missing(read, recipe):
    assert "layout.tp" in read("recipes.py", RECIPES, "--recipe", recipe)["missing"]


@pytest.mark.parametrize(
    ("recipe", "named"), [("converted", "LMHeadFP32OutputConverter"), ("borrowed", "their_recipe")]
)
def test_what_a_recipe_adds_to_the_job_is_refused_by_name(read, recipe, named):
    assert named in errors_of(read("recipes.py", RECIPES, "--recipe", recipe, status=2))


def test_context_parallelism_needs_its_transform(meshwright, tmp_path):
    (tmp_path / "recipes.py").write_text(RECIPES)
    meshwright("import", "recipes.py", "--recipe", "long", *NODE)
    one = RECIPES[: RECIPES.index("def _with_context")]
    (tmp_path / "one.py").write_text(one.replace("tensor_parallel", "context_parallel"))
    report = meshwright.json("check", "one.py", "--numeric", "off", *NODE, status=1)
    assert "ContextParallelTransform" in errors_of(report)


def test_calls_that_double_without_end_are_refused(read):
    calls = "".join(f"def _f{n}():\n    _f{n + 1}()\n    _f{n + 1}()\n" for n in range(30))
    text = calls + "def recipe() -> Trainer.Config:\n    return _f0()\n"
    assert read("recipe.py", text, status=2)["diagnostics"][0]["rule"] == "input.limit"


@pytest.mark.parametrize(
    ("section", "recompute", "share"),
    [
        ("", "full", 0.5),
        ('mode = "selective"\nselective_ac_option = "op"', "per_op", 1),
        ('mode = "selective"\nselective_ac_option = "4"', "full", 0.25),
        ('mode = "full"\nselective_ac_option = "op"', "full", 1),
        ('mode = "none"\nselective_ac_option = "2"', "none", 1),
    ],
)
def test_selective_in_toml_is_what_its_option_says(read, section, recompute, share):
    layout = read("job.toml", f"{TOML}[activation_checkpoint]\n{section}\n")["layout"]
    assert (layout["recompute"], layout.get("recompute_layers", 1)) == (recompute, share)


@pytest.mark.parametrize("policy", ["default", "always", "never"])
def test_a_pipeline_keeps_weights_and_gradients_whole(read, policy):
    section = f'pipeline_parallel_degree = 2\nfsdp_reshard_after_forward = "{policy}"'
    assert read("job.toml", f"{TOML}[parallelism]\n{section}\n")["layout"]["zero"] == 1


@pytest.mark.parametrize(
    ("lines", "named"),
    [
        ("enable_cpu_offload = true", "enable_cpu_offload"),
        ('dtype = "float16"', "training.dtype"),
        ('[activation_checkpoint]\nmode = "memory_budget"', "activation_checkpoint.mode"),
        (
            "global_batch_size = 32\n[parallelism]\npipeline_parallel_degree = 2",
            "global_batch_size",
        ),
        (
            '[parallelism]\npipeline_parallel_degree = 2\npipeline_parallel_schedule = "LoopedBFS"',
            "LoopedBFS",
        ),
    ],
)
def test_what_a_plan_cannot_say_is_refused_by_name(read, lines, named):
    assert named in errors_of(read("job.toml", f"{TOML}{lines}\n", status=2))


def test_a_shipped_recipe_is_known_by_its_name(read):
    command = "torchrun --nproc_per_node 8 -m torchtitan.train --module llama3 --config "
    plan = read("run.sh", command + "llama3_70b --training.seq_len 4096")
    assert (plan["model"], plan["layout"]["tp"], plan["workload"]["seq_len"]) == (
        "llama3-70b",
        8,
        4096,
    )
    assert "--config" in errors_of(read("run.sh", command + "ours", status=2))


@pytest.mark.parametrize("name", ["job.toml", "run.sh"])
def test_an_earlier_release_is_offered_only_what_it_has(meshwright, tmp_path, name):
    (tmp_path / "job.toml").write_text(TOML)
    (tmp_path / "run.sh").write_text("MODULE=llama3 CONFIG=llama3_8b ./run_train.sh\n")
    report = meshwright.json("plan", name, *NODE, "--ignore-layout", "-o", "best.yaml")
    layouts = [each["layout"] for each in report["plans"] + report["pareto"]]
    assert {each["recompute"] for each in layouts} <= {"none", "per_op", "full"}
    assert {each["ulysses"] for each in layouts} == {1}
    meshwright("export", "best.yaml", "--into", name, "-o", name)
    assert (
        meshwright.json("ranks", name, *NODE)["layout"]
        == meshwright.json("ranks", "best.yaml")["layout"]
    )
