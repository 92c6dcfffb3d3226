"""The events of a training loop, whatever it is built on, for an observer or for the reference."""

import itertools
import sys
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim import optimizer as optimizers
from torch.utils.data import dataloader

from meshwright_recorder import devices, generators, link, sites
from meshwright_recorder.check import gradients, parameters
from meshwright_recorder.check.parameters import Held, Piece
from meshwright_recorder.patching import Function, wrap

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
LOSSES = "cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss huber_loss kl_div binary_cross_entropy binary_cross_entropy_with_logits"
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


class Listener(Protocol):
    def before_forward(self, step: int) -> None: ...
    def model_inputs(self, arguments: Arguments) -> Arguments: ...
    def model_output(self, output: Any) -> None: ...
    def loss_target(self, target: Tensor) -> Tensor: ...
    def batch(self, source: Source, read: Function) -> Any: ...
    def accumulate(self) -> int: ...
    def draw(self, line: str, value: Tensor, is_training: bool) -> Tensor: ...
    def update(self, update: Update) -> None: ...
    def after_update(self, step: int, is_complete: bool) -> None: ...


@dataclass
class _Loop:
    step: int = 0
    stepped: list[int] = field(default_factory=list)  # The optimizers that have had this step.
    optimizers: list[weakref.ref[Optimizer]] = field(default_factory=list)
    modules_entered: int = 0
    optimizers_entered: int = 0
    is_quiet: bool = False  # Inside a loader or a listener, nothing is an event.
    update: Update | None = None
    clips: list[Clip] = field(default_factory=list)
    loader_numbers: Iterator[int] = field(default_factory=itertools.count)


_loop = _Loop()


@contextmanager
def _quiet() -> Iterator[None]:
    was_quiet, _loop.is_quiet = _loop.is_quiet, True
    try:
        yield
    finally:
        _loop.is_quiet = was_quiet


@contextmanager
def _as_recorder() -> Iterator[None]:
    """The listener's own tensor ops go through no stand-in."""
    with _quiet(), torch.no_grad(), torch._C.DisableTorchFunction():
        yield


def _is_event() -> bool:
    return not _loop.is_quiet and link.is_connected()


def _next_step() -> None:
    _loop.step += 1
    _loop.stepped.clear()


