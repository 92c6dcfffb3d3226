"""What the script gets where it depends on numbers that are not computed."""

import math
from typing import Any, NoReturn

import torch
from torch import Tensor

from . import fake, trace

# A result of so few elements is given a number, so that a script can print it and test it.
FEW = 16
# The op, with the place of its `dim` among the arguments, that one's default, and the place of the
# indices among the results.
CHOICES = {
    "topk": (2, -1, 1),
    "sort": (1, -1, 1),
    "max": (1, None, 1),
    "min": (1, None, 1),
    "argmax": (1, None, 0),
    "argmin": (1, None, 0),
}
_MOST_EXPERTS = 4096
_TESTS = ("isnan", "isinf", "eq", "ne")


def made_up(name: str, shape: Any, dtype: torch.dtype) -> Tensor:
    """A loss or a norm is 1. Of a tensor of tests, `all` hold and not `any`: nothing overflows."""
    return torch.full(shape, dtype.is_floating_point or name == "all", dtype=dtype)


def even_choice(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any], shape: Any
) -> Tensor | None:
    """Indices that name each of the scores' columns in turn, so that experts are balanced."""
    at, usual, _ = CHOICES[name]
    dim = args[at] if len(args) > at else kwargs.get("dim", usual)
    scores = args[0]
    if (
        type(dim) is not int
        or not scores.is_floating_point()
        or not scores.dim()
        or not scores.numel()
    ):
        return None
    columns = scores.shape[dim]
    rows = [size for each, size in enumerate(scores.shape) if each != dim % scores.dim()]
    each = math.prod(shape) // math.prod(rows)
    # Of a whole order, any number of leading places must be even.
    first = torch.arange(math.prod(rows))[:, None] * (1 if each == columns else each)
    indices: Tensor = ((first + torch.arange(each)) % columns).view(*rows, each)
    if columns <= _MOST_EXPERTS:
        trace.stand_ins.add(
            "a choice by scores, such as a router's, takes all in turn: experts are balanced"
        )
    return indices.movedim(-1, dim).reshape(shape).contiguous()


def refuse_sizes(name: str) -> NoReturn:
    trace.refuse(
        f"the result of `{name}` depends on numbers that fake tensors do not have",
        "sizes may depend on the data loader's integers, and on `topk`, `argmax` or `sort` of "
        "scores, but not on a threshold",
    )


def note_decisions(name: str, read: list[Tensor], written: list[Tensor]) -> None:
    """A count of the scores over a threshold cannot be made up, as a test for overflow can."""
    results = [each for each in written if not each.is_floating_point()]
    if not results or name == "all":
        return
    decides = name not in _TESTS and any(
        each.is_floating_point() and each.numel() > FEW for each in read
    )
    if decides or any(fake.contents_of(each).is_decision for each in read):
        for contents in map(fake.contents_of, results):
            contents.is_decision = not contents.is_known


def note_read(tensor: Tensor) -> None:
    """The host reads the tensor."""
    contents = fake.contents_of(tensor)
    if contents.buffer.is_on_gpu:
        trace.add({"is": "synchronize", "all": False})
    if contents.is_known:
        return
    if contents.is_decision and trace.is_in_module:
        refuse_sizes("item" if tensor.numel() == 1 else "tolist")
    if tensor.is_floating_point() or tensor.numel() == 1 or not trace.is_in_module:
        trace.stand_ins.add(
            "a number that the script reads from the GPU, such as its loss, is made up"
        )
    elif tensor.numel():
        refuse_sizes("tolist")
