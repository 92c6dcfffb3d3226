"""Streams and events. FSDP uses those of `torch.cpu` here, and the script's derive from them."""

import itertools
from typing import Any

import torch

from meshwright_recorder import devices
from meshwright_recorder.patching import Function, wrap

from . import trace

_numbers = itertools.count(1)


def _number_of(stream: Any) -> int:
    if stream is torch.cpu._default_cpu_stream:
        return 0
    number: int = vars(stream).setdefault("recorded_as", next(_numbers))
    return number


def current() -> int:
    return _number_of(torch.cpu.current_stream())


def _record(event: Any, stream: Any = None) -> None:
    event.recorded_as = next(_numbers)
    number = current() if stream is None else _number_of(stream)
    trace.add({"is": "record_event", "stream": number, "event": event.recorded_as})


def _wait(event: Any, stream: Any = None) -> None:
    if hasattr(event, "recorded_as"):
        number = current() if stream is None else _number_of(stream)
        trace.add({"is": "wait_event", "stream": number, "event": event.recorded_as})


def _wait_stream(stream: Any, other: Any) -> None:
    event = torch.cpu.Event()
    _record(event, other)
    _wait(event, stream)


def _synchronize_event(event: Any) -> None:
    _wait(event, torch.cpu._default_cpu_stream)
    trace.add({"is": "synchronize", "all": False})


def _synchronize_stream(stream: Any) -> None:
    _wait_stream(torch.cpu._default_cpu_stream, stream)
    trace.add({"is": "synchronize", "all": False})


def _synchronize_device() -> None:
    trace.add({"is": "synchronize", "all": True})


def install() -> None:
    methods: list[tuple[type, str, Function]] = [
        (torch.cpu.Event, "record", _record),
        (torch.cpu.Event, "wait", _wait),
        (torch.cpu.Event, "synchronize", _synchronize_event),
        (torch.cpu.Stream, "wait_event", lambda stream, event: _wait(event, stream)),
        (torch.cpu.Stream, "wait_stream", lambda self, stream: _wait_stream(self, stream)),
        (torch.cpu.Stream, "synchronize", _synchronize_stream),
    ]
    for owner, name, method in methods:
        setattr(owner, name, method)
    wrap(torch.cpu, "synchronize")(lambda *_, **__: _synchronize_device())
    devices.on_synchronize.append(_synchronize_device)
