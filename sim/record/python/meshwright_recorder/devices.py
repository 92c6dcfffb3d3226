"""CUDA's stand-in: the script is told that it has a GPU, and its tensors stay on the CPU.

PyTorch itself is told the truth, or it would call into a driver that is not there.
"""

import sys
import threading
import warnings
from collections.abc import Callable
from types import MethodWrapperType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from meshwright_recorder import cuda_api, generators, sites
from meshwright_recorder.patching import Function, constant, edit_arguments, wrap

Handler = Callable[[Function, tuple[Any, ...], dict[str, Any]], Any]

CPU = torch.device("cpu")
# What takes the place of a function of PyTorch's, once its devices have been mapped.
handlers: dict[Any, Handler] = {}
# Edits of each argument of every function.
argument_edits: list[Callable[[Any], Any]] = []
on_synchronize = cuda_api.on_synchronize
# Takes a tensor that the script has asked for on the GPU, and the call's first argument.
put_on_gpu: Callable[[Tensor, Any], Tensor] = lambda result, _: result  # noqa: E731
# Until the script puts a tensor on the GPU, none is said to be there.
_has_used_cuda = False


class UnsupportedError(RuntimeError):
    """The script is not at fault: what it needs has no stand-in."""


def is_cuda(device: Any) -> bool:
    if isinstance(device, torch.device):
        return device.type == "cuda"
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


def on_cpu(device: Any) -> Any:
    if not is_cuda(device):
        return device
    return "cpu" if isinstance(device, str) else CPU


def _owner_of_call() -> int:
    """Of the code that called the function which the mode is now handling."""
    return sites.owner(sys._getframe(3).f_code.co_filename)


def _is_cuda(func: Function, args: tuple[Any, ...], _: dict[str, Any]) -> bool:
    return _has_used_cuda and _owner_of_call() != sites.RUNTIME and not args[0].is_meta


def _device(func: Function, args: tuple[Any, ...], _: dict[str, Any]) -> Any:
    """Libraries compare devices that they took from PyTorch's own code, and so get the truth."""
    device = func(*args)
    if _has_used_cuda and device == CPU and _owner_of_call() == sites.USER:
        return device if hasattr(args[0], "_is_on_host") else cuda_api.current()
    return device


