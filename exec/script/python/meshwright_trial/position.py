"""Where the rank is, for the day that it hangs."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

from meshwright_trial.link import Json

_STANDARD_LIBRARY = str(Path(contextlib.__file__).parent)
_NOT_THE_USERS = ("site-packages", "dist-packages", "meshwright_trial", _STANDARD_LIBRARY, "<")

Line = tuple[str, int, str]


def lines_from(frame: FrameType | None) -> list[Line]:
    """The file, line and function of each frame, from the innermost."""
    lines = []
    while frame is not None:
        lines.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return lines


def site_of(lines: Iterable[Line]) -> Json:
    for file, line, _ in lines:
        if not any(part in file for part in _NOT_THE_USERS):
            return {"file": file, "line": line}
    return {}


def _collectives() -> dict[str, int]:
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    counts = {}
    # The main thread may be importing it, or making and destroying groups.
    with contextlib.suppress(AttributeError, RuntimeError):
        for group, ranks in list(c10d._world.pg_group_ranks.items()) if c10d else []:
            with contextlib.suppress(RuntimeError):
                name = f"{group.group_name}/{next(iter(ranks))}"
                counts[name] = group._get_sequence_number_for_group()
    return counts


def beat(steps: int) -> Json:
    lines = lines_from(sys._current_frames().get(threading.main_thread().ident or 0))
    waits_in = ""
    for file, _, function in lines:
        if "/torch/distributed/" not in file:
            break
        if function not in ("wrapper", "<module>"):
            waits_in = function
    counts = _collectives()
    return {
        "progress": steps + sum(counts.values()),
        "waits_in": waits_in,
        "position": {"site": site_of(lines), "collectives": counts},
    }
