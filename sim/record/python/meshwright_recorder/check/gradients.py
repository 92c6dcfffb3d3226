"""Whose gradients an optimizer's tensors hold.

Such a tensor is a parameter, or else a slice or a master copy of one, or of a flat buffer of many.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.utils.weak import WeakIdKeyDictionary

from meshwright_recorder.check.parameters import Held, Piece, local


@dataclass(frozen=True)
class Span:
    name: str
    in_weight: slice
    in_tensor: slice


# Each weight in a flat buffer, by its offset there.
Buffer = tuple[Tensor, list[tuple[int, Piece]]]

# A master copy can be told by its values only while it rounds to the weights.
_spans: Any = WeakIdKeyDictionary()


def _buffers(held: list[Held]) -> Iterator[Buffer]:
    pieces = list(
        {
            each.piece.values.data_ptr(): each.piece
            for each in reversed(held)
            if each.piece.values.numel()
        }.values()
    )[::-1]
    shared: dict[int, list[Piece]] = {}
    for piece in pieces:
        shared.setdefault(piece.values.untyped_storage().data_ptr(), []).append(piece)
    for group in shared.values():
        flat = group[0].values.new_empty(0).set_(group[0].values.untyped_storage())
        yield flat, [(int(each.values.storage_offset()), each) for each in group]
    # A buffer that the script has made of copies, with room for its padding.
    trained = {each.piece.name for each in held if each.tensor.requires_grad}
    pieces = [each for each in pieces if each.name in trained]
    if len(shared) > 1 and pieces:
        sizes = [each.values.numel() for each in pieces]
        flat = torch.cat(
            [*(each.values.flatten() for each in pieces), pieces[0].values.new_zeros(4096)]
        )
        yield flat, [(sum(sizes[:number]), each) for number, each in enumerate(pieces)]


def _offset_by_address(part: Tensor, flat: Tensor) -> list[int]:
    offset = (part.data_ptr() - flat.data_ptr()) // flat.itemsize
    return [offset] if part.dtype == flat.dtype and 0 <= offset <= len(flat) - len(part) else []


def _offsets_by_value(part: Tensor, flat: Tensor) -> list[int]:
    part = part.to(flat.dtype)
    anchor = int(part.abs().argmax())
    starts = (flat[anchor : max(len(flat) - len(part) + anchor + 1, 0)] == part[anchor]).nonzero()
    return [
        start
        for start in starts.flatten()[:64].tolist()
        if torch.equal(flat[start : start + len(part)], part)
    ]


def _spans_at(start: int, count: int, weights: list[tuple[int, Piece]]) -> tuple[Span, ...]:
    spans = []
    for offset, piece in weights:
        first, end = max(start, offset), min(start + count, offset + piece.values.numel())
        if first < end:
            spans.append(
                Span(
                    piece.name,
                    slice(first - offset, end - offset),
                    slice(first - start, end - start),
                )
            )
    return tuple(spans)


def _trace(
    tensor: Tensor, held: list[Held], buffers: list[Buffer], taken: set[str]
) -> tuple[Span, ...]:
    """Empty if the tensor cannot be told from its address or its values."""
    own = local(tensor).detach().flatten()
    # Megatron says whose master copy a tensor is, though not of which slice.
    if masters := [
        each.piece for each in held if getattr(each.tensor, "main_param", None) is tensor
    ]:
        buffers = [(masters[0].values.flatten(), [(0, masters[0])])]
    for offsets in (_offset_by_address, _offsets_by_value):
        found = [
            _spans_at(start, len(own), weights)
            for flat, weights in buffers
            for start in offsets(own, flat)
        ]
        distinct = list({repr(each): each for each in found if each}.values())
        if len(distinct) == 1:
            return distinct[0]
    # Equal weights, such as norms, have their master copies in their own order.
    for each in held:
        is_like = each.tensor.requires_grad and each.piece.values.shape == local(tensor).shape
        if (
            is_like
            and each.piece.name not in taken
            and _offsets_by_value(own, each.piece.values.flatten())
        ):
            return (Span(each.piece.name, slice(0, len(own)), slice(0, len(own))),)
    return ()


def trace(tensors: list[Tensor], held: list[Held]) -> None:
    """Finds the weights under those tensors that are no parameters."""
    known = {id(each.tensor) for each in held}
    given = set(map(id, tensors))
    taken = {each.piece.name for each in held if id(each.tensor) in given}
    others = [
        each
        for each in tensors
        if id(each) not in known and local(each).numel() and not _spans.get(each)
    ]
    buffers = list(_buffers(held)) if others else []
    for tensor in others:
        _spans[tensor] = _trace(tensor, held, buffers, taken)
        taken.update(span.name for span in _spans[tensor])


def _local_gradient(tensor: Tensor) -> Tensor | None:
    gradient = getattr(tensor, "decoupled_grad", tensor.grad)
    if (
        isinstance(gradient, DTensor)
        and isinstance(tensor, DTensor)
        and gradient.placements != tensor.placements
    ):
        # A partial sum, which the optimizer would finish.
        gradient = gradient.redistribute(placements=tensor.placements)
    return None if gradient is None else local(gradient).to_dense().flatten()


def _part(piece: Piece, span: Span, gradient: Tensor) -> Piece:
    index, within = piece.index, span.in_weight
    if isinstance(index, slice):
        index = slice(index.start + within.start, index.start + within.stop)
    else:
        index = index[within]
    return replace(piece, index=index, values=gradient[span.in_tensor])


def of_optimizer(tensors: list[Tensor], held: list[Held]) -> tuple[list[Piece], int]:
    """The gradients, and how many tensors belong to no parameter that could be found."""
    trace(tensors, held)
    by_name = {each.piece.name: each.piece for each in held}
    by_tensor: dict[int, list[Held]] = {}
    for each in held:
        by_tensor.setdefault(id(each.tensor), []).append(each)
    pieces, untraced = [], 0
    for tensor in tensors:
        if (values := _local_gradient(tensor)) is None:
            continue
        if holders := by_tensor.get(id(tensor)):
            # A tied weight has several names, and FSDP1's flat shard several weights.
            holders = holders if holders[0].within else holders[:1]
            pieces += [
                replace(each.piece, values=values[each.within or slice(None)]) for each in holders
            ]
        elif len(values):
            pieces += [_part(by_name[span.name], span, values) for span in _spans[tensor]]
            untraced += not _spans[tensor]
    return pieces, untraced
