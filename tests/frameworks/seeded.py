"""What the seeded tests of torchtitan and NeMo Automodel share."""

import random

import torch
from torch.distributed.pipelining import PipelineStage
from torch.distributed.pipelining.schedules import PipelineScheduleSingle, get_schedule_class

CLUSTERS = [("h100", 1), ("h100", 2), ("a100-80gb", 2), ("l40s", 2), ("h200", 4), ("b200", 1)]


def draw_job(rng: random.Random, framework: str, model: dict | str, lengths: list[int]) -> dict:
    gpu, nodes = rng.choice(CLUSTERS)
    workload = {"seq_len": rng.choice(lengths), "global_batch": rng.choice([2, 8, 16, 32])}
    if rng.random() < 0.2:
        workload["lora"] = {"rank": 16}
    return {
        "framework": framework,
        "model": model,
        "cluster": {"gpu": gpu, "nodes": nodes},
        "workload": workload,
    }


def draw_degree(rng: random.Random) -> int:
    return rng.choice([1, 1, 1, 2, 2, 4])


def is_the_frameworks(error: dict) -> bool:
    return error["rule"].endswith(".framework")


def start_schedule(name: str, group, stages_per_rank: int, micro_batches: int) -> None:
    """PyTorch's schedules check their stages and micro-batches as they are made."""
    kind = get_schedule_class(name)
    ranks = group.size()
    stages = [
        PipelineStage(
            torch.nn.Identity(),
            n * ranks,
            stages_per_rank * ranks,
            torch.device("cpu"),
            group=group,
        )
        for n in range(stages_per_rank)
    ]
    if issubclass(kind, PipelineScheduleSingle):
        if len(stages) > 1:
            raise ValueError(f"{name} would run one of the rank's {len(stages)} stages")
        [stages] = stages
    kind(stages, n_microbatches=micro_batches, loss_fn=lambda output, target: output)


def layers_of(parts: list[list[str]]) -> list[int]:
    return [sum("layers." in name for name in part) for part in parts]
