"""`measured` with the output of Megatron, torchtitan and the Trainer, and errors of one group."""

import pytest

JOB = {
    "model": "llama3-8b",
    "cluster": {"gpu": "h100"},
    "workload": {"seq_len": 4096, "global_batch": 32},
}


def megatron_log(tp=2, hidden=4096, **others):
    arguments = {
        "context_parallel_size": 1,
        "data_parallel_size": 8 // tp,
        "encoder_seq_length": 512,
        "expert_tensor_parallel_size": tp,
        "ffn_hidden_size": 14336,
        "global_batch_size": 32,
        "hidden_size": hidden,
        "micro_batch_size": 1,
        "pipeline_model_parallel_size": 1,
        "recompute_granularity": None,
        "seq_length": 4096,
        "sequence_parallel": True,
        "tensor_model_parallel_size": tp,
        "use_distributed_optimizer": True,
        "virtual_pipeline_model_parallel_size": None,
        "num_layers": 32,
        "num_experts": None,
        "fp8": None,
    } | others
    lines = [f"  {name} {'.' * (48 - len(name))} {value}" for name, value in arguments.items()]
    for step, time in enumerate([31000.0, 9000.0, 2500.0, 2400.0, 2600.0], 1):
        lines.append(
            f" [2026-01-05 10:00:0{step}] iteration {step:8d}/     100 |"
            f" consumed samples: {32 * step:12d} | elapsed time per iteration (ms): {time} |"
            " global batch size:    32 | lm loss: 9.1E+00 |"
        )
    lines += [
        f"[Rank {rank}] (after 1 iterations) memory (MB) | allocated: 30000.00"
        f" | max allocated: {peak} | reserved: 60000.00 | max reserved: 60000.00"
        for rank, peak in enumerate(["51200.00", "50000.00"])
    ]
    return "\n".join(lines) + "\n"


def torchtitan_log():
    prefix = "[rank0]:[titan] 2026-01-05 10:00:00,120 - root - INFO - "
    lines = [
        "Building device mesh with parallelism: pp=1, dp_replicate=1, dp_shard=4, cp=1, tp=2, ep=1"
    ]
    for step, rate in enumerate(["512", "6,000", "6,553.6", "6,553.6", "7,000"], 1):
        lines.append(
            f"\x1b[31mstep: {step:2}  \x1b[32mloss:  9.1  \x1b[36mmemory: 47.10GiB(59.5%)  "
            f"\x1b[34mtps: {rate}  \x1b[36mtflops: 300.1\x1b[39m"
        )
    lines.append("validate step:  5  loss:  9.0  memory: 20GiB(25%)  tps: 30,000")
    return "".join(f"{prefix}{line}\n" for line in lines)


def trainer_log():
    text = "{'loss': 2.1, 'epoch': 0.1}\n"
    text += "".join(
        f"\rLoading checkpoint shards: {25 * i}%|██| {i}/4 [00:09<00:09,  9.00s/it]"
        for i in (1, 2, 3, 4)
    )
    for step, rate in enumerate(
        ["20.00s/it", " 6.00s/it", " 2.50s/it", " 2.40s/it", " 2.60s/it"], 1
    ):
        text += f"\r{step:3}%|▏   | {step}/100 [00:30<03:40, {rate}]"
    text += "".join(f"\r{10 * i}%|█ | {i}/10 [00:01<00:01,  8.00it/s]" for i in range(1, 10))
    return text + "\n{'train_runtime': 400.0, 'train_steps_per_second': 0.25}\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("framework", "log", "layout"),
    [
        ("megatron", megatron_log(), {"dp": 4, "tp": 2, "zero": 1}),
        ("torchtitan", torchtitan_log(), {"dp_shard": 4, "tp": 2}),
        ("transformers", trainer_log(), {"dp_shard": 8}),
    ],
)
def test_the_logged_layout_is_predicted_at_its_steady_step(
    meshwright, write_plan, tmp_path, framework, log, layout, line_end
):
    (tmp_path / "train.log").write_text(log, newline=line_end)
    plan = write_plan(**JOB, framework=framework, layout=layout, measured="train.log")
    report = meshwright.json("explain", plan)
    assert report["step_time_s"] == pytest.approx(2.5)
    assert report["time_range_s"][1] < 1.03 * 2.5
    if framework == "megatron":
        assert report["memory_bytes"] == pytest.approx(50 * 2**30)


