"""The Python package: the commands, the checks of real code, and the exported `DeviceMesh`."""

import itertools
import json
import os
import pickle
import subprocess
from pathlib import Path

import meshwright
import numpy as np
import pytest
import torch
import torch.distributed as dist
from meshwright import PlanError, reports, testing
from torch.distributed import get_rank
from torch.distributed._local_tensor import LocalIntNode
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils.data import DataLoader, DistributedSampler, Subset

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "configs/examples/llama3-8b-one-node.yaml"
PROGRAM = os.environ.get("MESHWRIGHT", ROOT / "build/bin/meshwright")
FOUR = {"layout": {"dp": 4, "tp": 2}}


def rules_of(call, *args, **options) -> list[str]:
    with pytest.raises(PlanError) as caught:
        call(*args, **options)
    return [found["rule"] for found in caught.value.diagnostics]


@pytest.mark.parametrize(
    ("command", "flags", "options", "typed"),
    [
        ("plan", ["--top", "2"], {"top": 2}, reports.PlanReport),
        ("ranks", [], {}, reports.RanksReport),
        ("explain", [], {}, reports.ExplainReport),
        ("check", ["--numeric", "off"], {"numeric": False}, reports.CheckReport),
        ("export", ["--to", "megatron"], {"to": "megatron"}, reports.ExportReport),
    ],
)
def test_returns_what_the_command_prints_with_the_keys_of_its_type(command, flags, options, typed):
    printed = subprocess.check_output([PROGRAM, command, EXAMPLE, *flags, "--format", "json"])
    report = getattr(meshwright, command)(EXAMPLE, **options)
    assert report == json.loads(printed)
    assert typed.__required_keys__ <= report.keys()


def test_a_failure_is_worded_as_check_words_it(tmp_path):
    path = tmp_path / "plan.yaml"
    path.write_text("layout: {dp: 2, tp: 2}\nwiring: {data_rank: rank % 2}\n")
    with pytest.raises(PlanError) as caught:
        meshwright.check(path)
    printed = subprocess.run([PROGRAM, "check", path], capture_output=True, text=True).stderr
    assert str(caught.value) == printed.rstrip()
    assert pickle.loads(pickle.dumps(caught.value)).diagnostics[0]["line"] == 2


def test_a_script_is_planned_and_rewritten(tmp_path):
    script = tmp_path / "run.sh"
    text = "vllm serve meta-llama/Meta-Llama-3-8B --tensor-parallel-size 2  # ours\n"
    script.write_text(text)
    assert meshwright.ranks(script, from_="vllm")["world_size"] == 2
    changes = {"layout.tp": 4, "cluster.gpu": "h100"}
    report = meshwright.export(script, into=script, set=changes)
    assert report["text"] == text.replace("size 2", "size 4")
    assert script.read_text() == text
    assert rules_of(meshwright.check, script, set={"layout.tp": 3})[-1].startswith("shape.")
    with pytest.raises(TypeError):
        meshwright.export(script, "vllm", into=script)


def test_ignore_layout_searches_what_the_plan_fixes():
    changes = {"layout.tp": 3}
    assert rules_of(meshwright.plan, EXAMPLE, set=changes)
    assert meshwright.plan(EXAMPLE, top=1, ignore_layout=True, set=changes)["plans"]


def test_a_dict_takes_paths_and_any_text(tmp_path):
    assert rules_of(meshwright.ranks, {"model": tmp_path / "absent"}) == ["input.file"]
    assert rules_of(meshwright.ranks, {"layout": {"tp": "🦙"}}) == ["input.type"]
    assert rules_of(testing.check_wiring, tmp_path / "absent.yaml", data_seed=1) == ["input.file"]


def test_the_numeric_pass_runs_beside_pytorch():
    assert meshwright.check(ROOT / "configs/examples/tiny-four-ranks.yaml")["parity"]["ok"]
    assert torch.ones(1, requires_grad=True).sum().requires_grad


def test_per_rank_takes_every_kind_of_integer():
    assert testing.per_rank(torch.SymInt(LocalIntNode({0: 5, 1: 6})), 2) == [5, 6]
    assert testing.per_rank(torch.SymInt(LocalIntNode({0: 5, 1: 5})), 2) == [5, 5]
    assert testing.per_rank(5, 2) == [5, 5]
    with pytest.raises(TypeError):
        testing.per_rank(0.5, 2)


def test_wiring_goes_through_the_rules():
    assert rules_of(testing.check_wiring, FOUR, data_seed=lambda: 7 + dist.get_rank()) == [
        "data.shuffle"
    ]
    assert "data.world" in rules_of(testing.check_wiring, FOUR, lambda: {"shuffle": True})
    assert rules_of(testing.check_wiring, FOUR, data_rnak=0) == ["input.unknown_key"]


