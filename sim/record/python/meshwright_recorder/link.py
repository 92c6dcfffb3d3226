"""A rank's connection to the hub. sim/record/local_socket.h has the other end, and the framing."""

from __future__ import annotations

import json
import os
import socket
import struct
import sys
import threading
from typing import Any, NoReturn

Head = dict[str, Any]
SIZES = struct.Struct("=QQ")

_hub: socket.socket | None = None
_rank = 0
# A question and its answer are one exchange, whichever thread asks.
lock = threading.Lock()


def write(channel: socket.socket, head: Head, payload: bytes = b"") -> None:
    text = json.dumps(head, allow_nan=False).encode()
    channel.sendall(SIZES.pack(len(text), len(payload)) + text + payload)


def _read_exactly(channel: socket.socket, count: int) -> bytearray:
    data = bytearray(count)
    rest = memoryview(data)
    while rest:
        received = channel.recv_into(rest)
        if received == 0:
            leave()
        rest = rest[received:]
    return data


def read(channel: socket.socket) -> tuple[Head, bytearray]:
    """The process ends here if the hub has hung up."""
    head_size, payload_size = SIZES.unpack(_read_exactly(channel, SIZES.size))
    return json.loads(_read_exactly(channel, head_size)), _read_exactly(channel, payload_size)


def connect(channel: socket.socket, number: int) -> None:
    global _hub, _rank
    _hub, _rank = channel, number
    os.register_at_fork(after_in_child=_disconnect)


def _disconnect() -> None:
    """A data loader's worker is no rank, and must not keep a dead rank's socket open."""
    global _hub, lock
    if _hub is not None:
        _hub.close()
    _hub, lock = None, threading.Lock()


def is_connected() -> bool:
    return _hub is not None


def rank() -> int:
    return _rank


def _channel() -> socket.socket:
    if _hub is None:
        raise RuntimeError("a process that a rank has started cannot use the rank's process groups")
    return _hub


def send(verb: str, head: Head, payload: bytes = b"") -> None:
    with lock:
        write(_channel(), {"verb": verb, **head}, payload)


def ask(verb: str, head: Head, payload: bytes = b"") -> tuple[Head, bytearray]:
    """What the script has printed is flushed first, as the answer may never come."""
    flush()
    with lock:
        write(_channel(), {"verb": verb, **head}, payload)
        return read(_channel())


def tell(head: Head, payload: bytes = b"") -> None:
    """Adds to `Recording.observations`."""
    send("tell", {"head": head}, payload)


def fetch(number: int) -> bytearray:
    """One of `RecordOptions.attachments`."""
    return ask("fetch", {"number": number})[1]


def pause() -> None:
    """This rank has done enough. It goes on only if one that has not is waiting for it."""
    ask("pause", {})


def stop() -> NoReturn:
    """Ends this rank where it stands, as if its script had ended."""
    flush()
    send("end", {})
    leave()


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream is not None and not getattr(stream, "closed", False):
            stream.flush()


def leave() -> NoReturn:
    flush()
    os._exit(0)
