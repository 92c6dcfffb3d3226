"""Batches and arguments: tensors inside any nesting of sequences, mappings and dataclasses."""

import copy
import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from meshwright_recorder.check.parameters import local
from meshwright_recorder.collectives import bytes_of

# What transformers' collators pad with. Other tensors of such a batch are padded with 0.
IGNORED_LABEL = -100


class CannotJoinError(Exception):
    pass


def _children(tree: Any) -> dict[Any, Any] | None:
    if isinstance(tree, Mapping):
        return dict(tree)
    if isinstance(tree, list | tuple):
        return dict(enumerate(tree))
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        return {each.name: getattr(tree, each.name) for each in dataclasses.fields(tree)}
    return None


def _rebuilt(tree: Any, children: dict[Any, Any]) -> Any:
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(children.values())
    result = copy.copy(tree)
    for key, child in children.items():
        if isinstance(tree, Mapping):
            result[key] = child
        else:
            object.__setattr__(result, key, child)
    return result


def leaves(tree: Any) -> Iterator[Any]:
    children = _children(tree)
    if children is None:
        yield tree
    for child in (children or {}).values():
        yield from leaves(child)


def as_tensor(leaf: Any) -> Tensor | None:
    if type(leaf).__name__ == "ndarray" and leaf.dtype.kind in "biuf":
        return torch.tensor(leaf)
    return local(leaf) if isinstance(leaf, Tensor) and not leaf.is_meta else None


def tensors(tree: Any) -> list[Tensor]:
    return [tensor for leaf in leaves(tree) if (tensor := as_tensor(leaf)) is not None]


def digest(tree: Any) -> str:
    state = hashlib.blake2b(digest_size=8)
    for leaf in leaves(tree):
        if (tensor := as_tensor(leaf)) is not None:
            state.update(bytes_of(tensor.detach().to_dense()))
        elif isinstance(leaf, str | int | float):
            state.update(repr(leaf).encode())
    return state.hexdigest()


def with_tensors(tree: Any, replacements: Iterator[Tensor]) -> Any:
    """In the order of `tensors`."""
    if (children := _children(tree)) is not None:
        return _rebuilt(
            tree, {key: with_tensors(each, replacements) for key, each in children.items()}
        )
    return tree if as_tensor(tree) is None else next(replacements)


def _padded(parts: Sequence[Tensor], key: Any) -> list[Tensor]:
    width = max(each.shape[1] for each in parts)
    fill = IGNORED_LABEL if "label" in key else 0
    return [torch.nn.functional.pad(each, (0, width - each.shape[1]), value=fill) for each in parts]


def join(trees: Sequence[Any], key: Any = None) -> Any:
    """One batch of the samples of all."""
    first = trees[0]
    if isinstance(first, Tensor) and first.dim():
        if len({each.shape[1:] for each in trees}) == 1:
            return torch.cat(list(trees))
        if key in ("input_ids", "attention_mask", "labels", "token_type_ids") and first.dim() == 2:
            return torch.cat(_padded(trees, key))
    elif type(first).__name__ == "ndarray" and first.ndim:
        return join([torch.tensor(each) for each in trees], key).numpy()
    elif isinstance(first, list | tuple) and first and all(isinstance(each, str) for each in first):
        return type(first)(text for each in trees for text in each)
    elif (children := _children(first)) is not None:
        every = [_children(each) or {} for each in trees]
        if all(each.keys() == children.keys() for each in every):
            return _rebuilt(
                first, {name: join([each[name] for each in every], name) for name in children}
            )
    elif len({digest(each) for each in trees}) == 1:
        return first
    raise CannotJoinError(f"the ranks' batches cannot be joined{f' in `{key}`' if key else ''}")
