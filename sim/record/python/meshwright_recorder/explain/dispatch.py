"""Sees every op. One that is small and has known operands is computed, and any other is skipped.

Integers are thus mostly real, which device meshes, masks and routing need. Whatever depends on a
weight is unknown, however small the model.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey, DispatchKeySet
from torch.utils._python_dispatch import TorchDispatchMode

from . import communication, fake, origins, shapes, trace, unknown_values, work
from .traits import Traits, traits_of

_MOST_INTEGER_BYTES = 1 << 28
# In a pass, floats may be on their way to a router's map. Elsewhere most will be weights.
_MOST_FLOATS_IN_A_PASS = 1 << 22
_MOST_FLOATS = 1 << 16
_FAKE_MODE = torch._C._TorchDispatchModeKey.FAKE
_ACCUMULATES = ("detach", "add_", "copy_", "clone")


def _tensors_in(values: Any) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors_in(value)
    return found


def _named(
    places: tuple[tuple[int, str], ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> list[Any]:
    return [args[at] if at < len(args) else kwargs.get(name) for at, name in places]


def _is_small(shape: Any, dtype: torch.dtype) -> bool:
    if dtype.is_floating_point or dtype.is_complex:
        return math.prod(shape) <= (_MOST_FLOATS_IN_A_PASS if trace.phase else _MOST_FLOATS)  # type: ignore[no-any-return]
    return math.prod(shape) * dtype.itemsize <= _MOST_INTEGER_BYTES  # type: ignore[no-any-return]


def _is_known(tensor: Tensor) -> bool:
    return fake.contents_of(tensor).is_known and not tensor.requires_grad


def _has_few_numbers(tensor: Tensor) -> bool:
    return tensor.numel() <= unknown_values.FEW and fake.contents_of(tensor).is_real


def _with_fixed_sizes(
    op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...]]:
    """An op with the same result, in which a known mask has become its indices."""
    name = op._opname
    if name == "index":
        indices: list[Any] = []
        for index in args[1]:
            if index is None or index.dtype not in (torch.bool, torch.uint8):
                indices.append(index)
            elif _is_known(index):
                indices += index.nonzero().unbind(1)
            else:
                unknown_values.refuse_sizes("tensor[mask]")
        return op, (args[0], indices)
    if name == "masked_select" and _is_known(args[1]):
        count = int(torch.broadcast_tensors(args[0], args[1])[1].sum())  # type: ignore[no-untyped-call]
        return torch.ops.aten.new_empty.default, (args[0], [count])
    if kwargs.get("output_size") is None:
        unknown_values.refuse_sizes(name)
    return op, args


def _resize(tensor: Tensor, shape: Any) -> None:
    contents, size = fake.contents_of(tensor), math.prod(shape) * tensor.itemsize
    if size > contents.buffer.bytes and not (contents.is_real and _is_small(shape, tensor.dtype)):
        old = contents.buffer
        tensor.set_(fake.storage_of(size))
        buffer = trace.Buffer(size, tensor.dtype, origins.origin(), old.is_on_gpu, old.use)
        fake.adopt(tensor, buffer, is_real=False, is_known=False)
        trace.allocate([buffer])
    tensor.resize_(shape)
    _note_growth(tensor)


def _note_growth(tensor: Tensor) -> None:
    contents = fake.contents_of(tensor)
    if (size := tensor.untyped_storage().nbytes()) > contents.buffer.bytes:
        fake.reallocate(contents, size)


def _compute(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if op is torch.ops.aten.histc.default and not args[0].is_floating_point():
        # Only a GPU counts integers, which routers do.
        return op(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
    result = op(*args, **kwargs)
    if "empty" in op._opname and result.numel() <= unknown_values.FEW:
        result.zero_()
    return result


def _skipped(name: str, layouts: Any, made: dict[int, tuple[bool, bool]]) -> Any:
    """The results of an op that is not computed. `made` learns which are real, and which known."""
    if isinstance(layouts, shapes.Layout):
        if math.prod(layouts.shape) <= unknown_values.FEW:
            tensor = torch.empty_strided(layouts.shape, layouts.strides, dtype=layouts.dtype)
            tensor.copy_(unknown_values.made_up(name, layouts.shape, layouts.dtype))
            made[id(tensor)] = True, False
        else:
            tensor = fake.empty(*layouts)
            made[id(tensor)] = False, False
        return tensor
    if isinstance(layouts, list | tuple):
        return type(layouts)(_skipped(name, each, made) for each in layouts)
    return layouts


def _skip(
    op: Any,
    traits: Traits,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    made: dict[int, tuple[bool, bool]],
) -> Any:
    if traits.changed and len(traits.returned) == len(op._schema.returns):
        returned = _named(traits.returned, args, kwargs)
        if traits.has_out and not all(map(Tensor.numel, returned)):
            layouts = shapes.layouts_in(shapes.results_of(op, args, kwargs, traits.takes_device))
            for tensor, layout in zip(returned, layouts, strict=True):
                _resize(tensor, layout.shape)
        return returned[0] if len(returned) == 1 else tuple(returned) or None
    if traits.has_data_dependent_size:
        op, args = _with_fixed_sizes(op, args, kwargs)
    layouts = shapes.results_of(op, args, kwargs, traits.takes_device)
    result = _skipped(traits.name, layouts, made)
    if traits.name in unknown_values.CHOICES:
        results = list(result) if isinstance(result, tuple) else [result]
        at = unknown_values.CHOICES[traits.name][2]
        if at < len(results) and _is_small(results[at].shape, torch.int64):
            indices = unknown_values.even_choice(traits.name, args, kwargs, results[at].shape)
            if indices is not None:
                results[at], made[id(indices)] = indices, (True, True)
                return tuple(results) if isinstance(result, tuple) else indices
    return result


def _can_compute(
    op: Any, traits: Traits, args: tuple[Any, ...], kwargs: dict[str, Any], changed: list[Tensor]
) -> bool:
    """Whether it is cheap to, given that its operands have numbers."""
    if work.is_arithmetic(traits.name) or traits.name.startswith("_fused"):
        return False
    if changed:
        return all(
            fake.contents_of(each).is_real and _is_small(each.shape, each.dtype) for each in changed
        )
    if traits.has_data_dependent_size:
        return True
    layouts = shapes.layouts_in(shapes.results_of(op, args, kwargs, traits.takes_device))
    return all(_is_small(each.shape, each.dtype) for each in layouts)


def _place(
    traits: Traits, operands: list[Tensor], changed: list[Tensor], made: list[Tensor]
) -> bool:
    """Whether the op runs on the GPU. If so its operands are there too, scalars aside.

    Every tensor says that it is on the CPU. Those that the script sent to the GPU are marked, and
    so is what a pass makes from nothing or from a weight. The rest, such as a data set, is not.
    """
    is_on_gpu = any(fake.contents_of(each).buffer.is_on_gpu for each in operands)
    if not is_on_gpu and trace.phase:
        is_on_gpu = (
            any(each.requires_grad for each in operands) if operands else any(map(Tensor.dim, made))
        )
    if is_on_gpu:
        for each in changed if traits.name == "copy_" else operands:
            contents = fake.contents_of(each)
            if each.dim() and not contents.buffer.is_on_gpu:
                if contents.is_offloaded and contents.buffer.bytes > communication.LEAST_COPY:
                    communication.refuse_offload()
                contents.buffer.is_on_gpu = True
    return is_on_gpu


def _run(
    op: Any, traits: Traits, args: tuple[Any, ...], kwargs: dict[str, Any], operands: list[Tensor]
) -> Any:
    changed = _tensors_in(_named(traits.changed, args, kwargs))
    overwritten = {id(each) for each in changed} if traits.overwrites else ()
    read = [each for each in operands if id(each) not in overwritten] if traits.reads_data else []
    is_known = all(map(_is_known, read))
    has_numbers = is_known or (
        all(map(_has_few_numbers, read))
        and not traits.has_data_dependent_size
        and traits.name not in unknown_values.CHOICES
        and all(
            each.is_floating_point() or each.dtype == torch.bool or _is_known(each) for each in read
        )
    )
    states: dict[int, tuple[bool, bool]] = {}
    is_computed = has_numbers and _can_compute(op, traits, args, kwargs, changed)
    if is_computed:
        try:
            result = _compute(op, args, kwargs)
        except NotImplementedError:
            is_computed = False
    if not is_computed:
        is_known, result = False, _skip(op, traits, args, kwargs, states)

    for each in changed:
        contents = fake.contents_of(each)
        is_whole = traits.overwrites and each.nbytes == contents.buffer.bytes
        contents.is_known = is_known and (contents.is_known or is_whole)
        if is_computed and traits.overwrites:
            _note_growth(each)
    made = [
        each for each in _tensors_in([result]) if "contents" not in vars(each.untyped_storage())
    ]
    is_on_gpu = _place(traits, operands, changed, made)
    use = "optimizer" if trace.phase == "finish" else communication.shared_use(read)
    origin = origins.origin() if made else (trace.NOWHERE, trace.NOWHERE)
    buffers = []
    for each in made:
        buffers.append(
            trace.Buffer(each.untyped_storage().nbytes(), each.dtype, origin, is_on_gpu, use)
        )
        fake.adopt(each, buffers[-1], *states.get(id(each), (True, is_known)))
    if not is_known:
        unknown_values.note_decisions(traits.name, read, made + changed)
    writes = [fake.contents_of(each).buffer for each in changed]
    for buffer in writes if traits.overwrites else ():
        if buffer.use == "activations":
            buffer.use = use

    event = None
    if trace.is_recording and "empty" not in traits.name and any(map(Tensor.numel, made + changed)):
        event, flops = work.kernel_of(op, args, kwargs, read, made + changed)
        if not is_on_gpu:
            event["writes"] = writes + buffers
        # Only recomputation builds a graph within the backward pass.
        elif not (torch.is_grad_enabled() and torch._C._current_graph_task_id() >= 0):
            trace.model_flops += flops
            if traits.name == "embedding" and args[1].dim() > 1:
                trace.lookups[len(args[0])] += args[1].numel()
    trace.allocate(buffers, event)
    if is_on_gpu and traits.has_data_dependent_size and traits.name != "index":
        trace.add({"is": "synchronize", "all": False})
    return result


def _read(op: Any, args: tuple[Any, ...], operands: list[Tensor]) -> Any:
    if op._opname == "_local_scalar_dense":
        unknown_values.note_read(args[0])
        if not fake.contents_of(args[0]).is_real:
            return unknown_values.made_up("", (), args[0].dtype).item()
    elif not all(map(_is_known, operands)):
        return args[0].shape == args[1].shape
    return op(*args)


def _is_accumulating_gradient() -> bool:
    return type(torch._C._current_autograd_node()).__name__ == "AccumulateGrad"


class Recorder(TorchDispatchMode):  # type: ignore[no-untyped-call]
    is_on = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled, so a guard around each call would only be slow."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # DTensor finds the shapes of its results with PyTorch's fake tensors, at their whole size.
        if not self.is_on or torch._C._get_dispatch_mode(_FAKE_MODE) is not None:
            return func(*args, **kwargs)
        if any(each.__torch_dispatch__ is not Tensor.__torch_dispatch__ for each in types):
            return NotImplemented
        with torch._C.DisableTorchFunction():
            traits = traits_of(func)
            result = self._route(func, traits, args, kwargs)
            if (
                trace.phase == "backward"
                and traits.name in _ACCUMULATES
                and _is_accumulating_gradient()
            ):
                fake.mark(result, "gradients")
            return result

    def _route(self, op: Any, traits: Traits, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if traits.route == "call":
            return op(*args, **kwargs)
        if traits.route == "communicate":
            return communication.run(op, args, kwargs)
        operands = _tensors_in((*args, *kwargs.values()))
        is_meta = any(each.is_meta for each in operands)
        if (device := kwargs.get("device")) is not None and not (is_meta and traits.reads_data):
            is_meta = device.type == "meta"
            operands = [each for each in operands if not each.is_meta]
        if is_meta:
            return op(*args, **kwargs)
        if (
            any(each.layout != torch.strided or each.is_nested for each in operands)
            or "sparse" in traits.name
        ):
            trace.refuse(
                f"`{op}` has a sparse or nested tensor, whose size depends on its numbers",
                "use dense tensors",
            )
        match traits.route:
            case "run":
                return _run(op, traits, args, kwargs, operands)
            case "open":
                with self:
                    return op.redispatch(DispatchKeySet(DispatchKey.CPU), *args, **kwargs)
            case "read":
                return _read(op, args, operands)
            case "resize":
                _resize(args[0], args[1].shape if traits.name == "resize_as_" else args[1])
                return args[0]
            case "assert":
                return op(*args, **kwargs) if all(map(_is_known, operands)) else None
        if trace.phase or not all(map(_is_known, operands)):
            trace.refuse(
                f"`{op}` is a custom op, and what its GPU kernel costs is not known",
                "cost the script with PyTorch's own ops in its place",
            )
        return op(*args, **kwargs)
