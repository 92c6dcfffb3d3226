"""`meshwright plan`."""

import json
import resource
import signal

import pytest
import yaml

JOB = {
    "model": "llama3-8b",
    "cluster": {"gpu": "h100"},
    "workload": {"seq_len": 4096, "global_batch": 16},
}


def test_plans_are_ranked(meshwright, write_plan):
    report = meshwright.json("plan", write_plan(**JOB), "--top", 3)
    assert 0 < report["costed"] < report["candidates"]
    assert len(report["plans"]) == 3
    times = [plan["step_time_s"] for plan in report["plans"]]
    # The first is the simplest of those within 2% of the fastest.
    assert times[1:] == sorted(times[1:])
    assert times[0] <= 1.02 * times[1]
    for plan in report["plans"]:
        layout = plan["layout"]
        assert layout["pp"] * layout["dp"] * layout["sp"] * layout["tp"] == 8
        assert 0 < plan["memory_bytes"] < 80 * 2**30
        assert 0 < plan["mfu"] < 1


def test_exhaustive_costs_every_candidate_and_agrees(meshwright, write_plan):
    plan = write_plan(**JOB, layout={"tp": 2})
    exhaustive = meshwright.json("plan", plan, "--exhaustive")
    assert exhaustive["costed"] == exhaustive["candidates"]
    assert exhaustive["plans"] == meshwright.json("plan", plan)["plans"]


def test_text_is_a_table_with_a_row_for_each_plan(meshwright, write_plan):
    lines = meshwright("plan", write_plan(**JOB), "--top", 3).stdout.splitlines()
    table = lines[4 : lines.index("", 4)]
    assert [line[2] for line in table if line[2] != " "] == ["1", "2", "3"]
    assert "The fastest in less memory:" in lines
    assert any(line.startswith(("1 beats 2 by", "1 ties with 2", "2 is ")) for line in lines)


def test_a_long_layout_wraps_to_100_columns_and_loses_no_word(meshwright, write_plan):
    layout = {"pp": 4, "dp_replicate": 2, "dp_shard": 4, "ulysses": 2, "ring": 2, "tp": 2}
    job = {"model": "llama3-70b", "workload": {"seq_len": 8192, "global_batch": 512}}
    plan = write_plan(**job, cluster={"gpu": "h100", "nodes": 32}, layout=layout)
    lines = meshwright("plan", plan, "--top", 1, "-o", "best.yaml").stdout.splitlines()
    table = lines[4 : lines.index("", 4)]
    assert len(table) > 1
    assert max(map(len, table)) <= 100
    whole = meshwright("explain", "best.yaml").stdout.splitlines()[2].removeprefix("as ")
    assert whole in " ".join(line.strip() for line in table)


def test_the_savings_add_up_to_the_winners_lead(meshwright, write_plan):
    report = meshwright.json("plan", write_plan(**JOB))
    first, second = (plan["step_time_s"] for plan in report["plans"][:2])
    assert sum(report["savings_s"].values()) == pytest.approx(second - first)
    assert report["pareto"][0] == report["plans"][0]


@pytest.mark.parametrize("framework", ["megatron", "torchtitan", "deepspeed", "lightning"])
def test_the_winner_passes_its_frameworks_rules(meshwright, write_plan, framework):
    meshwright("plan", write_plan(**JOB, framework=framework), "-o", "best.yaml")
    meshwright("check", "best.yaml", "--numeric", "off")


def test_a_written_key_overrides_what_a_framework_offers(meshwright, write_plan):
    def stages(**layout):
        report = meshwright.json("plan", write_plan(**JOB, framework="megatron", layout=layout))
        return {plan["layout"]["zero"] for plan in report["plans"]}

    assert stages() <= {0, 1}
    assert stages(zero=3) == {3}


def test_expectations_bound_the_search(meshwright, write_plan):
    job = JOB | {"cluster": {"gpu": "h100", "nodes": 2, "gpus_per_node": 2}}
    plan = write_plan(**job, expect={"max_memory": "60GiB", "within_node": ["fsdp"]})
    plans = meshwright.json("plan", plan, "-o", "best.yaml")["plans"]
    assert all(each["reserved_bytes"] <= 60 * 2**30 for each in plans)
    meshwright("check", "best.yaml", "--numeric", "off")

    plan = write_plan(**job, expect={"min_mfu": 0.99})
    assert meshwright.faults("plan", plan, status=1) == [("expect.min_mfu", 4)]


def test_layouts_that_the_wiring_gets_wrong_are_left_out(meshwright, write_plan):
    plan = write_plan(**JOB, wiring={"data_rank": "rank // tp_size"})
    layouts = [each["layout"] for each in meshwright.json("plan", plan)["plans"]]
    assert {(layout["pp"], layout["sp"]) for layout in layouts} == {(1, 1)}


