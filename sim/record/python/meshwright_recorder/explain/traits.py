"""What the dispatcher and an op's schema say of it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

# Their kernels only call other ops, on any device.
_COMPOSITE_NAMESPACES = ("fsdp", "_c10d_functional", "_c10d_functional_autograd", "_dtensor")
_UNMARKED_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")
_OVERWRITES = ("copy_", "_foreach_copy_", "fill_", "zero_", "_foreach_zero_")


@dataclass(frozen=True)
class Traits:
    name: str
    route: str  # See `_route`.
    changed: tuple[tuple[int, str], ...]  # The places and names of the arguments that it writes.
    returned: tuple[tuple[int, str], ...]  # Those of them that it returns.
    has_out: bool
    overwrites: bool  # It does not read what it writes.
    reads_data: bool
    takes_device: bool
    has_data_dependent_size: bool


def _route(op: Any) -> str:
    """`call` touches no data, `open` is made of other ops, and `run` is a kernel."""
    name, has_kernel = op._opname, torch._C._dispatch_has_kernel_for_dispatch_key
    if op.namespace == "c10d":
        return "communicate"
    if op.namespace in ("profiler", "prim") or not torch._C._dispatch_has_kernel(op.name()):
        return "call"
    if op.namespace in _COMPOSITE_NAMESPACES:
        return "open"
    is_portable = not any(has_kernel(op.name(), device) for device in ("CPU", "CUDA"))
    is_explicit = has_kernel(op.name(), "CompositeExplicitAutograd")
    if is_portable and not is_explicit and has_kernel(op.name(), "CompositeImplicitAutograd"):
        return "open"
    if op.namespace != "aten":
        return "open" if is_portable and is_explicit else "custom"
    if name in ("resize_", "resize_as_"):
        return "resize"
    if op.is_view or torch.Tag.inplace_view in op.tags or name in _UNMARKED_VIEWS:
        return "call"
    if name in ("_local_scalar_dense", "equal", "allclose"):
        return "read"
    has_tensors = any("Tensor" in str(each.type) for each in op._schema.returns)
    if not has_tensors and not op._schema.is_mutable:
        return "assert" if "assert" in name or "check" in name else "call"
    return "run"


@cache
def traits_of(op: Any) -> Traits:
    name, arguments = op._opname, op._schema.arguments
    written = [
        (at, each)
        for at, each in enumerate(arguments)
        if each.alias_info and each.alias_info.is_write
    ]
    returned = [
        (at, each.name)
        for result in op._schema.returns
        for at, each in written
        if result.alias_info and result.alias_info.before_set == each.alias_info.before_set
    ]
    has_out = any(each.is_out for each in arguments)
    return Traits(
        name,
        _route(op),
        tuple((at, each.name) for at, each in written),
        tuple(returned),
        has_out=has_out,
        overwrites=has_out or name in _OVERWRITES,
        reads_data=not (name.startswith("new_") or name.endswith("_like")),
        takes_device=any(each.name == "device" for each in arguments),
        has_data_dependent_size=torch.Tag.dynamic_output_shape in op.tags,
    )
