"""Lets this process answer as any one rank of its world."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from unittest import mock

import torch.distributed as dist
from torch.distributed import distributed_c10d
from torch.distributed.device_mesh import DeviceMesh


@cache
def _places(members: tuple[int, ...], world_size: int) -> dict[int, int]:
    """Each rank's place in its own group. This process has made only the one that it is in, and
    along an axis of a mesh the others are that one shifted."""
    places: dict[int, int] = {}
    for first in range(world_size):
        if first not in places:
            places |= {first + rank - min(members): i for i, rank in enumerate(members)}
    if len(places) != world_size:
        raise ValueError(
            f"the groups beside {list(members)} are not known: it is no axis of a mesh"
        )
    return places


@contextmanager
def as_rank(rank: int, local_rank: int) -> Iterator[None]:
    """Replaces what `get_rank` is built on, so that it holds however that was imported."""
    world_size = dist.get_world_size()

    def place_in(group: dist.ProcessGroup, global_rank: int = rank) -> int:
        return _places(tuple(dist.get_process_group_ranks(group)), world_size)[global_rank]

    def coordinate(mesh: DeviceMesh) -> tuple[int, ...]:
        return tuple(place_in(group) for group in mesh.get_all_groups())

    variables = {"RANK": rank, "LOCAL_RANK": local_rank, "WORLD_SIZE": world_size}
    with (
        mock.patch.object(dist.ProcessGroup, "rank", place_in),
        mock.patch.object(distributed_c10d, "get_group_rank", place_in),
        mock.patch.object(DeviceMesh, "get_coordinate", coordinate),
        mock.patch.dict(os.environ, {name: str(value) for name, value in variables.items()}),
    ):
        yield
