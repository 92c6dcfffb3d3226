"""`meshwright ranks`, and through it what all commands share: statuses, JSON and diagnostics."""

import json

import pytest


def test_groups_follow_the_axis_order(meshwright, write_plan):
    report = meshwright.json("ranks", write_plan(layout={"dp": 2, "tp": 2}))
    assert report["world_size"] == 4
    assert report["groups"]["tp"] == [[0, 1], [2, 3]]
    assert report["groups"]["dp"] == [[0, 2], [1, 3]]
    assert report["data_rank"] == [0, 0, 1, 1]

    swapped = write_plan(layout={"dp": 2, "tp": 2, "order": ["tp", "dp"]})
    report = meshwright.json("ranks", swapped)
    assert report["groups"]["tp"] == [[0, 2], [1, 3]]
    assert report["data_rank"] == [0, 1, 0, 1]


def test_every_group_is_listed(meshwright, write_plan):
    axes = {"pp", "dp_replicate", "dp_shard", "cfg", "ring", "ulysses", "tp"}
    products = {"dp", "sp", "dp_sp", "fsdp", "fsdp_replicate"}
    experts = {"ep", "etp", "expert_dp", "expert_fsdp"}
    report = meshwright.json("ranks", write_plan(layout={"tp": 2}))
    assert report["groups"].keys() == axes | products | experts


def test_the_report_depends_on_the_plan_alone(meshwright, write_plan):
    one, other = (write_plan(name, layout={"dp": 2}) for name in ["one.yaml", "other.yaml"])
    assert meshwright.json("ranks", one) == meshwright.json("ranks", other)
    lines = meshwright("ranks", one, other, "--format", "json").stdout.splitlines()
    assert [json.loads(line)["file"] for line in lines] == [str(one), str(other)]


def test_ranks_fill_nodes_in_order(meshwright, write_plan):
    plan = write_plan(cluster={"gpu": "h100", "nodes": 2, "gpus_per_node": 2}, layout={"dp": 4})
    report = meshwright.json("ranks", plan)
    assert report["node"] == [0, 0, 1, 1]
    assert report["gpu"] == [0, 1, 0, 1]


def test_an_epoch_is_dealt_out_and_its_tail_dropped(meshwright, write_plan):
    plan = write_plan(workload={"global_batch": 4, "samples": 9}, layout={"dp": 2, "tp": 2})
    even, odd = [0, 2, 4, 6], [1, 3, 5, 7]
    assert meshwright.json("ranks", plan)["samples"] == [even, even, odd, odd]


def test_an_epoch_shorter_than_a_step_says_why_it_is_empty(meshwright, write_plan):
    plan = write_plan(workload={"global_batch": 4, "samples": 3}, layout={"dp": 2})
    report = meshwright.json("ranks", plan)
    assert (report["samples"], report["dropped_samples"]) == ([[], []], 3)
    assert "drops 3 samples, too few for a whole step" in meshwright("ranks", plan).stdout


def test_text_shows_the_groups(meshwright, write_plan):
    result = meshwright("ranks", write_plan(layout={"dp": 2, "tp": 2}))
    assert "[0 1] [2 3]" in result.stdout
    assert result.stderr == ""


def test_a_diagnostic_has_the_line_the_cause_and_a_way_out(meshwright, tmp_path):
    (tmp_path / "plan.yaml").write_text("layout:\n  tp: 2\n  ulyses: 2\n")
    result = meshwright("ranks", "plan.yaml", status=2)
    assert result.stdout == ""
    assert result.stderr == (
        "error[input.unknown_key]: unknown key `layout.ulyses`\n"
        " --> plan.yaml:3\n"
        "3 |   ulyses: 2\n"
        "  |   ^^^^^^\n"
        "  = help: did you mean `ulysses`?\n\n"
    )

    [found] = meshwright.json("ranks", "plan.yaml", status=2)["diagnostics"]
    assert found == {
        "rule": "input.unknown_key",
        "severity": "error",
        "message": "unknown key `layout.ulyses`",
        "effect": "",
        "help": "did you mean `ulysses`?",
        "line": 3,
        "ranks": [],
        "sites": [],
    }


def test_each_file_gets_a_line_and_the_worst_sets_the_status(meshwright, write_plan):
    good = write_plan("good.yaml", layout={"dp": 2})
    failing = write_plan("failing.yaml", cluster={"gpu": "h100"}, layout={"dp": 2})

    def verdicts(*files, status):
        lines = meshwright("ranks", *files, "--format", "json", status=status).stdout.splitlines()
        return [json.loads(line)["ok"] for line in lines]

    assert verdicts(good, good, status=0) == [True, True]
    assert verdicts(failing, good, status=1) == [False, True]
    assert verdicts(good, "absent.yaml", failing, status=2) == [True, False, False]


@pytest.mark.parametrize(
    "args",
    [[], ["rank", "plan.yaml"], ["ranks"], ["ranks", "plan.yaml", "--format", "xml"]],
    ids=["no command", "unknown command", "no file", "unknown format"],
)
def test_an_unusable_call_has_status_2(meshwright, write_plan, args):
    write_plan(layout={"dp": 2})
    result = meshwright(*args, status=2)
    assert result.stdout == ""
    assert result.stderr != ""
