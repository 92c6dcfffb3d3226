"""The sizes of an op's results, from its kernel for the meta device."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import trace


class Layout(NamedTuple):
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype
    bytes: int


# Layers repeat, and most of those kernels are in Python.
_layouts: dict[Any, Any] = {}


def _key(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.shape, value.stride(), value.dtype
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    return None if isinstance(value, torch.Generator) else (type(value), value)


def _on_meta(value: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    if isinstance(value, list | tuple):
        return list(map(_on_meta, value))
    return None if isinstance(value, torch.Generator) else value


def _layout(value: Any) -> Any:
    if isinstance(value, Tensor):
        span = 1 + sum(
            (size - 1) * step for size, step in zip(value.shape, value.stride(), strict=True)
        )
        return Layout(
            value.shape, value.stride(), value.dtype, span * value.itemsize if value.numel() else 0
        )
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_layout, value))
    return value


def results_of(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], takes_device: bool) -> Any:
    """What the op returns, with a `Layout` for each tensor."""
    key = op, _key(args), tuple(kwargs), _key(list(kwargs.values())), torch.get_default_dtype()
    if key not in _layouts:
        named = {name: _on_meta(value) for name, value in kwargs.items()}
        if takes_device:
            named["device"] = torch.device("meta")
        named.pop("pin_memory", None)
        try:
            _layouts[key] = _layout(op(*_on_meta(args), **named))
        except NotImplementedError:
            trace.refuse(
                f"PyTorch cannot tell the size of the result of `{op}` without its numbers",
                "cost the script without it",
            )
    return _layouts[key]


def layouts_in(results: Any) -> list[Layout]:
    if isinstance(results, Layout):
        return [results]
    if isinstance(results, list | tuple):
        return [layout for each in results for layout in layouts_in(each)]
    return []
