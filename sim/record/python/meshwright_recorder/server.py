"""The fork server: it imports PyTorch once, and each rank of each run is a fork of it."""

import contextlib
import gc
import importlib
import os
import re
import socket
import sys
import traceback
from pathlib import Path
from typing import NoReturn

from meshwright_recorder import link

OLDEST_TORCH = (2, 11)


def why_unusable() -> str:
    if "libmeshwright_preload" not in Path("/proc/self/maps").read_text(errors="replace"):
        return "ignores LD_PRELOAD, so the script could overwrite your files"
    try:
        import torch
    except ImportError as error:
        return f"cannot import PyTorch: {error}"
    version = tuple(int(part) for part in re.findall(r"\d+", torch.__version__)[:2])
    if version < OLDEST_TORCH:
        oldest = ".".join(map(str, OLDEST_TORCH))
        return f"has PyTorch {torch.__version__}, and {oldest} is the oldest that works"
    return "" if torch.distributed.is_available() else "has a PyTorch without torch.distributed"


def prepare(order: link.Head) -> None:
    from meshwright_recorder import collectives, devices, groups, imports, kernels

    imports.import_torch()
    for module in (devices, kernels, groups, collectives):
        module.install()
    importlib.import_module(f"meshwright_recorder.{order['recorder']}").prepare(order["settings"])
    del sys.path[0]
    imports.import_libraries_of(order["words"])


def start_ranks(control: socket.socket, order: link.Head) -> list[int]:
    from meshwright_recorder.rank import run_rank

    ranks = []
    for number in order["ranks"]:
        (descriptor,) = socket.recv_fds(control, 1, 1)[1]
        if (pid := os.fork()) == 0:
            control.close()
            os.set_inheritable(descriptor, False)
            link.connect(socket.socket(fileno=descriptor), number)
            run_rank(order)
        os.close(descriptor)
        ranks.append(pid)
    return ranks


def serve(descriptor: int) -> NoReturn:
    os.set_inheritable(descriptor, False)
    control = socket.socket(fileno=descriptor)
    order, _ = link.read(control)
    # A collection would only find that the modules are all in use.
    gc.disable()
    try:
        if not (fault := why_unusable()):
            prepare(order)
    except Exception as error:
        traceback.print_exc()
        fault = f"could not be prepared: {error!r}"
    link.write(control, {"fault": fault})
    # A rank that touched the collector's headers would copy every page of them.
    gc.freeze()
    gc.enable()
    # Many ranks share few cores: long turns keep each one's caches warm.
    with contextlib.suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    while True:
        order, _ = link.read(control)
        link.flush()
        ranks = start_ranks(control, order)
        link.write(control, {"pids": ranks})
        # Not before the hub asks: until then it may signal these ids.
        link.read(control)
        statuses = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in ranks]
        link.write(control, {"statuses": statuses})