def _watch_models(listener: Listener) -> None:
    # Not through `wrap`: every module's call would get two more frames.
    call = nn.Module._call_impl

    def watched(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        is_recomputed = torch._C._current_graph_task_id() != -1
        if (
            _loop.modules_entered
            or is_recomputed
            or not _is_event()
            or next(module.parameters(), None) is None
        ):
            return call(module, *args, **kwargs)
        trains = torch.is_grad_enabled() and any(each.requires_grad for each in module.parameters())
        with _as_recorder():
            parameters.add_model_of(module)
            if trains and _loop.stepped:
                _next_step()
            listener.before_forward(_loop.step + bool(_loop.stepped))
            if trains:
                args, kwargs = listener.model_inputs((args, kwargs))
        _loop.modules_entered += 1
        try:
            output = call(module, *args, **kwargs)
        finally:
            _loop.modules_entered -= 1
        if trains:
            listener.model_output(output)
        return output

    nn.Module._call_impl = watched  # type: ignore[method-assign, assignment]

    def with_target(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (
            _is_event()
            and not _loop.modules_entered
            and args[0].requires_grad
            and not args[1].requires_grad
        ):
            with _as_recorder():
                args = (args[0], listener.loss_target(args[1]), *args[2:])
        return func(*args, **kwargs)

    for name in LOSSES.split():
        devices.handlers[getattr(nn.functional, name)] = with_target


def tensors_of(optimizer: Optimizer) -> list[Tensor]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


def live_optimizers() -> list[Optimizer]:
    found = (each() for each in _loop.optimizers)
    return [each for each in found if each is not None and hasattr(each, "param_groups")]


def all_weights() -> list[Held]:
    if parameters.has_models():
        return parameters.weights()
    tensors = {id(tensor): tensor for each in live_optimizers() for tensor in tensors_of(each)}
    return [parameters.loose_weight(each, number) for number, each in enumerate(tensors.values())]


def _capture(optimizer: Optimizer) -> None:
    """Of optimizers that wrap one another, the innermost has the last word on a tensor."""
    with _as_recorder():
        if id(optimizer) in _loop.stepped and _loop.update is None:
            _next_step()
        parameters.add_models_of(tensors_of(optimizer))
        live = all_weights()
        pieces, untraced = gradients.of_optimizer(tensors_of(optimizer), live)
        if _loop.update is None:
            frozen = [Held(each.piece.copied(), each.tensor) for each in live]
            _loop.update = Update(_loop.step, frozen, [], 0, _loop.clips)
            _loop.clips = []
        names = {each.name for each in pieces}
        kept = [each for each in _loop.update.gradients if each.name not in names]
        _loop.update.gradients = kept + [each.copied() for each in pieces]
        _loop.update.unnamed = untraced


def _is_step_complete() -> bool:
    """No other optimizer still holds a gradient of this step."""
    every = live_optimizers()
    done = {
        id(tensor) for each in every if id(each) in _loop.stepped for tensor in tensors_of(each)
    }
    return all(
        tensor.grad is None or id(tensor) in done for each in every for tensor in tensors_of(each)
    )


def _watch_optimizers(listener: Listener) -> None:
    @wrap(Optimizer, "__init__")
    def _(original: Function, self: Optimizer, /, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if not _loop.optimizers:
            _watch_frameworks(listener)
        _loop.optimizers.append(weakref.ref(self))
        with _as_recorder():
            parameters.add_models_of(tensors_of(self))
            if not parameters.has_models():
                listener.before_forward(_loop.step)

    def before(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        _loop.optimizers_entered += 1
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if not callable(closure):
            _capture(optimizer)
            return args, kwargs

        def then_capture() -> Any:
            loss = closure()
            _capture(optimizer)
            return loss

        if len(args) > 1:
            return (args[0], then_capture, *args[2:]), kwargs
        return args, {**kwargs, "closure": then_capture}

    def after(optimizer: Optimizer, *_: Any) -> None:
        _loop.optimizers_entered -= 1
        _loop.stepped.append(id(optimizer))
        if _loop.optimizers_entered or _loop.update is None:
            return
        update, _loop.update = _loop.update, None
        with _as_recorder():
            listener.update(update)
            listener.after_update(update.step, _is_step_complete())
            if not parameters.has_models():
                listener.before_forward(update.step + 1)

    optimizers.register_optimizer_step_pre_hook(before)
    optimizers.register_optimizer_step_post_hook(after)


def _note_clip(
    original: Function, parameters: Any, max_norm: float, total_norm: Any, *args: Any, **kwargs: Any
) -> Any:
    with _as_recorder():
        whole = total_norm.full_tensor() if hasattr(total_norm, "full_tensor") else total_norm
        _loop.clips.append((float(whole), float(max_norm), sites.user_site()))
    return original(parameters, max_norm, total_norm, *args, **kwargs)


def _watch_frameworks(listener: Listener) -> None:
    """Called with the first optimizer, by when they have been imported."""
    if megatron := sys.modules.get("megatron.core.optimizer.optimizer"):
        wrap(megatron, "clip_grad_by_total_norm_fp32")(_note_clip)
    if torchtitan := sys.modules.get("torchtitan.components.data.loader"):

        @wrap(torchtitan.GrainDataLoader, "__iter__")
        def _(original: Function, self: Any) -> Iterator[Any]:
            source, batches = _source_of(self), original(self)
            return iter(lambda: _next_batch(listener, source, lambda: next(batches)), None)

        # Its batches are packed to a fixed number of tokens and documents, and cannot be joined.
        if trainers := sys.modules.get("torchtitan.trainer"):

            @wrap(trainers.Trainer, "microbatch_generator")
            def _(original: Function, self: Any, loader: Any) -> Any:
                self.gradient_accumulation_steps *= listener.accumulate()
                return original(self, loader)


def _source_of(loader: Any) -> Source:
    if "_meshwright_number" not in vars(loader):
        vars(loader)["_meshwright_number"] = next(_loop.loader_numbers)
    return Source(loader._meshwright_number, loader)


def _watch_loaders(listener: Listener) -> None:
    @wrap(dataloader.DataLoader, "__init__")
    def _(original: Function, self: Any, /, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        _source_of(self)

    iterator = dataloader._BaseDataLoaderIter

    @wrap(iterator, "__init__")
    def _(original: Function, self: Any, loader: Any, /, *args: Any, **kwargs: Any) -> None:
        self._meshwright_source = _source_of(loader)
        with _quiet():
            original(self, loader, *args, **kwargs)

    @wrap(iterator, "_reset")
    def _(original: Function, self: Any, /, *args: Any, **kwargs: Any) -> None:
        self._meshwright_source.indices.clear()
        original(self, *args, **kwargs)

    @wrap(iterator, "_next_index")
    def _(original: Function, self: Any) -> Any:
        with _quiet():
            indices = original(self)
        self._meshwright_source.indices.append(indices)
        return indices

    @wrap(iterator, "__next__")
    def _(original: Function, self: Any) -> Any:
        return _next_batch(listener, self._meshwright_source, lambda: original(self))


def _next_batch(listener: Listener, source: Source, read: Function) -> Any:
    def read_or_end() -> Any:
        try:
            return read()
        except StopIteration:
            return END_OF_EPOCH

    if not _is_event():
        return read()
    with _quiet():
        batch = listener.batch(source, read_or_end)
    if isinstance(batch, str) and batch == END_OF_EPOCH:
        raise StopIteration
    return batch


def _watch_draws(listener: Listener) -> None:
    def drawn(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        value = func(*args, **kwargs)
        if not _is_event() or type(value) is not Tensor or value.is_meta or value.requires_grad:
            return value
        codes = [(frame.f_code, frame.f_lineno) for frame in sites.frames()]
        outer = [
            (code, line) for code, line in codes if sites.owner(code.co_filename) != sites.RUNTIME
        ]
        is_training = bool(_loop.optimizers)
        is_data = func not in generators.IN_PLACE and all(
            code.co_name != "__init__" for code, _ in codes
        )
        if not outer or not (is_training or is_data):
            return value
        with _as_recorder():
            given = listener.draw(f"{outer[0][0].co_filename}:{outer[0][1]}", value, is_training)
            return value.copy_(given) if given.shape == value.shape else given.to(value.dtype)

    for func in (*generators.FACTORIES, *generators.OF_A_TENSOR, *generators.IN_PLACE):
        devices.handlers[func] = drawn


def install(listener: Listener) -> None:
    _watch_models(listener)
    _watch_optimizers(listener)
    wrap(nn.utils.clip_grad, "_clip_grads_with_norm_")(_note_clip)
    wrap(nn.utils, "clip_grads_with_norm_")(_note_clip)
    _watch_loaders(listener)
    _watch_draws(listener)
