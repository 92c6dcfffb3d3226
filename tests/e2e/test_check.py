"""`meshwright check`."""

import json
import os

import pytest


def test_every_rank_of_an_awkward_layout_equals_the_oracle(meshwright, examples):
    report = meshwright.json("check", examples / "tiny-four-ranks.yaml")
    assert report["ok"]
    assert report["diagnostics"] == []
    assert report["skipped"] == []

    parity = report["parity"]
    assert parity["ran"]
    assert parity["ok"]
    assert not parity["twin"]
    assert parity["ranks"] == 4
    # Outputs, loss and norm; then a gradient and an update for nine weights a layer and two more.
    assert parity["tensors"] == 3 + 2 * (3 * 9 + 2)
    assert 0 < parity["max_abs_diff"] < 1e-4
    assert parity["mismatched"] == parity["missing"] == []
    assert "simulate_s" in parity


def test_the_number_of_threads_changes_no_bit(meshwright, write_plan, tmp_path):
    plan = write_plan(
        model="llama3-70b",
        workload={"seq_len": 8192, "global_batch": 256},
        layout={"pp": 4, "dp": 32, "tp": 4},
    )

    def gradients(threads):
        variables = os.environ | {"OMP_NUM_THREADS": str(threads), "MKL_DYNAMIC": "false"}
        meshwright("check", plan, "--save", threads, env=variables)
        return (tmp_path / f"{threads}/grads.safetensors").read_bytes()

    assert gradients(1) == gradients(3)


def test_rounding_in_a_deep_twin_leaves_room_in_the_tolerance(meshwright, write_plan):
    plan = write_plan(
        model="deepseek-v3",
        workload={"seq_len": 4096, "global_batch": 4096},
        layout={"pp": 16, "dp": 128, "ep": 64},
    )
    assert meshwright.json("check", plan, "--numeric", "on")["parity"]["tolerance_used"] < 0.5


def test_a_layout_alone_names_what_was_skipped(meshwright, write_plan):
    report = meshwright.json("check", write_plan(layout={"tp": 2}))
    assert report["ok"]
    assert set(report["skipped"]) == {"shape", "data", "placement", "schedule", "memory", "parity"}
    assert not report["parity"]["ran"]


def test_numeric_off_skips_parity_and_says_so(meshwright, write_plan, tiny):
    plan = write_plan(**tiny, layout={"tp": 2})
    assert "parity" in meshwright.json("check", plan, "--numeric", "off")["skipped"]
    assert "parity: `--numeric off`" in meshwright("check", plan, "--numeric", "off").stdout


def test_all_faults_are_reported_together(meshwright, write_plan, tiny):
    plan = write_plan(**tiny, cluster={"gpu": "h100"}, layout={"pp": 4, "dp": 3})
    assert set(meshwright.faults("check", plan, status=1)) == {
        ("mesh.world_size", 4),
        ("shape.stages", 4),
        ("data.batch", 2),
    }
    assert meshwright("check", plan, status=1).stdout.startswith("failed: 3 errors")


def test_a_large_model_that_does_not_fit_is_still_simulated_as_its_twin(meshwright, write_plan):
    plan = write_plan(
        model="llama3-70b",
        cluster={"gpu": "h100"},
        workload={"seq_len": 8192, "global_batch": 8},
        layout={"tp": 8},
    )
    report = meshwright.json("check", plan, status=1)
    assert [found["rule"] for found in report["diagnostics"]] == ["memory.does_not_fit"]
    assert report["parity"]["twin"]
    assert report["parity"]["ok"]


def test_a_warning_does_not_fail(meshwright, write_plan, tiny):
    cluster = {"gpu": "h100", "nodes": 2, "gpus_per_node": 2}
    plan = write_plan(**tiny, cluster=cluster, layout={"tp": 4})
    [found] = meshwright.json("check", plan, "--numeric", "off")["diagnostics"]
    assert (found["rule"], found["severity"]) == ("placement.tp_spans_nodes", "warning")
    assert found["ranks"] == [0, 2]


def test_a_config_is_found_beside_its_plan_and_warns_of_what_is_left_out(
    meshwright, write_plan, llama_config, tmp_path
):
    (tmp_path / "job/model").mkdir(parents=True)
    config = llama_config | {"attention_dropout": 0.1}
    (tmp_path / "job/model/config.json").write_text(json.dumps(config))
    plan = write_plan("job/plan.yaml", model="model")
    assert meshwright.faults("check", plan, status=0) == [("shape.not_modelled", 1)]


def test_save_without_a_simulation_is_refused(meshwright, write_plan, tmp_path):
    plan = write_plan(layout={"tp": 2})
    faults = meshwright.faults("check", plan, "--save", "saved", status=2)
    assert faults == [("input.nothing_to_save", None)]
    assert list(tmp_path.iterdir()) == [plan]


def test_a_save_that_cannot_finish_leaves_no_file(meshwright, write_plan, tiny, tmp_path):
    in_the_way = tmp_path / "saved/grads.safetensors"
    in_the_way.mkdir(parents=True)
    faults = meshwright.faults("check", write_plan(**tiny), "--save", "saved", status=2)
    assert faults == [("input.file", None)]
    assert list(in_the_way.parent.iterdir()) == [in_the_way]


@pytest.mark.parametrize(
    "name",
    [
        "nemotron-3-nano",
        "speech-finetune",
        "vision-finetune",
        "wan2.2-two-consumer-gpus",
        "flux",
        "llama3-70b-serving",
    ],
)
def test_the_examples_fit(meshwright, examples, name):
    report = meshwright.json("check", examples / f"{name}.yaml")
    assert report["parity"]["ok"]
    assert not report["diagnostics"]
