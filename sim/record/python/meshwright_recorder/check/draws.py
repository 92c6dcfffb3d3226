"""Lets a listener see, or replace, random numbers and what the script takes from NumPy."""

from typing import Any

import torch
from torch import Tensor

from meshwright_recorder import devices, generators, sites
from meshwright_recorder.check.loop import Listener, as_recorder, is_event, loop
from meshwright_recorder.patching import Function, wrap


def watch_draws(listener: Listener) -> None:
    def drawn(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        value = func(*args, **kwargs)
        if not is_event() or type(value) is not Tensor or value.is_meta or value.requires_grad:
            return value
        codes = [(frame.f_code, frame.f_lineno) for frame in sites.frames()]
        outer = [
            (code, line) for code, line in codes if sites.owner(code.co_filename) != sites.RUNTIME
        ]
        is_training = bool(loop.optimizers)
        is_data = func not in generators.IN_PLACE and all(
            code.co_name != "__init__" for code, _ in codes
        )
        if not outer or not (is_training or is_data):
            return value
        with as_recorder():
            given = listener.draw(f"{outer[0][0].co_filename}:{outer[0][1]}", value, is_training)
            return value.copy_(given) if given.shape == value.shape else given.to(value.dtype)

    for func in (*generators.FACTORIES, *generators.OF_A_TENSOR, *generators.IN_PLACE):
        devices.handlers[func] = drawn
    # Under torch.distributions.
    for name in ("_sample_dirichlet", "_standard_gamma", "poisson"):
        devices.handlers[getattr(torch, name)] = drawn


def watch_arrays(listener: Listener) -> None:
    def converted(value: Tensor, source: Any) -> Tensor:
        if type(source).__name__ != "ndarray" or not is_event() or not loop.optimizers:
            return value
        with as_recorder():
            return listener.array("{}:{}".format(*sites.user_site()), value)

    wrap(torch, "from_numpy")(lambda original, array: converted(original(array), array))
    for func in (torch.tensor, torch.as_tensor):
        devices.handlers[func] = lambda func, args, kwargs: converted(
            func(*args, **kwargs), args[0] if args else None
        )