def test_a_log_is_of_its_own_layout_and_not_of_the_plans(meshwright, write_plan, tmp_path):
    (tmp_path / "train.log").write_text(megatron_log(tp=4))
    job = JOB | {"framework": "megatron", "layout": {"dp": 8, "zero": 1}}
    written = {"layout": {"dp": 2, "tp": 4, "zero": 1}, "step_time": "2.5s"}
    from_log, from_keys = (
        meshwright.json("explain", write_plan(**job, measured=[each]))
        for each in ("train.log", written)
    )
    assert from_log["step_time_s"] == pytest.approx(from_keys["step_time_s"])


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("Traceback (most recent call last):\n", "no line of it times"),
        (megatron_log() + megatron_log(tp=4), "a second run"),
        (megatron_log(hidden=1024), "another job"),
        (megatron_log(num_layers=8), "`model.layers` is 8"),
        (megatron_log(fp8="hybrid"), "matmul_dtype"),
        (trainer_log(), "which layout"),
    ],
)
def test_a_log_that_leaves_doubt_is_refused(meshwright, write_plan, tmp_path, log, words):
    (tmp_path / "train.log").write_text(log)
    [found] = meshwright.json("plan", write_plan(**JOB, measured="train.log"), status=2)[
        "diagnostics"
    ]
    assert found["rule"] == "input.measured"
    assert words in found["message"]


def test_a_log_that_names_no_layout_can_be_given_one(meshwright, write_plan, tmp_path):
    (tmp_path / "train.log").write_text(trainer_log())
    measured = {"file": "train.log", "layout": {"dp_shard": 8}}
    assert meshwright.json("plan", write_plan(**JOB, measured=measured))["plans"]


def test_an_error_in_one_groups_traffic_corrects_that_traffic(meshwright, write_plan):
    def step(layout, nvlink="450GB/s", **more):
        cluster = {"gpu": {"from": "h100", "nvlink": nvlink}}
        workload = {"seq_len": 16384, "global_batch": 32}
        plan = write_plan(**JOB | {"cluster": cluster, "workload": workload}, layout=layout, **more)
        return meshwright.json("explain", plan)["step_time_s"]

    def split(tp):
        return {"pp": 8 // tp, "tp": tp}

    runs = [{"layout": split(tp), "step_time": f"{step(split(tp), '120GB/s')}s"} for tp in (1, 2)]
    assert step(split(8), measured=runs) == pytest.approx(step(split(8), "120GB/s"), rel=0.15)
    assert step(split(8), "120GB/s") > 1.4 * step(split(8))


def step_from(meshwright, write_plan, log, **sections):
    (meshwright.folder / "train.log").write_text(log)
    return meshwright.json("explain", write_plan(**JOB, **sections, measured="train.log"))[
        "step_time_s"
    ]


@pytest.mark.parametrize("title", ["Map (num_proc=8): ", ""])
def test_a_bar_before_training_is_not_taken_for_it(meshwright, write_plan, title):
    rate = "9.00s/it" if title else "1.60s/it"
    before = "".join(f"\r{title}{i}%|█| {i}/50 [00:09<00:09,  {rate}]" for i in range(1, 9))
    log = before + "\n" + trainer_log()
    assert step_from(meshwright, write_plan, log, layout={"dp_shard": 8}) == pytest.approx(2.5)


def test_the_trainers_state_gives_its_mean_step(meshwright, write_plan):
    state = '{\n  "log_history": [{"train_runtime": 250.0, "train_steps_per_second": 0.4}]\n}'
    assert step_from(meshwright, write_plan, state, layout={"dp_shard": 8}) == pytest.approx(2.5)


def test_the_mesh_of_an_older_torchtitan_is_read(meshwright, write_plan):
    steps = torchtitan_log().split("\n", 1)[1]
    older = "Building 2-D device mesh with ['dp_shard', 'tp'], [4, 2]\n" + steps
    other = {"framework": "torchtitan", "layout": {"dp_shard": 8}}
    from_older = step_from(meshwright, write_plan, older, **other)
    assert (
        from_older
        == step_from(meshwright, write_plan, torchtitan_log(), **other)
        != pytest.approx(2.5)
    )


@pytest.mark.parametrize(
    ("arguments", "layout"),
    [
        (
            {"recompute_granularity": "selective", "recompute_modules": ["mlp", "layernorm"]},
            {"recompute": ["mlp", "norms"]},
        ),
        (
            {
                "recompute_granularity": "full",
                "recompute_method": "block",
                "recompute_num_layers": 8,
            },
            {"recompute": "full", "recompute_layers": 0.25},
        ),
        (
            {"use_megatron_fsdp": True, "data_parallel_sharding_strategy": "optim_grads_params"},
            {"zero": 3},
        ),
    ],
)
def test_megatrons_arguments_say_what_it_recomputes_and_shards(
    meshwright, write_plan, arguments, layout
):
    layout = {"dp": 4, "tp": 2, "zero": 1} | layout
    step = step_from(
        meshwright, write_plan, megatron_log(**arguments), framework="megatron", layout=layout
    )
    assert step == pytest.approx(2.5)
