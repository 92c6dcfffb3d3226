"""CUDA's autocast in the place of the CPU's, which keeps norms, softmax and sums in 16 bits.

The dispatcher says which ops CUDA casts. ATen/autocast_mode.h says to what: fp32, but for these.
"""

from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet

from meshwright_recorder.patching import Function

_TO_16_BITS = (
    "conv",
    "_conv",
    "prelu",
    "add",
    "mv",
    "einsum",
    "linalg_vecdot",
    "linalg_multi_dot",
    "chain_matmul",
    "_scaled_dot",
)
_TO_WIDEST = (
    "addcdiv",
    "addcmul",
    "atan2",
    "bilinear",
    "cross",
    "dot",
    "vdot",
    "grid_sampler",
    "index_put",
    "tensordot",
    "scatter_add",
)
# These are asked for a result in fp32, unless the caller names a type.
_RESULT_IN_FP32 = (
    "prod",
    "softmax",
    "log_softmax",
    "cumprod",
    "cumsum",
    "linalg_vector_norm",
    "linalg_matrix_norm",
    "sum",
)
_AUTOCAST = DispatchKeySet(DispatchKey.AutocastCPU)
_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def _is_cast(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64


def _cast(value: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, list | tuple):
        return [_cast(each, dtype) for each in value]
    return value.to(dtype) if _is_cast(value) else value


def _kernel(op: Any) -> Function:
    name = op._opname
    names = [each.name for each in op._schema.arguments]

    def kernel(*args: Any, **kwargs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(_AUTOCAST):
            if name in _RESULT_IN_FP32:
                given = dict(zip(names, args, strict=False)) | kwargs
                if _is_cast(args[0]) and given.get("dtype") is None:
                    args, kwargs = args[: names.index("dtype")], {**kwargs, "dtype": torch.float32}
                return op(*args, **kwargs)
            if name in _TO_WIDEST:
                is_wide = any(_is_cast(each) and each.dtype == torch.float32 for each in args)
            else:
                is_wide = not (name.startswith(_TO_16_BITS) or name.endswith("_cell"))
            dtype = torch.float32 if is_wide else torch.get_autocast_dtype("cpu")
            return op(*_cast(args, dtype), **kwargs)

    return kernel


def install() -> None:
    of_cpu, of_cuda = (
        {
            name.removeprefix("aten::")
            for name in torch._C._dispatch_get_registrations_for_dispatch_key(key)
            if name.startswith("aten::")
        }
        for key in ("AutocastCPU", "AutocastCUDA")
    )
    for name in of_cpu - of_cuda:
        _library.impl(name, torch.library.fallthrough_kernel, "AutocastCPU")  # type: ignore[no-untyped-call]
    for name in of_cuda - of_cpu:
        packet, _, overload = name.partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        _library.impl(name, _kernel(op), "AutocastCPU")  # type: ignore[no-untyped-call]
