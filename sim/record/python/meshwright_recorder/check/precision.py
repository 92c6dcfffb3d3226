"""What makes sound ranks differ from one rank. It is noted, or in an exact run turned off."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed import fsdp

from meshwright_recorder import devices, generators, link
from meshwright_recorder.patching import Function, edit_arguments, wrap

NARROW = (torch.bfloat16, torch.float16)
# As the report says what was done about each.
ROUNDING, DROPOUT = "in fp32", "with dropout off"
BATCH_NORM = "with batch norms on their running statistics"

_noted: set[str] = set()


def note(cause: str) -> None:
    if cause not in _noted and link.is_connected():
        _noted.add(cause)
        link.tell({"what": "inexact", "cause": cause})


def _switch_off(
    func: Function, cause: str, position: int, name: str, is_exact: bool, default: float = 0
) -> None:
    """The cause is there if that argument is true."""

    def handler(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_positional = len(args) > position
        value = args[position] if is_positional else kwargs.get(name, default)
        if value and kwargs.get("training", True):
            # A batch norm without running statistics has nothing else to go by.
            can_do_without = cause != BATCH_NORM or args[1] is not None
            note(cause)
            if is_exact and can_do_without and is_positional:
                args = (*args[:position], type(value)(0), *args[position + 1 :])
            elif is_exact and can_do_without:
                kwargs = {**kwargs, name: type(value)(0)}
        return stand_in(func, args, kwargs) if stand_in else func(*args, **kwargs)

    stand_in = devices.handlers.get(func)
    devices.handlers[func] = handler


def _widen() -> None:
    def widened(value: Any) -> Any:
        return torch.float32 if type(value) is torch.dtype and value in NARROW else value

    devices.argument_edits.append(widened)
    for cast in (Tensor.half, Tensor.bfloat16):
        devices.handlers[cast] = lambda _, args, __: args[0].float()
    edit_arguments(torch, "set_default_dtype", d=widened)
    edit_arguments(
        fsdp.MixedPrecisionPolicy,
        "__init__",
        param_dtype=widened,
        reduce_dtype=widened,
        output_dtype=widened,
    )
    edit_arguments(
        fsdp.MixedPrecision,
        "__init__",
        param_dtype=widened,
        reduce_dtype=widened,
        buffer_dtype=widened,
    )
    wrap(torch.autocast, "__init__")(
        lambda original, self, *_, **__: original(self, "cpu", torch.bfloat16, False)
    )


def _watch_rounding() -> None:
    def watched(value: Any) -> Any:
        if (
            value.dtype if type(value) is Tensor else value if type(value) is torch.dtype else None
        ) in NARROW:
            note(ROUNDING)
        return value

    devices.argument_edits.append(watched)


def install(is_exact: bool) -> None:
    for dropout in generators.DROPOUTS:
        _switch_off(dropout, DROPOUT, 1, "p", is_exact, default=0.5)
    _switch_off(nn.functional.scaled_dot_product_attention, DROPOUT, 4, "dropout_p", is_exact)
    _switch_off(nn.functional.multi_head_attention_forward, DROPOUT, 10, "dropout_p", is_exact)
    for recurrent in (torch.lstm, torch.gru):
        _switch_off(recurrent, DROPOUT, 5, "dropout", is_exact)
    _switch_off(nn.functional.batch_norm, BATCH_NORM, 5, "training", is_exact)
    if is_exact:
        _widen()
    else:
        _watch_rounding()
