"""Where a training loop stands, and what a listener hears of it."""

import itertools
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor
from torch.optim import Optimizer

from meshwright_recorder import link, sites
from meshwright_recorder.check.parameters import Held, Piece
from meshwright_recorder.patching import Function

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Clip = tuple[float, float, sites.Site]  # The norm, and its limit.
END_OF_EPOCH = "end of epoch"


@dataclass
class Update:
    """What one optimizer is about to apply."""

    step: int
    weights: list[Held]
    gradients: list[Piece]
    unnamed: int  # Tensors of the optimizer that could not be traced to a parameter.
    clips: list[Clip]


@dataclass
class Source:
    """A data loader, by the order in which the script made it."""

    number: int
    loader: Any
    indices: deque[Any] = field(default_factory=deque)  # Drawn, and not yet returned.
    items: Any = None  # Of the latest batch of a stream, before they were collated.


class Listener(Protocol):
    def before_forward(self, step: int) -> None: ...
    def model_inputs(self, arguments: Arguments) -> Arguments: ...
    def model_output(self, output: Any) -> None: ...
    def evaluated(self) -> None: ...
    def loss_target(self, target: Tensor) -> Tensor: ...
    def batch(self, source: Source, read: Function) -> Any: ...
    def accumulate(self) -> int: ...
    def draw(self, line: str, value: Tensor, is_training: bool) -> Tensor: ...
    def array(self, line: str, value: Tensor) -> Tensor: ...
    def update(self, update: Update) -> None: ...
    def after_update(self, step: int, is_complete: bool) -> None: ...


@dataclass
class _Loop:
    step: int = 0
    stepped: list[int] = field(default_factory=list)  # The optimizers that have had this step.
    optimizers: list[weakref.ref[Optimizer]] = field(default_factory=list)
    has_trained: bool = False
    modules_entered: int = 0
    optimizers_entered: int = 0
    is_quiet: bool = False  # Inside a loader or a listener, nothing is an event.
    update: Update | None = None
    clips: list[Clip] = field(default_factory=list)
    loader_numbers: Iterator[int] = field(default_factory=itertools.count)


loop = _Loop()


@contextmanager
def quiet() -> Iterator[None]:
    was_quiet, loop.is_quiet = loop.is_quiet, True
    try:
        yield
    finally:
        loop.is_quiet = was_quiet


@contextmanager
def as_recorder() -> Iterator[None]:
    """The listener's own tensor ops go through no stand-in."""
    with quiet(), torch.no_grad(), torch._C.DisableTorchFunction():
        yield


def is_event() -> bool:
    return not loop.is_quiet and link.is_connected()