@pytest.mark.parametrize("ask", [get_rank, lambda: int(os.environ["RANK"])])
def test_a_rank_that_the_mode_does_not_see_is_still_each_ranks_own(ask):
    testing.check_wiring(FOUR, data_rank=lambda: ask() // 2, data_seed=lambda: dist.get_rank() * 0)
    assert rules_of(testing.check_wiring, FOUR, data_seed=lambda: 7 + ask()) == ["data.shuffle"]
    assert rules_of(testing.check_loader, FOUR, loader(seed=lambda _: ask())) == [
        "data.peers_differ"
    ]


def test_a_mesh_answers_for_the_rank_that_is_played():
    with testing.fake_world(8):
        mesh = init_device_mesh("cpu", (4, 2), mesh_dim_names=("dp", "tp"))
        testing.check_wiring(FOUR, data_rank=lambda: mesh.get_group("dp").rank())
        for ask in (lambda _: mesh["dp"].get_local_rank(), lambda _: mesh.get_coordinate()[0]):
            testing.check_loader(FOUR, loader(rank=ask))
        by_tp = loader(seed=lambda _: mesh.get_local_rank("tp"))
        assert rules_of(testing.check_loader, FOUR, by_tp) == ["data.peers_differ"]


def test_a_mesh_in_another_order_is_caught_and_a_scattered_one_becomes_a_plan():
    with testing.fake_world(8):
        swapped = init_device_mesh("cpu", (2, 4), mesh_dim_names=("model", "dp"))
        assert set(rules_of(testing.check_mesh, FOUR, swapped, {"model": "tp"})) == {
            "expect.groups"
        }
        with pytest.raises(ValueError, match="'model'"):
            testing.check_mesh(FOUR, swapped)
        ranks = torch.tensor([[0, 3], [1, 2], [4, 7], [5, 6]])
        scattered = DeviceMesh("cpu", ranks, mesh_dim_names=("dp", "tp"))
        assert meshwright.ranks(testing.plan_from_mesh(scattered))["groups"]["tp"] == ranks.tolist()


def loader(samples=16, batch_size=2, **arguments):
    def make(data_rank, data_world):
        given = {"rank": data_rank, "num_replicas": data_world}
        given |= {key: value(data_rank) for key, value in arguments.items()}
        data = [{"tokens": torch.tensor([0, i]), "text": "same"} for i in range(samples)]
        return DataLoader(data, batch_size, sampler=DistributedSampler(data, **given))

    return make


@pytest.mark.parametrize(
    ("make", "rule"),
    [
        (loader(seed=lambda rank: rank), "data.shared_shard"),
        (loader(rank=lambda _: 0), "data.shared_shard"),
        (loader(num_replicas=lambda _: 8), "data.world"),
        (lambda rank, _: DataLoader(Subset(range(24), range(rank, 24, 8))), "data.world"),
        (
            lambda rank, world: DataLoader(range(9), sampler=range(rank, 9, world)),
            "data.uneven_steps",
        ),
    ],
)
def test_faults_of_a_loader(make, rule):
    assert rules_of(testing.check_loader, FOUR, make) == [rule]


@pytest.mark.parametrize("plan", [FOUR, {"layout": {"dp": 4}}])
@pytest.mark.parametrize("repeats", [0, 1, 4])
def test_an_unseeded_shuffle_is_named_though_it_repeats_by_chance(plan, repeats):
    seeds = itertools.chain([0, 1] * (1 + repeats), itertools.count(2))
    unseeded = loader(seed=lambda _: next(seeds))
    assert rules_of(testing.check_loader, plan, unseeded) == ["data.shuffle"]


def test_a_shuffle_that_only_the_first_peer_seeds_is_named_on_the_other():
    seeds = itertools.count(1)
    make = loader(seed=lambda _: next(seeds) if get_rank() % 2 else 0)
    with pytest.raises(PlanError, match=r"data\.shuffle.* for rank 1 "):
        testing.check_loader(FOUR, make)


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        (lambda i: {"ids": [1, i]}, {}),
        (lambda i: ({"a": {"b": torch.tensor([1, i])}}, 0), {}),
        (lambda i: f"text {i}", {}),
        (lambda i: (1, i), {"collate_fn": list}),
        (lambda i: np.array([1, i]), {"collate_fn": np.stack}),
        (lambda i: torch.tensor([1, i]), {"batch_size": None}),
    ],
)
def test_samples_are_told_apart_however_they_are_batched(sample, options):
    data = [sample(i) for i in range(16)]

    def make(rank, world):
        return DataLoader(data, **{"batch_size": 2, **options}, sampler=range(rank, 16, world))

    assert [len(shard) for shard in testing.check_loader(FOUR, make)] == [4] * 4


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_padded_or_dropped_tail_passes(drop_last):
    shards = testing.check_loader(FOUR, loader(18, drop_last=lambda _: drop_last))
    assert {len(shard) for shard in shards} == {4 if drop_last else 5}


@pytest.mark.parametrize(
    "plan",
    [
        {"layout": {"pp": 2, "dp_replicate": 2, "dp_shard": 2, "ring": 2, "ep": 2}},
        {"layout": {"dp": 2, "pp": 2, "tp": 2, "ep": 2, "etp": 2, "order": ["tp", "pp", "dp"]}},
        {"layout": {"dp": 2, "ring": 2, "ulysses": 2, "hsdp": {"shard": 4}}},
        {"layout": {"dp": 2, "tp": 2, "groups": {"tp": [[0, 3], [1, 2]], "dp": [[0, 1], [2, 3]]}}},
        {"layout": {"dp_replicate": 2, "ring": 2, "tp": 2}, "framework": "megatron"},
        {"layout": {"tp": 1}},
    ],
)
def test_the_exported_device_mesh_has_our_groups_on_every_rank(plan):
    code = meshwright.export(plan, "torch")["text"]
    report = meshwright.ranks(plan)
    has_experts = "ep" in plan["layout"]
    for rank in range(report["world_size"]):
        ours = {
            name: next(group for group in groups if rank in group)
            for name, groups in report["groups"].items()
            if len(groups[0]) > 1 and (has_experts or not name.startswith("e"))
        }
        dist.init_process_group(
            "fake", store=FakeStore(), rank=rank, world_size=report["world_size"]
        )
        try:
            names = {}
            exec(code, names)
            groups = names["groups"].items()
            assert {name: sorted(mesh.mesh.tolist()) for name, mesh in groups} == ours
        finally:
            dist.destroy_process_group()
