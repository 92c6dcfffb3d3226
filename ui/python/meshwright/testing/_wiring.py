"""What the user's functions return on each rank, under `LocalTensorMode`."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.distributed._local_tensor import LocalIntNode, LocalTensorMode

import meshwright
from meshwright._calls import Plan
from meshwright.reports import CheckReport
from meshwright.testing._amend import check_with
from meshwright.testing._mesh import some_world
from meshwright.testing._rank import as_rank

_SAMPLER_ARGUMENTS = {"rank": "data_rank", "num_replicas": "data_world", "seed": "data_seed"}
_OTHER_SAMPLER_ARGUMENTS = ("dataset", "shuffle", "drop_last")


def per_rank(value: int | torch.SymInt, world_size: int) -> list[int]:
    """Each rank's integer, from a `SymInt` of `LocalTensorMode` or from a plain int."""
    if isinstance(value, torch.SymInt) and isinstance(value.node, LocalIntNode):
        return [value.node._local_ints[rank] for rank in range(world_size)]
    constant: Any = value.node.maybe_as_int() if isinstance(value, torch.SymInt) else value
    return [operator.index(constant)] * world_size


def check_wiring(
    plan: Plan,
    sampler: Callable[[], Mapping[str, Any]] | None = None,
    *,
    strict: bool = False,
    **wiring: Callable[[], int | torch.SymInt] | int | torch.SymInt,
) -> CheckReport:
    """Calls each function for all ranks, and checks the plan with the results as its wiring.

    The keywords are keys of `wiring`. `sampler` returns the arguments of a `DistributedSampler`:
    its `rank`, `num_replicas` and `seed` stand for `data_rank`, `data_world` and `data_seed`.
    """
    __tracebackhide__ = True
    if sampler is None and not wiring:
        raise ValueError("there is nothing to check: give `sampler`, or keys of `wiring`")
    gpus = meshwright.ranks(plan)["gpu"]
    world_size = len(gpus)

    def written_by(rank: int) -> dict[str, Any]:
        with as_rank(rank, gpus[rank]), LocalTensorMode(world_size):
            values: dict[str, object] = {
                key: given() if callable(given) else given for key, given in wiring.items()
            }
            if sampler is not None:
                # Left out, these are what the sampler takes them to be.
                values = {"data_rank": "rank", "data_world": "world_size", **values}
                values |= _wiring_of(sampler())
        return {key: _written(value, world_size) for key, value in values.items()}

    with some_world(world_size):
        written = written_by(0)
        # The mode does not see every way to ask for a rank. The last rank differs on every axis.
        if written != written_by(world_size - 1):
            written = _merged([written_by(rank) for rank in range(world_size)])
    return check_with(plan, "wiring", written, strict)


def _wiring_of(sampler_arguments: Mapping[str, Any]) -> dict[str, Any]:
    is_shuffled = sampler_arguments.get("shuffle", True)
    return {
        _SAMPLER_ARGUMENTS.get(key, key): value
        for key, value in sampler_arguments.items()
        if value is not None
        and key not in _OTHER_SAMPLER_ARGUMENTS
        and (is_shuffled or key != "seed")
    }


def _merged(by_rank: list[dict[str, Any]]) -> dict[str, Any]:
    """Each rank's own value, out of what it found for all."""
    merged = dict(by_rank[0])
    for key, first in merged.items():
        found = [written[key] for written in by_rank]
        if any(each != first for each in found):
            merged[key] = [
                each[rank] if isinstance(each, list) else each for rank, each in enumerate(found)
            ]
    return merged


def _written(value: Any, world_size: int) -> object:
    if isinstance(value, (str, bool, list)):
        return value
    values = per_rank(value, world_size)
    return values if len(set(values)) > 1 else values[0]
