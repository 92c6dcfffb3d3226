"""Progress on standard error. A named pipe holds the command up until it has shown some."""

import json
import os
import pty
import re
import subprocess


def start_held_up(meshwright, write_plan, stderr):
    write_plan("a.yaml", layout={"dp": 2})
    os.mkfifo(meshwright.folder / "b.yaml")
    command = [meshwright.program, "check", "a.yaml", "b.yaml", "--format", "json"]
    return subprocess.Popen(
        command, cwd=meshwright.folder, stdout=subprocess.PIPE, stderr=stderr, text=True
    )


def finish(meshwright, process):
    (meshwright.folder / "b.yaml").write_text("layout: {dp: 4}")
    reports = process.communicate()[0].splitlines()
    assert [json.loads(line)["ok"] for line in reports] == [True, True]


def test_a_log_gets_plain_lines(meshwright, write_plan):
    process = start_held_up(meshwright, write_plan, subprocess.PIPE)
    line = next(line for line in process.stderr if "b.yaml" in line)
    finish(meshwright, process)
    assert re.fullmatch(r"\[[1-9]\d* s\] check 2 of 2, b\.yaml\n", line)


def test_a_terminal_gets_one_line_that_is_erased(meshwright, write_plan):
    ours, theirs = pty.openpty()
    process = start_held_up(meshwright, write_plan, theirs)
    shown = b""
    while shown.count(b"check 2 of 2") < 2:
        shown += os.read(ours, 4096)
    finish(meshwright, process)
    os.write(theirs, b"$")
    while not shown.endswith(b"$"):
        shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"\n" not in shown
    assert shown.endswith(b"b.yaml\r\x1b[K$")
