"""Process groups and stores that need no network: the hub keeps the keys, and hears of each group.

A group is PyTorch's own `ProcessGroup` over its fake backend, which is never reached:
collectives.py takes the ops before they get there.
"""

import os
import warnings
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import DebugLevel, FakeProcessGroup, Store, set_debug_level
from torch.distributed import distributed_c10d as c10d

from meshwright_recorder import link, sites
from meshwright_recorder.devices import UnsupportedError
from meshwright_recorder.patching import Function, constant, edit_arguments, wrap

BACKEND = "meshwright"

# By a group's name in PyTorch: its name at the hub, and its ranks.
_groups: dict[str, tuple[str, list[int]]] = {}
# Names start again from 0 after `destroy_process_group`.
_generation = 0
# C++ holds a store without its Python half.
_stores: list["HubStore"] = []


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(value)


class HubStore(Store):
    """It takes `TCPStore`'s arguments, and stores with one port share their keys."""

    def __init__(self, host_name: str = "127.0.0.1", port: int = 0, *_: Any, **__: Any) -> None:
        super().__init__()
        self.host, self.port = host_name, port
        _stores.append(self)

    def _ask(
        self, action: str, key: str, value: bytes = b"", **more: Any
    ) -> tuple[link.Head, bytes]:
        head = {"action": action, "key": f"{self.port}/{key}", "site": sites.user_site(), **more}
        answer, payload = link.ask("store", head, value)
        return answer, bytes(payload)

    def set(self, key: str, value: str | bytes) -> None:
        self._ask("set", key, _as_bytes(value))

    def get(self, key: str) -> bytes:
        return self._ask("get", key)[1]

    def add(self, key: str, value: int) -> int:
        return int(self._ask("add", key, amount=value)[1])

    def compare_set(
        self, key: str, expected_value: str | bytes, desired_value: str | bytes
    ) -> bytes:
        expected = _as_bytes(expected_value)
        return self._ask("swap", key, expected + _as_bytes(desired_value), split=len(expected))[1]

    def wait(self, keys: list[str], timeout: Any = None) -> None:
        for key in keys:
            self.get(key)

    def check(self, keys: list[str]) -> bool:
        return all(self._ask("check", key)[0]["found"] for key in keys)

    def delete_key(self, key: str) -> bool:
        return bool(self._ask("delete", key)[0]["found"])

    def clone(self) -> "HubStore":
        return self


def members(group: dist.ProcessGroup) -> list[int]:
    return _groups[group.group_name][1]


def name_at_hub(group: dist.ProcessGroup) -> str:
    return _groups[group.group_name][0]


def _rendezvous(
    url: str, rank: int = -1, world_size: int = -1, **_: Any
) -> Iterator[tuple[Store, int, int]]:
    yield (
        HubStore(port=int(os.environ["MASTER_PORT"])),
        link.rank() if rank < 0 else rank,
        int(os.environ["WORLD_SIZE"]) if world_size < 0 else world_size,
    )


def _make_backend(options: Any, _: Any) -> Any:
    return FakeProcessGroup._create_internal(options.group_rank, options.group_size)


def _make_group(
    original: Function,
    size: int,
    place: int | None,
    ranks: list[int],
    backend: str,
    store: Store,
    name: str,
    **options: Any,
) -> Any:
    global _generation
    if not ranks:
        _generation += 1
        if (size, place) != (int(os.environ["WORLD_SIZE"]), link.rank()):
            raise ValueError(
                f"the script calls itself rank {place} of {size}, and was started as rank "
                f"{link.rank()} of {os.environ['WORLD_SIZE']}"
            )
    options.update(backend_options=None, device_id=None)
    group, own_store = original(size, place, ranks, BACKEND, store, name, **options)
    if isinstance(group, dist.ProcessGroup) and group.group_name == name:
        shown = "nccl" if backend == dist.Backend.UNDEFINED else backend
        c10d._world.pg_map[group] = (shown, own_store)
        _groups[name] = (f"{_generation}/{name}", list(ranks or range(size)))
        link.send(
            "group",
            {"name": _groups[name][0], "ranks": _groups[name][1], "site": sites.user_site()},
        )
    return group, own_store


def _split_group(
    parent_pg: Any = None, split_ranks: Any = None, group_desc: str | None = None, **_: Any
) -> Any:
    """PyTorch's own wants an accelerator."""
    parent = parent_pg or c10d._get_default_group()
    for places in split_ranks:
        if parent.rank() in places:
            ranks = [members(parent)[place] for place in places]
            return dist.new_group(ranks, use_local_synchronization=True, group_desc=group_desc)
    return None


def _spawn(
    fn: Function, args: tuple[Any, ...] = (), nprocs: int = 1, join: bool = True, *_: Any, **__: Any
) -> None:
    """A script that starts its own ranks: this process is one of them already."""
    if (
        nprocs != int(os.environ["LOCAL_WORLD_SIZE"]) and int(os.environ["WORLD_SIZE"]) > 1
    ) or not join:
        raise UnsupportedError(
            f"the script spawns {nprocs} processes of its own, and not one for each rank of a node"
        )
    fn(int(os.environ["LOCAL_RANK"]), *args)


class _NcclOptions:
    """Takes whatever a script sets on `ProcessGroupNCCL.Options`."""

    def __init__(self, *_: Any, **__: Any) -> None:
        self.config = type("NCCLConfig", (), {})()


def install() -> None:
    dist.Backend.register_backend(
        BACKEND, _make_backend, extended_api=True, devices=["cpu", "cuda"]
    )
    wrap(c10d, "_new_process_group_helper")(_make_group)
    for name in ("init_process_group", "new_group"):
        edit_arguments(c10d, name, dist, device_id=constant(None))
    edit_arguments(c10d, "barrier", dist, device_ids=constant(None))
    for module in (c10d, dist):
        vars(module).update(rendezvous=_rendezvous, split_group=_split_group)
    vars(torch.multiprocessing).update(spawn=_spawn, start_processes=_spawn)
    vars(dist).update(TCPStore=HubStore, is_nccl_available=constant(True))
    vars(dist).setdefault(
        "ProcessGroupNCCL", type("ProcessGroupNCCL", (), {"Options": _NcclOptions})
    )
    warnings.filterwarnings("ignore", "Attempted to get default timeout for nccl")
    # The wrapper that this level adds would talk to its peers over Gloo.
    set_debug_level(DebugLevel.OFF)
