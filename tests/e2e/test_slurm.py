"""Batch scripts under a real Slurm, on two nodes that are network namespaces."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import descendants, is_alive, proc, until

ROOT = Path(__file__).parents[2]
TRAIN = ROOT / "tests/scripts/run/train.py"
# With no user namespace, since Slurm's daemons call `setgroups`, which that forbids.
NAMESPACES = ("--pid", "--mount", "--net", "--uts")
pytest.importorskip("torch")


class Slurm:
    """slurm_cluster.sh, and its commands."""

    def __init__(self, folder):
        self.folder = folder
        script = Path(__file__).with_name("slurm_cluster.sh")
        unshare = ("unshare", *NAMESPACES, "--kill-child", "--mount-proc")
        with (folder / "daemons.log").open("w") as log:
            self.process = subprocess.Popen(
                [*unshare, "bash", script],
                cwd=folder,
                env=os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )
        self.first = until(lambda: descendants(self.process.pid))[0]

    def __call__(self, *command, folder=None, variables=None):
        assert self.process.poll() is None, (self.folder / "daemons.log").read_text()
        enter = ("nsenter", f"--target={self.first}", *NAMESPACES)
        return subprocess.run(
            [*enter, "env", f"--chdir={folder or self.folder}", *map(str, command)],
            env=os.environ | {"SLURM_CONF": str(self.folder / "slurm.conf")} | (variables or {}),
            capture_output=True,
            text=True,
            check=False,
        ).stdout.strip()

    def is_idle(self):
        return self("sinfo", "--noheader", "--format=%D %t") == "2 idle"

    def ranks(self):
        commands = {pid: proc(pid, "cmdline").split("\0") for pid in descendants(self.first)}
        return {int(c[1]): pid for pid, c in commands.items() if c[0].endswith("meshwright-rank")}


class BatchJob:
    def __init__(self, slurm, number, log):
        self.slurm, self.number, self.log = slurm, number, log

    def output(self):
        return self.log.read_text() if self.log.exists() else ""

    def state(self):
        return re.search(r"JobState=(\w+)", self.slurm("scontrol", "show", "job", self.number))[1]

    def is_over(self):
        return self.state() not in ("PENDING", "RUNNING", "COMPLETING")

    def until_stepping(self):
        until(lambda: "\nstep " in self.output() or self.is_over())
        assert not self.is_over(), self.output()
        return self.slurm.ranks()

    def end(self, state):
        until(self.is_over, seconds=300)
        assert self.state() == state, self.output()
        return self.output()


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    if not shutil.which("sbatch") or not shutil.which("ip"):
        pytest.skip("needs Debian's slurmctld, slurmd, slurm-client and iproute2")
    if subprocess.run(["unshare", *NAMESPACES, "true"], check=False).returncode != 0:
        pytest.skip("needs root, and the right to make namespaces")
    cluster = Slurm(tmp_path_factory.mktemp("slurm"))
    try:
        until(lambda: (cluster.folder / "ready").exists() and cluster.is_idle())
        yield cluster
    finally:
        cluster.process.kill()
        cluster.process.communicate()


@pytest.fixture
def sbatch(slurm, meshwright, tmp_path):
    def sbatch(text, *words):
        (tmp_path / "job.sh").write_text(text)
        path = f"{meshwright.program.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"
        # The device files that stand for GPUs are none.
        variables = {"PATH": path, "GLOO_SOCKET_IFNAME": "eth0", "OMP_NUM_THREADS": "1"}
        call = ("sbatch", "--parsable", "--output=job.out", "job.sh", *words)
        number = slurm(*call, folder=tmp_path, variables=variables)
        assert number.isdigit()
        return BatchJob(slurm, number, tmp_path / "job.out")

    yield sbatch
    slurm("scancel", "--user=root")
    until(slurm.is_idle)


def from_the_manual(page, *flags):
    """Its batch script, cut to two nodes of two GPUs."""
    text = re.search(r"```sh\n(#!/bin/bash\n.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    text = re.sub(r"(--nodes|--ntasks-per-node|--gpus-per-node|--cpus-per-task)=\d+", r"\1=2", text)
    text = re.sub(r"--top \d+", "--top 2", text)
    return text.replace("meshwright run", " ".join(["meshwright run --device cpu", *flags]))


@pytest.fixture
def job_plan(write_plan, tiny):
    cluster = {"gpu": "cpu", "nodes": 2, "gpus_per_node": 2}
    return lambda **more: write_plan("job.yaml", **tiny, cluster=cluster, **more)


def test_the_manuals_script_ranks_layouts_on_two_nodes(sbatch, job_plan, tmp_path):
    job_plan()
    output = sbatch(from_the_manual("docs/running.md", "--verify", "--steps", "2")).end("COMPLETED")
    runs = json.loads((tmp_path / "results.json").read_text())["runs"]
    assert [(run["parity"]["ok"], run["parity"]["ranks"]) for run in runs] == [(True, 4)] * 2
    assert "[c10d]" not in output


def test_a_killed_rank_is_named(sbatch, job_plan):
    job_plan()
    job = sbatch(from_the_manual("docs/running.md", "--steps", "1000000"))
    ranks = job.until_stepping()
    os.kill(ranks[3], signal.SIGKILL)
    output = job.end("FAILED")
    assert output.count("error[device.rank_died]: rank 3 died") == 1
    assert "[c10d]" not in output
    assert not any(map(is_alive, ranks.values()))


def test_scancel_keeps_the_steps_so_far(sbatch, slurm, job_plan, tmp_path):
    job_plan()
    job = sbatch(from_the_manual("docs/running.md", "--steps", "1000000"))
    ranks = job.until_stepping()
    until(lambda: job.output().count("\nstep ") > 1)
    slurm("scancel", job.number)
    job.end("CANCELLED")
    report = json.loads((tmp_path / "results.json").read_text())
    assert report["step_time_s"] > 0
    assert [each["rule"] for each in report["diagnostics"]] == ["device.interrupted"]
    assert not any(map(is_alive, ranks.values()))


def test_the_manuals_script_times_a_training_script(sbatch, job_plan, tmp_path):
    job_plan(layout={"pp": 1, "sp": 1, "zero": 3, "micro_batch_size": 1, "recompute": "none"})
    shutil.copy(TRAIN, tmp_path)
    sbatch(from_the_manual("docs/measuring.md")).end("COMPLETED")
    runs = json.loads((tmp_path / "run.json").read_text())["runs"]
    assert [(run["ok"], len(run["ranks"])) for run in runs] == [(True, 4)] * 2
    assert not list(tmp_path.glob(".meshwright-*"))
    assert not (tmp_path / "train.log").exists()


@pytest.fixture
def exported(meshwright, write_plan):
    plan = write_plan(cluster={"gpu": "h100", "nodes": 2, "gpus_per_node": 2}, layout={"dp": 4})
    return meshwright("export", plan, "--to", "slurm").stdout


def test_the_exported_script_starts_the_ranks_in_slurms_order(sbatch, exported, tmp_path):
    (tmp_path / "hello.py").write_text(
        "import os, socket, torch.distributed as dist\n"
        "dist.init_process_group('gloo')\n"
        "dist.barrier()\n"
        "cpus = os.environ['SLURM_CPUS_PER_TASK']\n"
        "os.write(1, f'rank {dist.get_rank()} on {socket.gethostname()} has {cpus}\\n'.encode())\n"
        "dist.destroy_process_group()\n"
    )
    output = sbatch(exported, "hello.py").end("COMPLETED")
    found = sorted(re.findall(r"rank (\d) on (\w+) has (\d+)", output))
    assert found == [(str(rank), f"gpu{9 + rank // 2:02}", "8") for rank in range(4)]


def test_a_launch_script_that_calls_srun_is_timed_in_its_allocation(sbatch, exported, tmp_path):
    (tmp_path / "launch.sh").write_text(exported)
    directives = "".join(re.findall(r"^#[!S].*\n", exported, re.MULTILINE))
    call = f"meshwright run plan.yaml --device cpu -o run.json -- launch.sh {TRAIN} --tp {{tp}}"
    sbatch(directives + call).end("COMPLETED")
    report = json.loads((tmp_path / "run.json").read_text())
    assert (len(report["ranks"]), len(report["step_times_s"])) == (4, 5)
    assert str(tmp_path / "train.log") in report["wrote"]
    assert not (tmp_path / "train.log").exists()
