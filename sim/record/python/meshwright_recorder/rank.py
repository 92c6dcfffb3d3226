"""One rank: the script as `torchrun` would start it, and how it ended."""

import atexit
import contextlib
import faulthandler
import importlib
import os
import runpy
import signal
import sys
import threading
import traceback
import warnings
import zlib
from pathlib import Path
from typing import Any, NoReturn

import torch

from meshwright_recorder import collectives, devices, imports, link, sites
from meshwright_recorder.patching import Function, wrap


def launcher_variables(world: int, per_node: int) -> dict[str, str]:
    rank = link.rank()
    values = {
        "RANK": rank,
        "WORLD_SIZE": world,
        "LOCAL_RANK": rank % per_node,
        "LOCAL_WORLD_SIZE": per_node,
        "GROUP_RANK": rank // per_node,
        "GROUP_WORLD_SIZE": -(-world // per_node),
        "ROLE_RANK": rank,
        "ROLE_WORLD_SIZE": world,
        "ROLE_NAME": "default",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": 29500,
        "TORCHELASTIC_RUN_ID": "meshwright",
        "TORCHELASTIC_RESTART_COUNT": 0,
        "TORCHELASTIC_MAX_RESTARTS": 0,
    }
    return {name: str(value) for name, value in values.items()}


def reseed() -> None:
    """Forks would draw equal numbers, and hide a missing seed. `random` reseeds itself."""
    torch.seed()
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def run_script(words: list[str]) -> None:
    if imports.is_module(words):
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = list(words)
        runpy.run_path(words[0], run_name="__main__")


def refusal_of(error: BaseException) -> str:
    """Empty if the script is at fault."""
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
        return "too_large"
    lacks_cuda = (
        "not compiled with CUDA",
        "no NVIDIA driver",
        "No CUDA GPUs are available",
        "dummy base class",
        "with arguments from the 'CPU' backend",
    )
    is_unsupported = isinstance(error, devices.UnsupportedError)
    return "unsupported" if is_unsupported or any(each in str(error) for each in lacks_cuda) else ""


def failure_of(error: BaseException) -> link.Head:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [
        frame
        for frame in report.stack
        if not sites.is_recorder(frame.filename) and "runpy" not in frame.filename
    ]
    lines = [(frame.filename, frame.lineno or 0) for frame in reversed(report.stack)]
    if isinstance(error, SyntaxError) and error.filename:
        lines.insert(0, (error.filename, error.lineno or 0))
    summary = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0][:300]
    return {
        "error": summary.encode(errors="replace").decode(),
        "traceback": "".join(report.format()).encode(errors="replace").decode(),
        "site": sites.innermost(lines),
        "refusal": refusal_of(error),
    }


def say_where(*_: object) -> None:
    if not link.lock.locked():
        link.send("at", {"site": sites.user_site()})


def show_once_for_all(
    show: Function, message: Any, category: type, file: str, line: int, *rest: Any
) -> None:
    """Each rank would print the same warning."""
    name = zlib.crc32(f"{file} {line} {message}".encode(errors="replace"))
    with contextlib.suppress(FileExistsError):
        Path(os.environ["MESHWRIGHT_SCRATCH"], "tmp", f"warning-{name}").touch(exist_ok=False)
        show(message, category, file, line, *rest)


def run_rank(order: link.Head) -> NoReturn:
    os.environ.update(launcher_variables(order["world_size"], order["ranks_per_node"]))
    # Ranks share one stream, so each writes whole lines.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr]
    wrap(warnings, "showwarning")(show_once_for_all)
    faulthandler.enable()
    signal.signal(signal.SIGURG, say_where)
    reseed()
    # Those of the imports belong to the server.
    atexit._clear()
    recorder = importlib.import_module(f"meshwright_recorder.{order['recorder']}")
    ending: link.Head = {}
    try:
        with devices.mode, recorder.observe(order["settings"]):
            try:
                run_script(order["words"])
            except SystemExit as error:
                if error.code not in (0, None):
                    raise
            threading._shutdown()  # type: ignore[attr-defined]
            atexit._run_exitfuncs()
            collectives.finish()
    except BaseException as error:
        ending = failure_of(error)
    if link.is_connected():
        link.flush()
        link.send("end", ending)
    link.leave()
