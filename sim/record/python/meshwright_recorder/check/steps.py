"""Lets a listener see a training loop's forward passes, losses, clips and optimizer steps."""

import sys
import weakref
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim import optimizer as optimizers

from meshwright_recorder import devices, sites
from meshwright_recorder.check import draws, gradients, loaders, parameters
from meshwright_recorder.check.loop import Arguments, Listener, Update, as_recorder, is_event, loop
from meshwright_recorder.check.parameters import Held
from meshwright_recorder.patching import Function, wrap

LOSSES = (
    "cross_entropy",
    "nll_loss",
    "mse_loss",
    "l1_loss",
    "smooth_l1_loss",
    "huber_loss",
    "kl_div",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
)


def _next_step() -> None:
    loop.step += 1
    loop.stepped.clear()


def _watch_models(listener: Listener) -> None:
    # Not through `wrap`: every module's call would get two more frames.
    call: Function = nn.Module._call_impl

    def watched(module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        is_recomputed = torch._C._current_graph_task_id() != -1
        if (
            loop.modules_entered
            or is_recomputed
            or not is_event()
            or next(module.parameters(), None) is None
        ):
            return call(module, *args, **kwargs)
        trains = torch.is_grad_enabled() and any(each.requires_grad for each in module.parameters())
        with as_recorder():
            parameters.add_model_of(module)
            loop.has_trained |= trains
            if trains and loop.stepped:
                _next_step()
            listener.before_forward(loop.step + bool(loop.stepped))
            if trains:
                args, kwargs = listener.model_inputs((args, kwargs))
            elif any(each.requires_grad for each in module.parameters()) or not module.training:
                listener.evaluated()
        loop.modules_entered += 1
        try:
            output = call(module, *args, **kwargs)
        finally:
            loop.modules_entered -= 1
        if trains:
            listener.model_output(output)
        return output

    nn.Module._call_impl = watched  # type: ignore[method-assign, assignment]

    def with_target(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (
            is_event()
            and not loop.modules_entered
            and args[0].requires_grad
            and not args[1].requires_grad
        ):
            with as_recorder():
                args = (args[0], listener.loss_target(args[1]), *args[2:])
        return func(*args, **kwargs)

    for name in LOSSES:
        devices.handlers[getattr(nn.functional, name)] = with_target


def tensors_of(optimizer: Optimizer) -> list[Tensor]:
    return [tensor for group in optimizer.param_groups for tensor in group["params"]]


def live_optimizers() -> list[Optimizer]:
    found = (each() for each in loop.optimizers)
    return [each for each in found if each is not None and hasattr(each, "param_groups")]


def all_weights() -> list[Held]:
    if parameters.has_models():
        return parameters.weights()
    tensors = {id(tensor): tensor for each in live_optimizers() for tensor in tensors_of(each)}
    return [parameters.loose_weight(each, number) for number, each in enumerate(tensors.values())]


def _capture(optimizer: Optimizer) -> None:
    """Of optimizers that wrap one another, the innermost has the last word on a tensor."""
    with as_recorder():
        # Checkpointers and DeepSpeed step with zeros first, to make the optimizer's state.
        given = (
            parameters.local(each.grad) for each in tensors_of(optimizer) if each.grad is not None
        )
        if not loop.has_trained and not any(each.any() for each in given):
            return
        loop.has_trained = True
        if id(optimizer) in loop.stepped and loop.update is None:
            _next_step()
        parameters.add_models_of(tensors_of(optimizer))
        live = all_weights()
        pieces, untraced = gradients.of_optimizer(tensors_of(optimizer), live)
        if loop.update is None:
            frozen = [Held(each.piece.copied(), each.tensor, each.within) for each in live]
            loop.update = Update(loop.step, frozen, [], 0, loop.clips)
            loop.clips = []
        names = {each.name for each in pieces}
        kept = [each for each in loop.update.gradients if each.name not in names]
        loop.update.gradients = kept + [each.copied() for each in pieces]
        loop.update.unnamed = untraced


def _is_step_complete() -> bool:
    """No other optimizer still holds a gradient of this step."""
    every = live_optimizers()
    done = {id(tensor) for each in every if id(each) in loop.stepped for tensor in tensors_of(each)}
    return all(
        tensor.grad is None or id(tensor) in done for each in every for tensor in tensors_of(each)
    )


def _watch_optimizers(listener: Listener) -> None:
    @wrap(Optimizer, "__init__")
    def _(original: Function, self: Optimizer, /, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if not loop.optimizers:
            _watch_frameworks(listener)
        loop.optimizers.append(weakref.ref(self))
        with as_recorder():
            parameters.add_models_of(tensors_of(self))
            if not parameters.has_models():
                listener.before_forward(loop.step)

    def before(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        loop.optimizers_entered += 1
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
        loop.optimizers_entered -= 1
        if loop.has_trained:
            loop.stepped.append(id(optimizer))
        if loop.optimizers_entered or loop.update is None:
            return
        update, loop.update = loop.update, None
        with as_recorder():
            listener.update(update)
            listener.after_update(update.step, _is_step_complete())
            if not parameters.has_models():
                listener.before_forward(update.step + 1)

    optimizers.register_optimizer_step_pre_hook(before)
    optimizers.register_optimizer_step_post_hook(after)


def _note_clip(
    original: Function, parameters: Any, max_norm: float, total_norm: Any, *args: Any, **kwargs: Any
) -> Any:
    with as_recorder():
        whole = total_norm.full_tensor() if hasattr(total_norm, "full_tensor") else total_norm
        loop.clips.append((float(whole), float(max_norm), sites.user_site()))
    return original(parameters, max_norm, total_norm, *args, **kwargs)


def _watch_frameworks(listener: Listener) -> None:
    """Called with the first optimizer, by when they have been imported."""
    if megatron := sys.modules.get("megatron.core.optimizer.optimizer"):
        wrap(megatron, "clip_grad_by_total_norm_fp32")(_note_clip)
    loaders.watch_torchtitan(listener)


def install(listener: Listener) -> None:
    _watch_models(listener)
    _watch_optimizers(listener)
    wrap(nn.utils.clip_grad, "_clip_grads_with_norm_")(_note_clip)
    wrap(nn.utils, "clip_grads_with_norm_")(_note_clip)
    loaders.watch_loaders(listener)
    draws.watch_draws(listener)
    draws.watch_arrays(listener)
