"""Each export goes through the framework's own parser and mesh builder, which must give our groups.

The ranks are played one after another, on PyTorch's fake backend.
"""

import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch.distributed as dist
import yaml
from torch.testing._internal.distributed.fake_pg import FakeStore

PROGRAM = os.environ.get("MESHWRIGHT", Path(__file__).parents[2] / "build/bin/meshwright")
LLAMA = {"model": "llama3-8b", "workload": {"seq_len": 4096, "global_batch": 32}}
MIXTRAL = {**LLAMA, "model": "mixtral-8x7b"}
QWEN = {**LLAMA, "model": "qwen3-30b-a3b"}
DEEPSEEK = {**LLAMA, "model": "deepseek-v3"}


class Case:
    def __init__(self, framework: str, job: dict, layout: dict):
        plan = json.dumps({"framework": framework, **job, "layout": layout})

        def call(*args: str) -> dict:
            command = [PROGRAM, *args, "/dev/stdin", "--format", "json"]
            return json.loads(subprocess.check_output(command, input=plan, text=True))

        self.text = call("export", "--to", framework)["text"]
        self.report = call("ranks")
        self.layout = self.report["layout"]
        self.world_size = self.report["world_size"]

    def run(self) -> dict:
        """The names that exported Python defines."""
        names = {}
        exec(self.text, names)
        return names

    @contextmanager
    def playing(self, rank: int):
        dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=self.world_size)
        try:
            yield
        finally:
            dist.destroy_process_group()

    def expect(self, build) -> None:
        """`build(rank)` gives that rank's groups by our names, as process groups or as lists."""
        for rank in range(self.world_size):
            with self.playing(rank):
                for name, group in build(rank).items():
                    theirs = (
                        group if isinstance(group, list) else dist.get_process_group_ranks(group)
                    )
                    [ours] = [each for each in self.report["groups"][name] if rank in each]
                    assert sorted(theirs) == ours, f"{name} on rank {rank}"


@pytest.mark.parametrize(
    ("job", "layout"),
    [
        (LLAMA, {"pp": 2, "dp": 2, "ring": 2, "tp": 2, "zero": 1, "virtual_stages": 2}),
        (LLAMA, {"dp": 2, "ring": 2, "ulysses": 2, "tp": 2, "recompute": "full"}),
        (
            LLAMA,
            {"pp": 4, "stage_layers": [7, 9, 9, 7], "dp": 2, "tp": 2, "order": ["dp", "pp", "tp"]},
        ),
        (MIXTRAL, {"pp": 2, "dp": 4, "tp": 2, "ep": 4, "etp": 1}),
        (DEEPSEEK, {"pp": 2, "dp": 4, "tp": 2, "ep": 2}),
    ],
)
def test_megatron(job, layout, monkeypatch):
    from megatron.core import parallel_state as state
    from megatron.core.transformer.pipeline_parallel_layer_layout import PipelineParallelLayerLayout
    from megatron.training.arguments import parse_args

    case = Case("megatron", job, layout)
    words = [word for word in shlex.split(case.text, comments=True) if word.strip()]
    monkeypatch.setattr(sys, "argv", words[words.index("pretrain_gpt.py") : -1])
    args = parse_args()
    assert (args.global_batch_size, args.seq_length) == (32, 4096)
    if len(set(case.layout["stage_layers"])) > 1:
        stages = PipelineParallelLayerLayout.parse_str_to_list(args.pipeline_model_parallel_layout)
        counts = [sum(layer.name == "decoder" for layer in stage) for stage in stages]
        assert counts == case.layout["stage_layers"]

    def build(_rank):
        state.destroy_model_parallel()
        state.initialize_model_parallel(
            args.tensor_model_parallel_size,
            args.pipeline_model_parallel_size,
            args.num_virtual_stages_per_pipeline_rank,
            context_parallel_size=args.context_parallel_size,
            hierarchical_context_parallel_sizes=args.hierarchical_context_parallel_sizes,
            expert_model_parallel_size=args.expert_model_parallel_size,
            expert_tensor_parallel_size=args.expert_tensor_parallel_size,
            order="tp-cp-ep-pp-dp" if args.use_tp_pp_dp_mapping else "tp-cp-ep-dp-pp",
            create_gloo_process_groups=False,
        )
        groups = {
            "tp": state.get_tensor_model_parallel_group(),
            "pp": state.get_pipeline_model_parallel_group(),
            "sp": state.get_context_parallel_group(),
            "dp": state.get_data_parallel_group(),
            "fsdp": state.get_data_parallel_group(with_context_parallel=True),
        }
        if args.hierarchical_context_parallel_sizes:
            groups["ulysses"], groups["ring"] = state.get_hierarchical_context_parallel_groups()
        if args.num_experts:
            groups["ep"] = state.get_expert_model_parallel_group()
            groups["etp"] = state.get_expert_tensor_parallel_group()
            groups["expert_dp"] = state.get_expert_data_parallel_group()
        return groups

    case.expect(build)


