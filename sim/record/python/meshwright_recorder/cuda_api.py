"""What `torch.cuda` and `torch.accelerator` answer to code outside PyTorch: a node of H100s."""

import contextlib
import os
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from meshwright_recorder import sites
from meshwright_recorder.patching import Function, constant, wrap

PROPERTIES = SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    total_memory=80 * 2**30,
    multi_processor_count=132,
    warp_size=32,
    uuid="00000000-0000-0000-0000-000000000000",
)
on_synchronize: list[Callable[[], None]] = []
_index = 0


def current() -> torch.device:
    return torch.device("cuda", _index)


def device_count() -> int:
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def _set_device(device: Any) -> None:
    global _index
    index = device if isinstance(device, int) else torch.device(device).index
    if index is not None and index >= device_count():
        raise RuntimeError(
            f"CUDA error: invalid device ordinal: {index}, on a node of {device_count()}"
        )
    if index is not None and index >= 0:
        _index = index


def _synchronize(*_: Any, **__: Any) -> None:
    for action in on_synchronize:
        action()


class Event(torch.cpu.Event):
    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()
        self.time = time.perf_counter()

    def record(self, stream: Any = None) -> None:
        super().record(stream)
        self.time = time.perf_counter()

    def elapsed_time(self, end: "Event") -> float:
        return 1000 * (end.time - self.time)


class Stream(torch.cpu.Stream):
    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()


def _record_event(self: Any, event: Any = None) -> Any:
    event = event or Event()
    event.record(self)
    return event


def _complete_streams() -> None:
    """The current stream is `torch.cpu`'s own, so the methods go on its class."""
    contexts: list[Any] = []

    def enter(self: Any) -> Any:
        contexts.append(torch.cpu.stream(self))
        contexts[-1].__enter__()
        return self

    members = {
        "record_event": _record_event,
        "synchronize": constant(None),
        "query": constant(True),
        "cuda_stream": 0,
        "device": property(lambda _: current()),
        "__enter__": enter,
        "__exit__": lambda _, *error: contexts.pop().__exit__(*error),
    }
    for name, member in members.items():
        setattr(torch.cpu.Stream, name, member)


def answer_outside_torch(module: Any, name: str, answer: Function) -> None:
    @wrap(module, name)
    def _(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        is_torch = sites.owner(sys._getframe(2).f_code.co_filename) == sites.RUNTIME
        return (original if is_torch else answer)(*args, **kwargs)


def _no_graphs(*_: Any, **__: Any) -> Any:
    from meshwright_recorder.devices import UnsupportedError

    raise UnsupportedError("CUDA graphs have no stand-in")


def _is_available() -> bool:
    """torchtitan's module for CUDA graphs asks, and runs eagerly if it is told no."""
    caller = next(
        frame for frame in sites.frames() if not sites.is_recorder(frame.f_code.co_filename)
    )
    return re.fullmatch(r"torchtitan\..*cuda_?graph", caller.f_globals.get("__name__", "")) is None


def _answers() -> dict[str, Function]:
    answers: dict[str, Function] = {
        "is_available": _is_available,
        "graph_pool_handle": _no_graphs,
        "device_count": device_count,
        "set_device": _set_device,
        "set_device_index": _set_device,
        "set_device_idx": _set_device,
        "synchronize": _synchronize,
        "current_stream": lambda *_, **__: torch.cpu.current_stream(),
        "default_stream": lambda *_, **__: torch.cpu._default_cpu_stream,
        "stream": lambda stream: torch.cpu.stream(stream),
        "memory_stats": lambda *_, **__: defaultdict(int),
        "_lazy_call": lambda action, **_: action(),
        "current_accelerator": constant(torch.device("cuda")),
        "get_device_name": constant(PROPERTIES.name),
        "get_device_properties": constant(PROPERTIES),
        "get_device_capability": constant((PROPERTIES.major, PROPERTIES.minor)),
        "memory_summary": constant(""),
        "memory_snapshot": constant([]),
        "is_current_stream_capturing": constant(False),
        "make_graphed_callables": lambda callables, *_, **__: callables,
    }
    for names, answer in [
        ("is_initialized is_bf16_supported is_tf32_supported", constant(True)),
        ("current_device current_device_index current_device_idx", lambda: _index),
        ("mem_get_info get_memory_info", constant((PROPERTIES.total_memory,) * 2)),
        ("memory_allocated memory_reserved max_memory_allocated max_memory_reserved", constant(0)),
        ("utilization", constant(0)),
        ("init _lazy_init empty_cache ipc_collect set_stream set_sync_debug_mode", constant(None)),
        ("reset_peak_memory_stats reset_max_memory_allocated", constant(None)),
        ("reset_accumulated_memory_stats set_per_process_memory_fraction", constant(None)),
    ]:
        answers.update(dict.fromkeys(names.split(), answer))
    return answers


class _TensorType(type):
    """Of `torch.cuda.FloatTensor` and its like."""

    dtype: torch.dtype

    def __call__(cls, *args: Any, **_: Any) -> torch.Tensor:
        if args and all(type(each) is int for each in args):
            return torch.empty(args, dtype=cls.dtype, device="cuda")
        return torch.tensor(args[0] if args else [], dtype=cls.dtype, device="cuda")

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, torch.Tensor) and instance.dtype == cls.dtype


class _DeviceContext(contextlib.nullcontext[None]):
    def __init__(self, device: Any) -> None:
        super().__init__()


def install() -> None:
    for name, answer in _answers().items():
        for module in (torch.cuda, torch.accelerator):
            if hasattr(module, name):
                answer_outside_torch(module, name, answer)
    torch.cuda.nccl.version = constant((2, 28, 9))
    answer_outside_torch(torch.backends.cuda, "is_built", constant(True))
    answer_outside_torch(
        torch,
        "get_device_module",
        lambda device=None: torch.cpu if str(device) == "cpu" else torch.cuda,
    )
    _complete_streams()
    vars(torch.cuda).update(Stream=Stream, Event=Event, device=_DeviceContext, graph=_no_graphs)
    for name in ("Float", "Double", "Half", "BFloat16", "Long", "Int", "Byte", "Bool"):
        dtype = getattr(torch, f"{name}Tensor").dtype
        setattr(torch.cuda, f"{name}Tensor", _TensorType(f"{name}Tensor", (), {"dtype": dtype}))
    for name in ("range_push", "range_pop", "mark", "range_start", "range_end"):
        setattr(torch.cuda.nvtx, name, constant(0))
    vars(torch._C).setdefault("_cuda_clearCublasWorkspaces", constant(None))
