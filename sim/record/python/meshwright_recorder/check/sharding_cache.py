"""Lets the ranks share DTensor's sharding propagation, which is most of a small script's time.

Its answers cannot depend on the rank, or ranks would disagree on their collectives. The exceptions
rewrite an op's arguments or hold a mask, and those are left to each rank.
"""

import contextlib
import hashlib
import io
import os
import pickle
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._sharding_prop import ShardingPropagator
from torch.distributed.tensor.placement_types import _StridedShard

from meshwright_recorder import link
from meshwright_recorder.patching import Function, wrap

PLAIN = (
    int,
    float,
    bool,
    str,
    type(None),
    torch.dtype,
    torch.layout,
    torch.memory_format,
    torch.device,
)
PLACEMENTS = (Shard, Replicate, Partial, _StridedShard)


class _UnsharedError(Exception):
    pass


def _state(spec: DTensorSpec) -> dict[str, Any]:
    if any(type(each) not in PLACEMENTS for each in spec.placements):
        raise _UnsharedError
    return vars(spec) | {"mesh": None, "_hash": None}


def _key(value: Any, meshes: list[Any]) -> Any:
    """A mesh stands for its shape, and for its place among the arguments' meshes."""
    if isinstance(value, DTensorSpec):
        if value.mesh not in meshes:
            meshes.append(value.mesh)
        return meshes.index(value.mesh), value.mesh.shape, _state(value)
    if isinstance(value, list | tuple):
        return [_key(each, meshes) for each in value]
    if not isinstance(value, PLAIN):
        raise _UnsharedError
    return value


def _spec(state: dict[str, Any]) -> DTensorSpec:
    spec = object.__new__(DTensorSpec)
    vars(spec).update(state)
    return spec


class _Writer(pickle.Pickler):
    """Each rank has its own objects for the op and the meshes, which are `locals`."""

    locals: list[Any]

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, DeviceMesh | torch._ops.OpOverload | torch.Tensor):
            return None
        if isinstance(value, torch.Tensor) or value not in self.locals:
            raise _UnsharedError
        return self.locals.index(value)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, DTensorSpec):
            return _spec, (_state(value) | {"mesh": value.mesh},)
        return NotImplemented


class _Reader(pickle.Unpickler):
    locals: list[Any]

    def persistent_load(self, place: int) -> Any:
        return self.locals[place]


def _shared(key: str, own_objects: list[Any], compute: Function) -> Any:
    """The first rank to ask computes, and the others wait. It leaves nothing if it cannot share."""
    if link.ask("store", {"key": f"askers/{key}", "action": "add", "amount": 1})[1] != b"1":
        _, payload = link.ask("store", {"key": f"sharding/{key}", "action": "get"})
        reader = _Reader(io.BytesIO(payload))
        reader.locals = own_objects
        return reader.load() if payload else compute()
    shared = b""
    try:
        result = compute()
        if not result.use_val_from_redistribute_schema:
            writer = _Writer(written := io.BytesIO())
            writer.locals = own_objects
            with contextlib.suppress(_UnsharedError, pickle.PicklingError, TypeError):
                writer.dump(result)
                shared = written.getvalue()
        return result
    finally:
        link.ask("store", {"key": f"sharding/{key}", "action": "set"}, shared)


def install() -> None:
    if os.environ["WORLD_SIZE"] == "1":
        return

    @wrap(ShardingPropagator, "propagate_op_sharding_non_cached")
    def _(original: Function, self: Any, schema: Any) -> Any:
        meshes: list[Any] = []
        try:
            key = repr(
                _key([str(schema.op), schema.args_schema, *schema.kwargs_schema.items()], meshes)
            )
        except _UnsharedError:
            return original(self, schema)
        # `context_parallel` changes the rules of attention while it is on.
        if "attention" in str(schema.op) or not link.is_connected():
            return original(self, schema)
        key = hashlib.blake2b(key.encode(), digest_size=16).hexdigest()
        return _shared(key, [schema.op, *meshes], lambda: original(self, schema))
