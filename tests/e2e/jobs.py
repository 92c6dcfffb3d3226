"""Starts jobs in the background, and watches their processes through /proc."""

import atexit
import json
import os
import socket
import subprocess
import time
from pathlib import Path

# Faults must end a run within ten seconds. Tests allow far more, as the machine may be busy.
DEADLINE_SECONDS = 90
# A hang is found by waiting, so this must be more than a busy machine takes to load LibTorch.
SHORT_TIMEOUT = ("--timeout", "15s")
FOR_EVER = ("--steps", "1000000")


def until(condition, seconds=DEADLINE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def is_alive(pid):
    return bool(proc(pid, "cmdline"))


def descendants(pid):
    threads = Path(f"/proc/{pid}/task").glob("*")
    children = [int(c) for t in threads for c in proc(pid, f"task/{t.name}/children").split()]
    return children + [each for child in children for each in descendants(child)]


def launch_variables(world_size):
    """What a launcher gives each rank of a job on this machine."""
    # While it is bound no other test is given the port, and while it does not listen rank 0 may.
    holder = socket.socket()
    atexit.register(holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    job = {"WORLD_SIZE": str(world_size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    return [job | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(world_size)]


class Job:
    """One command in the background, in a process group of its own."""

    def __init__(self, command, log: Path, variables=None):
        self.out, self.err = log.with_suffix(".out"), log.with_suffix(".err")
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(
                list(map(str, command)),
                cwd=log.parent,
                env=os.environ | (variables or {}),
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self.pid = self.process.pid

    def ranks(self):
        """The process of each rank below this one."""
        commands = {pid: proc(pid, "cmdline").split("\0") for pid in descendants(self.pid)}
        return {int(c[1]): pid for pid, c in commands.items() if c[0].endswith("meshwright-rank")}

    def until_shown(self, text, times=1):
        def shown():
            assert self.process.poll() is None, self.out.read_text() + self.err.read_text()
            return self.err.read_text().count(text) >= times

        until(shown)

    def until_stepping(self):
        # The lines are rank 0's. Only its second shows that the others have reported a step too.
        self.until_shown("\nstep ", times=2)
        return self.ranks()

    def end(self, status):
        """Waits for the exit status, and returns the report if there is one."""
        ended = self.process.wait(DEADLINE_SECONDS)
        printed = self.out.read_text()
        assert ended == status, printed + self.err.read_text()
        return json.loads(printed) if printed else None

    def fault(self, status=1):
        (found,) = self.end(status)["diagnostics"]
        return found
