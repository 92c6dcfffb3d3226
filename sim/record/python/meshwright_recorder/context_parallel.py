"""PyTorch's `context_parallel` takes over only the GPU's attention ops, so the CPU gets one."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from meshwright_recorder import devices
from meshwright_recorder.patching import Function

aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def _forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    *,
    scale: float | None = None,
) -> tuple[Any, ...]:
    if dropout_p:
        raise devices.UnsupportedError("dropout in context-parallel attention has no stand-in")
    output, lse = aten._scaled_dot_product_flash_attention_for_cpu(
        query, key, value, 0.0, is_causal, scale=scale
    )
    state = torch.zeros(2, dtype=torch.uint64), torch.zeros((), dtype=torch.uint64)
    return (
        output,
        lse.contiguous(),
        None,
        None,
        query.shape[2],
        key.shape[2],
        *state,
        query.new_empty(0),
    )


def _backward(*args: Any, scale: float | None = None) -> Any:
    tensors, is_causal = args[:6], args[11]
    return aten._scaled_dot_product_flash_attention_for_cpu_backward(
        *tensors, 0.0, is_causal, scale=scale
    )


def _attention(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    flash = aten._scaled_dot_product_flash_attention.default
    if (
        not (args and isinstance(args[0], DTensor))
        or flash not in DTensor._op_dispatcher._custom_op_handlers
    ):
        return func(*args, **kwargs)
    names = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")
    given = dict(zip(names, args, strict=False)) | kwargs
    if given.get("attn_mask") is not None:
        raise devices.UnsupportedError("a mask in context-parallel attention has no stand-in")
    options = given.get("dropout_p", 0.0), given.get("is_causal", False)
    return flash(*(given[name] for name in names[:3]), *options, scale=given.get("scale"))[0]


def install() -> None:
    _library.impl("_scaled_dot_product_flash_attention", _forward, "CPU")  # type: ignore[no-untyped-call]
    _library.impl("_scaled_dot_product_flash_attention_backward", _backward, "CPU")  # type: ignore[no-untyped-call]
    devices.handlers[nn.functional.scaled_dot_product_attention] = _attention
