"""Sees how a script takes the output of a fused projection apart, as in `qkv(x).chunk(3, -1)`.

A shard of such a weight holds a part of each section, and is no contiguous block of the whole.
"""

from typing import Any

import torch
from torch import Tensor

from meshwright_recorder import devices
from meshwright_recorder.check.parameters import Held
from meshwright_recorder.patching import Function

# Between a weight and its projection's output, with the inputs by which the weight comes.
_PASSES = ("View", "UnsafeView", "Reshape", "Add", "T", "Transpose", "Permute", "ToCopy", "Clone")
_INPUTS = {"Addmm": (0, 2), "Mm": (1,), **dict.fromkeys(_PASSES, (0, 1))}
DEEPEST = 6

_sections: dict[int, list[int]] = {}


def _weights_of(node: Any, depth: int = 0) -> list[Tensor]:
    if hasattr(node, "variable"):
        return [node.variable]
    places = (
        _INPUTS.get(type(node).__name__.partition("Backward")[0], ()) if depth < DEEPEST else ()
    )
    inputs = (
        [each for place, (each, _) in enumerate(node.next_functions) if place in places]
        if places
        else []
    )
    return [weight for each in inputs for weight in _weights_of(each, depth + 1)]


def _taken_apart(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = func(*args, **kwargs)
    whole = args[0] if args else None
    if type(whole) is not Tensor or whole.grad_fn is None or not whole.dim():
        return result
    width, sizes = whole.shape[-1], []
    if isinstance(result, tuple):
        sizes = [each.shape[-1] for each in result]
    elif result.dim() > whole.dim() and result.shape[: whole.dim() - 1] == whole.shape[:-1]:
        count = result.shape[whole.dim() - 1]
        sizes = [width // count] * count if count else []
    if len(sizes) > 1 and sum(sizes) == width:
        for weight in _weights_of(whole.grad_fn):
            if width in weight.shape:
                _sections.setdefault(id(weight), sizes)
    return result


def sections(held: list[Held]) -> dict[str, list[int]]:
    return {
        each.piece.name: _sections[id(each.tensor)] for each in held if id(each.tensor) in _sections
    }


def install() -> None:
    for name in ("chunk", "split", "tensor_split", "view", "reshape", "unflatten"):
        for owner in (torch, Tensor):
            if hasattr(owner, name):
                devices.handlers[getattr(owner, name)] = _taken_apart
