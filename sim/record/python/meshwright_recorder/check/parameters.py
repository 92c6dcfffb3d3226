"""A rank's parameters, as pieces of the tensors that the script names."""

import gc
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.tensor import DTensor, distribute_tensor

WRAPPERS = frozenset(
    ("module", "_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module", "_forward_module")
)


@dataclass(frozen=True)
class Piece:
    name: str
    # Of the tensor as this rank's script sees it, which may itself be a shard made by hand.
    shape: tuple[int, ...]
    index: slice | Tensor  # Of `values` in that tensor, flattened.
    values: Tensor
    # Megatron's word on a shard: its dimension, and how many fused matrices it holds parts of.
    split: tuple[int, int] | None = None
    is_whole: bool = False  # It is known to be no shard made by hand.
    mesh_size: int = 1  # Of a DTensor.

    def copied(self) -> "Piece":
        return replace(self, values=self.values.detach().to(torch.float32, copy=True).flatten())


@dataclass(frozen=True)
class Held:
    """A piece whose values are the live ones, and the tensor that an optimizer would be given."""

    piece: Piece
    tensor: Tensor
    # Where the piece is in the local values of `tensor`, if those are one of FSDP1's flat shards.
    within: slice | None = None


_indices: dict[Any, slice | Tensor] = {}
_tops: list[nn.Module] = []
_known: set[int] = set()


def local(tensor: Tensor) -> Tensor:
    return tensor._local_tensor if isinstance(tensor, DTensor) else tensor


def _index_of(tensor: Tensor) -> slice | Tensor:
    """By sharding the indices themselves, since a strided shard is no box."""
    if not isinstance(tensor, DTensor):
        return slice(0, tensor.numel())
    key = (tensor.shape, tensor.device_mesh, tensor.placements)
    if key not in _indices:
        every = torch.arange(tensor.numel()).view(tensor.shape)
        own = distribute_tensor(every, *key[1:], src_data_rank=None).to_local().flatten()
        first = int(own[0]) if len(own) else 0
        is_run = torch.equal(own, torch.arange(first, first + len(own)))
        _indices[key] = slice(first, first + len(own)) if is_run else own.clone()
    return _indices[key]


def _outermost_modules() -> list[nn.Module]:
    modules = [
        each
        for each in gc.get_objects()
        if issubclass(type(each), nn.Module) and "_modules" in vars(each)
    ]
    inner = {id(child) for each in modules for child in each._modules.values()}
    return [each for each in modules if id(each) not in inner]


def _add_top(top: nn.Module) -> None:
    inside = {id(each) for each in top.modules()}
    _tops[:] = [each for each in _tops if id(each) not in inside] + [top]
    _known.update(inside)


def add_model_of(module: nn.Module) -> None:
    """Names start at the outermost module, even if the script only calls parts of it."""
    if id(module) not in _known:
        holders = [each for each in _outermost_modules() if module in each.modules()]
        _add_top(max(holders, key=lambda each: len(list(each.parameters())), default=module))


def add_models_of(tensors: list[Tensor]) -> None:
    wanted = {id(each) for each in tensors} - {
        id(each) for top in _tops for each in top.parameters()
    }
    for top in _outermost_modules() if wanted else ():
        if id(top) not in _known and any(id(each) in wanted for each in top.parameters()):
            _add_top(top)


def _paths(
    module: nn.Module, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], nn.Module]]:
    yield path, module
    for name, child in module._modules.items():
        if child is None:
            continue
        # Megatron numbers each stage's layers from 0.
        number = vars(child).get("layer_number")
        shown = str(number - 1) if name.isdigit() and type(number) is int else name
        yield from _paths(child, path if name in WRAPPERS else (*path, shown))


def _flat_shard(path: tuple[str, ...], unit: Any) -> Iterator[Held]:
    flat = unit._handle.flat_param
    shard = getattr(flat, "_local_shard", flat.data)  # Before the first forward pass.
    for name, shape, part in zip(flat._fqns, flat._shapes, flat._shard_param_infos, strict=True):
        count = part.numel_in_shard if part.in_shard else 0
        start, offset = (part.intra_param_start_idx, part.offset_in_shard) if count else (0, 0)
        within = slice(offset, offset + count)
        words = [*path, *(word for word in name.split(".") if word not in WRAPPERS)]
        piece = Piece(".".join(words), tuple(shape), slice(start, start + count), shard[within])
        yield Held(piece, flat, within)


def _held_by(top: nn.Module) -> Iterator[Held]:
    for path, module in _paths(top):
        if isinstance(module, FullyShardedDataParallel) and module._handle is not None:
            yield from _flat_shard(path, module)
        for name, tensor in module._parameters.items():
            if tensor is None or tensor.is_meta or hasattr(tensor, "_fsdp_flattened"):
                continue
            is_split = getattr(tensor, "tensor_model_parallel", None)
            split = (
                (vars(tensor)["partition_dim"], vars(tensor)["partition_stride"])
                if is_split
                else None
            )
            is_whole = is_split is False or type(module) in (nn.LayerNorm, nn.RMSNorm)
            piece = Piece(
                ".".join((*path, name)),
                tuple(tensor.shape),
                _index_of(tensor),
                local(tensor).data,
                split,
                is_whole,
                tensor.device_mesh.size() if isinstance(tensor, DTensor) else 1,
            )
            yield Held(piece, tensor)


def _distinct(groups: list[list[Held]]) -> list[Held]:
    """A second model with names of the first, such as a teacher, is numbered."""
    found: list[Held] = []
    repeats = 0
    for group in groups:
        names = {each.piece.name for each in found}
        if any(each.piece.name in names for each in group):
            repeats += 1
            group = [
                replace(
                    each, piece=replace(each.piece, name=f"model{repeats + 1}.{each.piece.name}")
                )
                for each in group
            ]
        found += group
    return found


def weights() -> list[Held]:
    return _distinct([list(_held_by(top)) for top in _tops])


def _buffers_of(top: nn.Module) -> Iterator[Held]:
    for path, module in _paths(top):
        for name, tensor in module._buffers.items():
            if tensor is None or tensor.is_meta or not tensor.is_floating_point():
                continue
            # What a checkpoint holds once must be equal on all replicas. A batch norm's statistics
            # are each rank's own by design.
            is_own = name in module._non_persistent_buffers_set or name.startswith("running_")
            piece = Piece(
                ".".join((*path, name)),
                tuple(tensor.shape),
                _index_of(tensor),
                local(tensor),
                is_whole=not is_own,
            )
            yield Held(piece, tensor)


def buffers() -> list[Held]:
    return _distinct([list(_buffers_of(top)) for top in _tops])


def loose_weight(tensor: Tensor, number: int) -> Held:
    """A script without modules has no names."""
    return Held(
        Piece(f"params[{number}]", tuple(tensor.shape), _index_of(tensor), local(tensor).data),
        tensor,
    )


def has_models() -> bool:
    return bool(_tops)
