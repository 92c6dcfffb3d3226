"""The rank's channel to its supervisor. exec/protocol.h has what is said on it."""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

# As `RankStatus::State` numbers them.
THREW, OUT_OF_MEMORY, LOST_PEER, SAVING = 5, 6, 7, 8
BEAT_SECONDS = 0.4


@dataclass
class _Link:
    channel: socket.socket | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


_link = _Link()


def is_open() -> bool:
    return _link.channel is not None


def say(message: Json) -> None:
    if _link.channel is None:
        return
    # A file's name may hold bytes that are no UTF-8.
    line = json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n"
    with _link.lock, contextlib.suppress(OSError):
        _link.channel.sendall(line, socket.MSG_NOSIGNAL)


def await_hang_up(seconds: float | None = None) -> None:
    """The supervisor sends nothing, so a channel that can be read has been closed."""
    if _link.channel is None:
        return
    waiter = select.poll()
    waiter.register(_link.channel, select.POLLIN)
    if waiter.poll(None if seconds is None else 1000 * seconds):
        # Handlers that run at the exit may save, or wait for peers that have gone.
        os._exit(0)


def _close_in_child() -> None:
    """A data loader's worker would keep the channel open after its rank has died."""
    if _link.channel is not None:
        _link.channel.close()
        _link.channel = None


def open_on(channel: socket.socket, beat: Callable[[], Json]) -> None:
    channel.set_inheritable(False)
    channel.settimeout(None)
    _link.channel = channel
    os.register_at_fork(after_in_child=_close_in_child)

    def keep_beating() -> None:
        while True:
            say({"beat": beat()})
            await_hang_up(BEAT_SECONDS)

    threading.Thread(target=keep_beating, name="meshwright", daemon=True).start()
