"""The results of a collective of which most members do not run.

A member is taken to give what the rank that runs for its pipeline stage gives. Ranks that run
pass each other their integers, which may be shapes or pickled objects, through the hub's store.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor
from torch.distributed.fsdp._fully_shard import _fsdp_param

from meshwright_recorder import collectives, groups, link
from meshwright_recorder.c10d_ops import Op
from meshwright_recorder.patching import Function, wrap

from . import fake

# By rank. With one stage, all are 0.
running_rank_of: list[int] = []
_counts: defaultdict[str, Iterator[int]] = defaultdict(itertools.count)
_REDUCTIONS = {"max": torch.amax, "min": torch.amin, "bor": torch.amax, "band": torch.amin}


@cache
def _store() -> groups.HubStore:
    return groups.HubStore(port=-1)


def _is_exchanged(op: Op) -> bool:
    """Every member must come to the same answer, so it cannot depend on what is known."""
    return not op.dtype.is_floating_point and not op.dtype.is_complex and op.kind != "barrier"


def _numbers_in(tensors: list[Tensor]) -> Tensor | None:
    if not tensors or not all(
        fake.contents_of(each).is_known and not each.requires_grad for each in tensors
    ):
        return None
    return torch.cat([each.flatten() for each in tensors])


def _next_key(op: Op, what: str) -> str:
    name = f"{groups.name_at_hub(op.group)}/{what}"
    return f"{name}/{next(_counts[name])}"


def _put(key: str, numbers: Tensor | None) -> None:
    _store().set(key, b"" if numbers is None else b"+" + collectives.bytes_of(numbers))


def _get(key: str, dtype: torch.dtype) -> Tensor | None:
    if not (data := _store().get(key)):
        return None
    return (
        torch.frombuffer(bytearray(data[1:]), dtype=dtype)
        if data[1:]
        else torch.empty(0, dtype=dtype)
    )


def deliver(outputs: list[Tensor], numbers: Tensor | None) -> None:
    sizes = [each.numel() for each in outputs]
    if (
        numbers is None
        or len(numbers) != sum(sizes)
        or not all(fake.contents_of(each).is_real for each in outputs)
    ):
        for each in outputs:
            fake.contents_of(each).is_known = False
        return
    for each, part in zip(outputs, numbers.split(sizes), strict=True):  # type: ignore[no-untyped-call]
        each.detach().copy_(part.view(each.shape))
        contents = fake.contents_of(each)
        contents.is_known |= each.nbytes == contents.buffer.bytes


def send(op: Op) -> None:
    if _is_exchanged(op):
        _put(_next_key(op, f"{op.group.rank()}>{op.peer}"), _numbers_in(op.inputs))


def expect(op: Op) -> str:
    """What `receive` needs, or nothing if no numbers will come."""
    return _next_key(op, f"{op.peer}>{op.group.rank()}") if _is_exchanged(op) else ""


def receive(op: Op, key: str) -> None:
    deliver(op.outputs, _get(key, op.dtype) if key else None)


def _contributions(op: Op) -> list[Tensor | None]:
    members, own = groups.members(op.group), _numbers_in(op.inputs)
    others = {each for each in members if running_rank_of[each] == each} - {link.rank()}
    given = {}
    if others and _is_exchanged(op):
        key = _next_key(op, "all")
        _put(f"{key}/{link.rank()}", own)
        givers = (
            {running_rank_of[members[op.peer]]} if op.kind in ("broadcast", "scatter") else others
        )
        given = {each: _get(f"{key}/{each}", op.dtype) for each in givers & others if op.outputs}
    return [given.get(running_rank_of[each], own) for each in members]


def _reduced(parts: list[Tensor], reduction: str) -> Tensor | None:
    distinct = {id(each): each for each in parts}
    if reduction in _REDUCTIONS:
        return _REDUCTIONS[reduction](torch.stack(list(distinct.values())), 0)
    if reduction not in ("sum", "avg"):
        return None
    counts = Counter(map(id, parts))
    total = torch.stack([each * counts[key] for key, each in distinct.items()]).sum(0)
    return total / len(parts) if reduction == "avg" else total


def _result(op: Op, given: list[Tensor | None]) -> Tensor | None:
    place, size = op.group.rank(), op.group.size()
    if op.kind in ("broadcast", "scatter"):
        root = given[op.peer]
        return root if root is None or op.kind == "broadcast" else root.view(size, -1)[place]
    parts = [each for each in given if each is not None]
    if len(parts) < size or not all(fake.contents_of(each).is_real for each in op.outputs):
        return None
    if op.kind in ("all_gather", "gather"):
        return torch.cat(parts)
    if op.kind in ("all_reduce", "reduce"):
        return _reduced(parts, op.reduction)
    first = sum(op.counts[:place])
    pieces = {id(each): each[first : first + op.counts[place]] for each in parts}
    parts = [pieces[id(each)] for each in parts]
    return torch.cat(parts) if op.kind == "all_to_all" else _reduced(parts, op.reduction)


def complete(op: Op) -> None:
    """Writes the results of a collective, if they can be known."""
    given = _contributions(op)
    if op.outputs:
        deliver(op.outputs, _result(op, given))


def _shards(_: Function, tensor: Tensor, num_chunks: int, dim: int) -> list[Tensor]:
    """FSDP makes an empty tensor for each rank past a weight's last row: millions of ops in all."""
    shards = tensor.chunk(num_chunks, dim)
    return [*shards, *[shards[0].new_empty(0)] * (num_chunks - len(shards))]


def install(running: list[int]) -> None:
    running_rank_of[:] = running
    if hasattr(_fsdp_param, "_chunk_with_empty"):
        wrap(_fsdp_param, "_chunk_with_empty")(_shards)
