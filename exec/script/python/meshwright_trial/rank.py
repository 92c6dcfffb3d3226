"""Makes a Python process a rank of the trial, and reports how it ends."""

from __future__ import annotations

import atexit
import json
import os
import socket
import sys
import traceback
from pathlib import Path
from types import TracebackType
from typing import Any

from meshwright_trial import imports, link, position, saves
from meshwright_trial.steps import StepTimer

# As start_launcher.cpp reads it.
GREETING_BYTES = 64
LACK_OF_MEMORY = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
LOST_PEER = ("Connection closed by peer", "Connection reset by peer", "Broken pipe", "NCCL error")

_stores = []


def _state_after(error: BaseException) -> int:
    text = str(error)
    if isinstance(error, MemoryError) or any(each in text for each in LACK_OF_MEMORY):
        return link.OUT_OF_MEMORY
    is_echo = type(error).__name__ == "DistNetworkError" or any(each in text for each in LOST_PEER)
    return link.LOST_PEER if is_echo else link.THREW


def _become_rank(channel: socket.socket, timer: StepTimer) -> None:
    link.open_on(channel, lambda: position.beat(timer.seen))
    if "libmeshwright_preload" not in Path("/proc/self/maps").read_text(errors="replace"):
        error = "it ignores LD_PRELOAD, so it could overwrite your files"
        link.say({"fault": link.THREW, "error": error})
        link.await_hang_up()
    show = sys.excepthook

    def report_error(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        show(kind, error, trace)
        sys.stderr.flush()
        frames = reversed(traceback.extract_tb(trace))
        link.say(
            {
                "fault": _state_after(error),
                "error": f"{kind.__name__}: {str(error).strip()}".partition("\n")[0][:300],
                "site": position.site_of((each.filename, each.lineno or 0, "") for each in frames),
            }
        )
        # Its peers would fail too as soon as it left.
        link.await_hang_up()

    def leave() -> None:
        if link.is_open():
            timer.report(wait=True)
            link.say({"leaves": True})

    sys.excepthook = report_error
    atexit.register(leave)


def _serve_store(torch: Any) -> None:
    """A `TCPStore` listens on all interfaces unless it is handed a socket."""
    address = ("127.0.0.1", int(os.environ["MASTER_PORT"]))
    listener = socket.create_server(address, backlog=socket.SOMAXCONN).detach()
    _stores.append(
        torch.distributed.TCPStore(
            *address,
            is_master=True,
            wait_for_workers=False,
            multi_tenant=True,
            master_listen_fd=listener,
        )
    )


def _join_with_first_group(torch: Any, settings: link.Json, timer: StepTimer) -> None:
    """Of all that a launch script starts, only a rank makes a process group or an optimizer."""

    def join(rank: int, world_size: int) -> None:
        if link.is_open():
            return
        channel = socket.create_connection((settings["host"], settings["port"]))
        channel.sendall(f"{settings['token']} {rank} {world_size}".ljust(GREETING_BYTES).encode())
        os.environ.pop("MESHWRIGHT_TRIAL", None)
        _become_rank(channel, timer)

    c10d = torch.distributed.distributed_c10d
    set_default = c10d._update_default_pg

    def join_by_group(group: Any) -> None:
        set_default(group)
        if group is not None:
            join(group.rank(), group.size())

    c10d._update_default_pg = join_by_group

    from torch.optim.optimizer import register_optimizer_step_pre_hook

    register_optimizer_step_pre_hook(torch._disable_dynamo(lambda *_: join(0, 1)))


def prepare() -> None:
    settings = json.loads(os.environ["MESHWRIGHT_TRIAL"])
    timer = StepTimer(settings["steps"])
    if "channel" in settings:
        # Its children are no ranks.
        del os.environ["MESHWRIGHT_TRIAL"]
        _become_rank(socket.socket(fileno=settings["channel"]), timer)

    def watch(torch: Any) -> None:
        timer.watch(torch)
        saves.guard_torch(torch, timer)
        if "channel" not in settings:
            _join_with_first_group(torch, settings, timer)
        elif settings["serves_store"]:
            _serve_store(torch)

    imports.after_import({"torch": watch, **saves.library_guards(timer)})