@pytest.mark.parametrize(
    ("job", "layout"),
    [
        (LLAMA, {"pp": 2, "dp_shard": 2, "ring": 2, "tp": 2, "stage_layers": [17, 15]}),
        (MIXTRAL, {"dp_replicate": 2, "dp_shard": 4, "tp": 2, "ep": 4, "recompute": "full"}),
    ],
)
def test_torchtitan(job, layout, monkeypatch):
    from torchtitan.distributed import parallelism_context as titan

    monkeypatch.setattr(titan, "device_type", "cpu")
    case = Case("torchtitan", job, layout)
    exported = case.run()
    assert exported["training"].num_tokens_per_train_step == 32 * 4096

    def build(_rank):
        context = titan.ParallelismContext.from_config(
            exported["parallelism"], titan.DistributedTopology(case.world_size), dump_folder=""
        )
        context.build_mesh()
        names = {"dp": "dp", "dp_shard": "dp_shard", "tp": "tp", "dp_sp": "loss"}
        if "ep" in layout:
            names |= {"dp_replicate": "dp_replicate", "ep": "ep", "expert_fsdp": "edp_shard"}
        else:
            names |= {"pp": "pp", "ring": "cp"}
        return {ours: context.get_mesh(theirs).mesh.tolist() for ours, theirs in names.items()}

    case.expect(build)


def test_lightning():
    import torch
    from lightning.fabric.strategies.model_parallel import _setup_device_mesh

    case = Case("lightning", {}, {"dp_shard": 3, "tp": 4})
    strategy = case.run()["strategy"]

    def build(_rank):
        sizes = strategy._data_parallel_size, strategy._tensor_parallel_size
        mesh = _setup_device_mesh(*sizes, case.world_size, torch.device("cpu"))
        return {"dp": mesh.get_group("data_parallel"), "tp": mesh.get_group("tensor_parallel")}

    case.expect(build)


def test_deepspeeds_ulysses(monkeypatch):
    import deepspeed.comm
    from deepspeed.runtime.config import DeepSpeedConfig

    # It would compile C++.
    monkeypatch.setattr(sys.modules["deepspeed.comm.torch"], "build_shm_op", lambda: None)
    case = Case(
        "deepspeed",
        LLAMA,
        {"dp": 2, "ulysses": 4, "zero": 2, "micro_batch_size": 2, "recompute": "full"},
    )
    config = json.loads(case.text)

    def build(_rank):
        monkeypatch.setattr(deepspeed.comm.comm, "cdb", None)
        deepspeed.comm.init_distributed("fake", dist_init_required=False)
        shape = config["data_parallel_size"], config["sequence_parallel_size"]
        mesh = deepspeed.comm.initialize_mesh_device(shape, ("data_parallel", "sequence_parallel"))
        parsed = DeepSpeedConfig(config, mesh_device=mesh)  # It checks the batch's arithmetic.
        assert (parsed.zero_optimization_stage, parsed.gradient_accumulation_steps) == (2, 8)
        return {"dp": mesh.get_group("data_parallel"), "sp": mesh.get_group("sequence_parallel")}

    case.expect(build)


def test_deepspeeds_pipeline():
    from deepspeed.runtime.pipe.topology import PipeModelDataParallelTopology

    case = Case("deepspeed", LLAMA, {"pp": 2, "dp": 4, "tp": 2, "zero": 1})
    config = json.loads(case.text)
    topology = PipeModelDataParallelTopology(
        num_pp=config["pipeline"]["stages"],
        num_mp=config["tensor_parallel"]["tp"]["tp_size"],
        num_dp=config["data_parallel_size"],
    )
    for ours, theirs in {"pp": "pipe", "dp": "data", "tp": "model"}.items():
        assert sorted(topology.get_axis_comm_lists(theirs)) == case.report["groups"][ours]


def test_nemo_automodel():
    from nemo_automodel.components.distributed.mesh_utils import get_flat_mesh
    from nemo_automodel.recipes._dist_utils import create_distributed_setup_from_config

    layout = {"pp": 2, "dp_replicate": 2, "dp_shard": 2, "ring": 2, "ep": 4, "virtual_stages": 2}
    case = Case("nemo-automodel", QWEN, layout | {"stage_layers": [11, 13, 13, 11]})

    def build(_rank):
        setup = create_distributed_setup_from_config(yaml.safe_load(case.text), case.world_size)
        parts = setup.pipeline_config.module_fqns_per_model_part
        assert [sum(".layers." in name for name in part) for part in parts] == [11, 13, 13, 11]
        dense, sparse = setup.mesh_context.device_mesh, setup.mesh_context.moe_mesh
        names = {"pp": "pp", "dp": "dp", "ring": "cp", "fsdp": "dp_shard_cp"}
        groups = {ours: get_flat_mesh(dense, theirs).get_group() for ours, theirs in names.items()}
        return groups | {"ep": sparse.get_group("ep"), "expert_fsdp": sparse.get_group("ep_shard")}

    case.expect(build)
