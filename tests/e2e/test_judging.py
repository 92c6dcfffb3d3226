"""What `check` must not pass over: an assertion, a group that straddles, or the micro-batches."""

import pytest

TINY = {"family": "llama", "layers": 2, "hidden": 32, "heads": 4, "ffn": 64, "vocab": 64}
JOB = {"model": TINY, "workload": {"seq_len": 16, "global_batch": 16}}
NODE = {"cluster": {"gpu": "h100"}}
BUDGETS = {"max_memory": "70GiB", "max_step_time": "9s", "min_mfu": 0}


def rules(meshwright, plan, status):
    return [rule for rule, _ in meshwright.faults("check", plan, "--numeric", "off", status=status)]


@pytest.mark.parametrize(
    ("key", "value", "given", "lack"),
    [
        *((key, value, JOB, "`cluster`") for key, value in BUDGETS.items()),
        *((key, value, NODE, "`model`") for key, value in BUDGETS.items()),
        ("within_node", ["dp"], JOB, "`cluster`"),
    ],
)
def test_an_assertion_that_cannot_be_judged_fails(meshwright, write_plan, key, value, given, lack):
    rest = {"layout": {"dp": 8}, "expect": {key: value}}
    report = meshwright.json("check", write_plan(**given, **rest), "--numeric", "off", status=1)
    [found] = report["diagnostics"]
    assert found["rule"] == f"expect.{key}"
    assert lack in found["message"]
    assert rules(meshwright, write_plan(**JOB, **NODE, **rest), 0) == []


def test_groups_cannot_be_judged_without_a_mesh(meshwright, write_plan):
    plan = write_plan(layout={"dp": 4, "dp_shard": 3}, expect={"groups": {"dp": [[0, 1, 2, 3]]}})
    assert sorted(rules(meshwright, plan, 1)) == ["expect.groups", "mesh.total"]


@pytest.mark.parametrize(
    ("layout", "group", "rule"),
    [
        ({"dp": 96, "ep": 16}, "ep", "experts_span_nodes"),
        ({"dp": 96, "etp": 16}, "etp", "experts_span_nodes"),
        ({"dp": 6, "tp": 16}, "tp", "tp_spans_nodes"),
        ({"dp": 6, "ulysses": 16}, "ulysses", "ulysses_spans_nodes"),
        ({"dp": 6, "ring": 16}, "ring", "straddles"),
        ({"dp_replicate": 6, "dp_shard": 16}, "fsdp", "straddles"),
        ({"dp": 96, "ep": 8}, "ep", None),
        ({"dp": 8, "ring": 12}, "ring", None),
    ],
)
def test_any_group_that_leaves_its_domain_warns(meshwright, write_plan, layout, group, rule):
    cluster = {"gpu": "gb200", "gpus": 96, "gpus_per_node": 4, "nvlink_domain": 24}
    plan = write_plan(cluster=cluster, layout=layout)
    groups = meshwright.json("ranks", plan)["groups"][group]
    leaves = [len({rank // 24 for rank in ranks}) > 1 for ranks in groups]
    assert not leaves[0]
    assert any(leaves) == (rule is not None)
    found = meshwright.json("check", plan)["diagnostics"]
    assert [each["rule"] for each in found] == ([f"placement.{rule}"] if rule else [])
    for each in found:
        assert set(each["ranks"]) <= set(groups[leaves.index(True)])


def test_shards_that_are_wider_than_a_domain_do_not_warn(meshwright, write_plan):
    plan = write_plan(cluster={"gpu": "h100", "nodes": 4}, layout={"dp_shard": 16, "tp": 2})
    assert rules(meshwright, plan, 0) == []


@pytest.mark.parametrize("model", [TINY, "llama3-8b"], ids=["itself", "twin"])
@pytest.mark.parametrize(
    ("scale", "divisor", "expected"),
    [
        (1, "num_micro_batches", ["gradient.scale"]),
        (1, "micro_batch_size", ["gradient.scale"]),
        (5, "num_micro_batches", []),
        (15, "num_micro_batches * micro_batch_size", []),
    ],
)
def test_wiring_names_the_micro_batches(meshwright, write_plan, model, scale, divisor, expected):
    plan = write_plan(
        model=model,
        workload={"seq_len": 16, "global_batch": 30},
        layout={"dp": 2, "micro_batch_size": 3},
        wiring={"loss_scale": scale, "grad_divisor": divisor},
    )
    status = 1 if expected else 0
    assert rules(meshwright, plan, status) == expected
    parity = meshwright.json("check", plan, status=status)["parity"]
    assert parity["ran"]
    assert parity["ok"] == (not expected)


def test_micro_batches_that_the_plan_does_not_give_are_refused(meshwright, write_plan):
    plan = write_plan(layout={"dp": 2}, wiring={"grad_divisor": "num_micro_batches"})
    assert meshwright.faults("check", plan, status=2) == [("input.expression", 2)]