def test_weights_too_large_for_the_gpu_are_streamed(meshwright, write_plan):
    workload = {"kind": "denoise", "latent": [5, 30, 52], "global_batch": 1, "steps": 10}
    model = {"from": "wan2.1-14b", "parts": ["transformer"]}
    plan = write_plan(model=model, cluster={"gpu": "l4", "gpus": 1}, workload=workload)
    [best] = meshwright.json("plan", plan)["plans"]
    assert best["layout"]["offload"] == "layerwise"
    assert best["latency_s"] == pytest.approx(10 * best["step_time_s"])


def test_when_nothing_fits_it_says_what_would(meshwright, write_plan):
    job = JOB | {"cluster": {"gpu": "h100", "gpus": 1}}
    plan = write_plan(**job, layout={"offload": "none", "offload_optimizer": False})
    [found] = meshwright.json("plan", plan, status=1)["diagnostics"]
    assert "more than the" in found["message"]
    assert "leave `offload` open" in found["help"]
    assert "use 2 GPUs" in found["help"] or "use 4 GPUs" in found["help"]


def test_advice_names_the_cause_and_no_more_gpus_than_it_takes(meshwright, write_plan):
    def advice(model, nodes, **workload):
        workload |= {"seq_len": 4096, "global_batch": 64}
        plan = write_plan(model=model, cluster={"gpu": "h100", "nodes": nodes}, workload=workload)
        return meshwright.json("plan", plan, status=1)["diagnostics"][0]["help"]

    assert advice("llama3-8b", 1, extra_memory="78GiB").endswith("lower `extra_memory`")
    assert advice("llama3-405b", 3).endswith("use 32 GPUs")


def test_layers_that_no_few_chunks_divide_are_still_interleaved(meshwright, write_plan):
    job = JOB | {"model": {"from": "llama3-8b", "layers": 22, "vocab": 1024}}
    plan = write_plan(**job, layout={"pp": 2, "dp": 1, "ring": 1, "ulysses": 1})
    listed = meshwright.json("plan", plan, "--top", 200)["plans"]
    assert {1, 2, 3, 4, 11} <= {each["layout"]["virtual_stages"] for each in listed}


def test_the_written_winner_is_explained_alike_and_passes_check(meshwright, write_plan):
    plan = write_plan(**JOB, layout={"pp": 2})
    best = meshwright.json("plan", plan, "-o", "best.yaml")["plans"][0]
    assert best["layout"]["pp"] == 2

    explained = meshwright.json("explain", "best.yaml")
    assert {key: explained[key] for key in best} == best

    checked = meshwright.json("check", "best.yaml")
    assert checked["skipped"] == []
    assert checked["parity"]["ok"]
    assert checked["parity"]["ranks"] == 8


def test_the_written_winner_needs_no_config_json(meshwright, write_plan, llama_config, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(llama_config))
    plan = write_plan(**JOB | {"model": "config.json"})
    best = meshwright.json("plan", plan, "-o", "elsewhere/best.yaml")["plans"][0]
    config.unlink()
    assert yaml.safe_load((tmp_path / "elsewhere/best.yaml").read_text())["model"]["layers"] == 4
    assert meshwright.json("explain", "elsewhere/best.yaml")["step_time_s"] == best["step_time_s"]


@pytest.mark.parametrize(
    ("changes", "status", "fault"),
    [
        (
            {"model": "llama3-405b", "cluster": {"gpu": "l4", "gpus": 1}},
            1,
            ("memory.nothing_fits", 2),
        ),
        ({"layout": {"tp": 3}}, 1, ("mesh.no_layout", 4)),
        ({"workload": {"seq_len": 4096}}, 2, ("input.missing_key", 3)),
    ],
)
def test_a_failed_search_writes_nothing(meshwright, write_plan, tmp_path, changes, status, fault):
    plan = write_plan(**JOB | changes)
    assert meshwright.faults("plan", plan, "-o", "best.yaml", status=status) == [fault]
    assert list(tmp_path.iterdir()) == [plan]


def test_a_write_that_fails_halfway_leaves_the_old_file(meshwright, write_plan, tmp_path):
    def allow_only_short_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))

    plan = write_plan(**JOB)
    best = tmp_path / "best.yaml"
    best.write_text("layout: {dp: 2}")
    faults = meshwright.faults(
        "plan", plan, "-o", best, status=2, preexec_fn=allow_only_short_files
    )
    assert faults == [("input.file", None)]
    assert best.read_text() == "layout: {dp: 2}"
    assert set(tmp_path.iterdir()) == {plan, best}


def test_two_plans_cannot_share_one_output(meshwright, write_plan, tmp_path):
    plan = write_plan(**JOB)
    meshwright("plan", plan, plan, "-o", "best.yaml", status=2)
    assert list(tmp_path.iterdir()) == [plan]


def test_the_example_of_the_readme_is_planned(meshwright, examples):
    assert (
        meshwright.json("plan", examples / "llama3-70b.yaml", "--top", 1)["plans"][0]["mfu"] > 0.3
    )
