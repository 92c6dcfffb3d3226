"""The record of one step, which sim/record/program/recorded_step.cpp reads.

`buffers` are the allocations on the GPU, and `events` what the host does, in its order:

| `is` | has |
|---|---|
| `allocate`, `free` | `makes`, a list of buffers; `buffer` |
| `kernel`, `gemm`, `attention` | `makes`, and their sizes |
| a communication op of a program | `stream`, `work`, `elements`, `type`, and `group` or `peer` |
| `wait`, `record_event`, `wait_event` | `stream`, and `work` or `event` |
| `synchronize` | `all`: whether the host waits for every stream |
| `pass` | `phase` |
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from meshwright_recorder import link, sites

Event = dict[str, Any]
NOWHERE: sites.Site = ("", 0)


@dataclass(eq=False, slots=True)
class Buffer:
    """Its place and its use may only be learnt later, and then hold for its whole life."""

    bytes: int
    dtype: torch.dtype
    origin: tuple[sites.Site, sites.Site]  # The user's line, and a library's within it.
    is_on_gpu: bool = False
    use: str = "activations"


most_events = 0
# "forward" and "backward" last until the next pass, and "finish" is the optimizer's step.
phase = ""
is_in_module = False  # Within the forward pass of one that the script has called.
is_recording = False
model_flops = 0.0
lookups: Counter[int] = Counter()  # By the rows of the table.
stand_ins: set[str] = set()

_live: dict[Buffer, None] = {}
_events: list[Event] = []
_groups: dict[tuple[int, ...], int] = {}


def refuse(message: str, advice: str, rule: str = "input.unsupported") -> NoReturn:
    """Ends the rank, as the script might catch an exception and take another path."""
    refusal = {"rule": rule, "message": message, "help": advice, "site": _text(sites.user_site())}
    link.tell({"refusal": refusal})
    link.stop()


def add(event: Event) -> None:
    if not is_recording:
        return
    _events.append(event)
    if len(_events) > most_events:
        refuse(
            f"a step of the script has more than {most_events:,} ops and allocations",
            "cost fewer micro-batches a step",
            "input.limit",
        )


def allocate(buffers: list[Buffer], event: Event | None = None) -> None:
    """`event` is the kernel that makes them."""
    _live.update(dict.fromkeys(buffers))
    if buffers or event:
        add({**(event or {"is": "allocate"}), "makes": buffers})


def free(buffer: Buffer) -> None:
    if buffer in _live:
        del _live[buffer]
        if is_recording:
            _events.append({"is": "free", "buffer": buffer})


def begin_step() -> None:
    """Forgets what was recorded before."""
    global is_recording, model_flops
    is_recording, model_flops = True, 0.0
    lookups.clear()
    stand_ins.clear()
    _events[:] = [{"is": "allocate", "makes": list(_live)}]


def group_number(members: list[int]) -> int:
    return _groups.setdefault(tuple(members), len(_groups))


def type_of(dtype: torch.dtype) -> tuple[str, int]:
    """The nearest of a program's types, and the bytes of an element."""
    if dtype == torch.float16:
        return "fp16", 2
    if not dtype.is_floating_point and not dtype.is_complex:
        return "int64", dtype.itemsize
    return "bf16" if dtype.itemsize <= 2 else "fp32", dtype.itemsize


def _text(site: sites.Site) -> sites.Site:
    return site[0].encode(errors="replace").decode(), site[1]


def end_step(parameters: dict[str, Any]) -> NoReturn:
    """Tells the hub what happened on the GPU, and ends the rank."""
    global is_recording
    is_recording = False
    numbers: dict[Buffer, int] = {}
    events = []
    for event in _events:
        writes = event.pop("writes", None)
        if writes is not None and not any(each.is_on_gpu for each in writes):
            continue
        if "makes" in event:
            made = [each for each in event["makes"] if each.is_on_gpu and each.bytes]
            event["makes"] = [numbers.setdefault(each, len(numbers)) for each in made]
        elif event["is"] == "free":
            if event["buffer"] not in numbers:
                continue
            event["buffer"] = numbers[event["buffer"]]
        events.append(event)

    lines: dict[sites.Site, int] = {}
    buffers = [
        {
            "bytes": each.bytes,
            "type": type_of(each.dtype),
            "use": each.use,
            "user": lines.setdefault(each.origin[0], len(lines)),
            "library": lines.setdefault(each.origin[1], len(lines)),
        }
        for each in numbers
    ]
    step = {
        "buffers": buffers,
        "events": events,
        "sites": list(map(_text, lines)),
        "groups": list(_groups),
        "parameters": parameters,
        "tokens": lookups[max(lookups, default=0)],
        "model_flops": model_flops,
        "stand_ins": sorted(stand_ins),
    }
    link.tell({"step": step})
    link.stop()
