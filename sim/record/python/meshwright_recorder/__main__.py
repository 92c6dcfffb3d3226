"""The first process. It outlives the others, and ends them when Meshwright hangs up or dies.

Given the scratch folder it is that watchdog, and with no argument its child, the fork server.
It is run by path, and must parse under any Python 3, to say that one is too old.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import sys
from pathlib import Path

# As sim/record/fork_server.cpp numbers them.
CONTROL, LIFELINE = 3, 4
PR_SET_CHILD_SUBREAPER = 36


def children() -> "list[int]":
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(stat.parent.name))
    return found


def end_descendants() -> None:
    """Orphans become this process's children, also those that began a session of their own."""
    for child in children():
        with contextlib.suppress(OSError):
            os.killpg(child, signal.SIGKILL)
    while children():
        for child in children():
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def watch(scratch: str) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if os.fork() == 0:
        os.close(LIFELINE)
        os.setpgid(0, 0)
        # Only now, as under it the scratch folder could not be removed.
        os.environ["LD_PRELOAD"] = os.environ.pop("MESHWRIGHT_PRELOAD")
        os.execv(sys.executable, [sys.executable, __file__])
    os.close(CONTROL)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    os.read(LIFELINE, 1)
    end_descendants()
    # Links to the shared memory of killed workers.
    for shared in Path(scratch).glob("shared/*"):
        with contextlib.suppress(OSError):
            shared.resolve().unlink()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        watch(sys.argv[1])
    else:
        sys.path.insert(0, str(Path(__file__).parents[1]))
        # Python has put this folder first, where its modules would hide the user's.
        sys.path[:] = [
            each for each in sys.path if Path(each).resolve() != Path(__file__).parent.resolve()
        ]
        from meshwright_recorder.server import serve

        serve(CONTROL)