def _type(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if len(args) > 1 or kwargs:
        wanted = args[1] if len(args) > 1 else kwargs.get("dtype")
        if isinstance(wanted, type) and hasattr(wanted, "dtype"):
            return args[0].to(wanted.dtype)
        if not isinstance(wanted, str):
            return func(*args, **kwargs)
        return func(args[0], wanted.replace(".cuda.", "."))
    name = func(*args)
    is_told = _has_used_cuda and _owner_of_call() != sites.RUNTIME
    return name.replace("torch.", "torch.cuda.") if is_told else name


def _to_host(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """From a GPU this is a copy. `.numpy()` of the original would stop FSDP from resizing it."""
    result = func(*args, **kwargs)
    if _has_used_cuda and _owner_of_call() != sites.RUNTIME:
        result = result.clone()
        result._is_on_host = True
    return result


def _new_device(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return func("cuda", *args) if args and type(args[0]) is int else func(*args, **kwargs)


_MOVES = (Tensor.to, torch._C._nn._parse_to)


class StandIn(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        global _has_used_cuda
        # Most calls only read an attribute, such as `shape`.
        if type(func) is MethodWrapperType and func not in handlers:
            return func(*args)
        kwargs = kwargs or {}
        asks_for_cuda = False
        if func is Tensor.cuda:
            func, args, kwargs = Tensor.to, (args[0], "cuda"), {}
        if func in _MOVES:
            at = 1 if func is Tensor.to else 0
            if len(args) > at and is_cuda(args[at]):
                args, asks_for_cuda = (*args[:at], CPU, *args[at + 1 :]), True
        if kwargs:
            if is_cuda(kwargs.get("device")):
                kwargs, asks_for_cuda = {**kwargs, "device": CPU}, True
            if kwargs.get("pin_memory"):
                kwargs = {**kwargs, "pin_memory": False}
        for edit in argument_edits:
            args = tuple(map(edit, args))
            kwargs = {key: edit(value) for key, value in kwargs.items()}
        _has_used_cuda |= asks_for_cuda

        handler = handlers.get(func)
        if generators.is_split() and generators.draws_on_gpu(func, args, kwargs, asks_for_cuda):
            with generators.of_gpu():
                result = handler(func, args, kwargs) if handler else func(*args, **kwargs)
        else:
            result = handler(func, args, kwargs) if handler else func(*args, **kwargs)
        if asks_for_cuda and isinstance(result, Tensor):
            result = put_on_gpu(result, args[0] if args else None)
            vars(result).pop("_is_on_host", None)
            generators.mark_on_gpu(result)
        return result


mode = StandIn()


def _with_mode(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A new thread has no mode, and neither has a function that the mode is handling."""
    if mode in torch.overrides._get_current_function_mode_stack():  # type: ignore[no-untyped-call]
        return original(*args, **kwargs)
    with mode:
        return original(*args, **kwargs)


def _install_autocast() -> None:
    @wrap(torch.autocast, "__init__")
    def _(
        original: Function,
        self: Any,
        device_type: str,
        dtype: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if is_cuda(device_type):
            device_type, dtype = "cpu", dtype or torch.float16
        original(self, device_type, dtype, *args, **kwargs)

    for name in ("custom_fwd", "custom_bwd"):
        edit_arguments(torch.amp, name, device_type=on_cpu)
    for name in ("is_autocast_enabled", "get_autocast_dtype"):
        real = getattr(torch, name)
        answer = lambda device_type="cuda", real=real: real(on_cpu(device_type))  # noqa: E731
        cuda_api.answer_outside_torch(torch, name, answer)
    cuda_api.answer_outside_torch(
        torch, "get_autocast_gpu_dtype", lambda: torch.get_autocast_dtype("cpu")
    )


def _install_arguments() -> None:
    """These take a device without passing it to a tensor."""
    from torch.distributed import device_mesh, fsdp
    from torch.distributed.pipelining.stage import _PipelineStageBase
    from torch.utils._device import DeviceContext

    def mapped(device: Any) -> Any:
        global _has_used_cuda
        _has_used_cuda |= is_cuda(device)
        return on_cpu(device)

    edit_arguments(DeviceContext, "__init__", device=mapped)
    edit_arguments(device_mesh.DeviceMesh, "__init__", device_type=mapped)
    edit_arguments(device_mesh, "init_device_mesh", torch.distributed, device_type=mapped)
    edit_arguments(_PipelineStageBase, "__init__", device=mapped)
    ddp = torch.nn.parallel.DistributedDataParallel
    edit_arguments(ddp, "__init__", device_ids=constant(None), output_device=constant(None))
    edit_arguments(fsdp.CPUOffloadPolicy, "__init__", pin_memory=constant(False))

    @wrap(fsdp.FullyShardedDataParallel, "__init__")
    def _(original: Function, /, *args: Any, **kwargs: Any) -> None:
        original(*args, **{**kwargs, "device_id": CPU})

    @wrap(torch, "load")
    def _(
        original: Function, file: Any, map_location: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        """What was saved from a GPU would go back to one."""
        return original(file, "meta" if str(map_location) == "meta" else CPU, *args, **kwargs)


def install() -> None:
    handlers.update(
        {
            Tensor.is_cuda.__get__: _is_cuda,  # type: ignore[attr-defined]
            Tensor.device.__get__: _device,
            Tensor.type: _type,
            Tensor.cpu: _to_host,
            Tensor.pin_memory: lambda _, args, __: args[0].clone(),
            Tensor.is_pinned: constant(True),
            torch.device: _new_device,
        }
    )
    # It parses its argument before any mode sees the call.
    Tensor.record_stream = constant(None)  # type: ignore[method-assign]
    wrap(torch.autograd, "_engine_run_backward")(_with_mode)
    wrap(threading.Thread, "_bootstrap_inner")(_with_mode)
    _install_autocast()
    _install_arguments()
    cuda_api.install()
    generators.install()
    for text in (
        ".*pin_memory.*",
        ".*GradScaler.*",
        "DTensor .* on cpu device mesh",
        "Warning only once for all operators",
        ".*Overriding a previously registered kernel",
    ):
        warnings.filterwarnings("ignore", text)
