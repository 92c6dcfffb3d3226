"""`run` under real launchers. Each job has network namespaces of its own, since torchrun's store
listens on all interfaces."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import FOR_EVER, descendants, is_alive, proc, until

TORCHRUN = (sys.executable, "-m", "torch.distributed.run", "--no-python")
pytest.importorskip("torch")


def enter(node):
    return ("nsenter", f"--target={node.pid}", "--user", "--net", "--preserve-credentials")


def ip(node, command):
    subprocess.run([*enter(node), "ip", *command.split()], check=True)


@pytest.fixture
def make_node(start):
    """A network namespace, held by a process that sleeps. Nodes of one job share their user."""
    if not shutil.which("ip"):
        pytest.skip("needs `ip`, from iproute2")
    if subprocess.run(["unshare", "-rn", "true"], check=False).returncode != 0:
        pytest.skip("this machine does not let users make namespaces")

    def make_node(beside=None):
        unshare = (*enter(beside), "unshare", "-n") if beside else ("unshare", "-rn")
        node = start(*unshare, "sleep", "600")
        until(lambda: proc(node.pid, "cmdline").startswith("sleep"))
        ip(node, "link set lo up")
        return node

    return make_node


@pytest.fixture
def torchrun(make_node, start, run_command, write_plan, tiny):
    def torchrun(*flags, **sections):
        plan = write_plan(**tiny, **sections or {"layout": {"tp": 2, "micro_batch_size": 4}})
        agent = (*TORCHRUN, "--nproc-per-node=2", "--master-addr=127.0.0.1")
        return start(*enter(make_node()), *agent, *run_command(plan, *flags))

    return torchrun


def test_under_torchrun_rank_0_reports_for_all(torchrun):
    report = torchrun("--verify", "--steps", 2).end(0)
    assert report["parity"]["ok"]
    assert report["parity"]["ranks"] == 2


def test_under_torchrun_top_runs_each_layout_in_the_one_job(torchrun):
    report = torchrun("--top", 2, "--steps", 1, cluster={"gpu": "cpu", "gpus": 2}).end(0)
    assert [len(run["ranks"]) for run in report["runs"]] == [2, 2]


def test_under_torchrun_a_dead_rank_is_named(torchrun):
    job = torchrun(*FOR_EVER)
    os.kill(job.until_stepping()[1], signal.SIGKILL)
    assert job.fault()["message"] == "rank 1 died: signal 9 (Killed)"


def test_a_killed_torchrun_leaves_no_process(torchrun):
    job = torchrun(*FOR_EVER)
    job.until_stepping()
    processes = descendants(job.pid)
    assert len(processes) == 4
    os.kill(job.pid, signal.SIGKILL)
    until(lambda: not any(map(is_alive, processes)))


LAUNCH_SCRIPT = """#!/bin/bash
cd "$(dirname "$0")"
export PYTHONPATH=/opt/megatron
echo started >train.log
{torchrun} --nproc-per-node 2 --master-addr 127.0.0.1 pretrain_gpt.py \\
  --tensor-model-parallel-size 1 --num-layers 2 --hidden-size 64 --num-attention-heads 4 \\
  --seq-length 64 --max-position-embeddings 64 --vocab-size 256 --micro-batch-size 1 \\
  --global-batch-size 4 --bf16
echo went on
"""
# It stands for Megatron, of whose flags it takes one.
PRETRAIN = """import runpy, sys
tp = sys.argv[sys.argv.index("--tensor-model-parallel-size") + 1]
sys.argv[1:] = ["--tp", tp, "--pause", "0.5", *{more!r}]
runpy.run_path({script!r})
"""


@pytest.fixture
def launch(meshwright, make_node, start, tmp_path):
    def launch(*flags, more=()):
        script = str(Path(__file__).parents[1] / "scripts/run/train.py")
        (tmp_path / "pretrain_gpt.py").write_text(PRETRAIN.format(script=script, more=more))
        text = LAUNCH_SCRIPT.format(torchrun=Path(sys.executable).with_name("torchrun"))
        (tmp_path / "train.sh").write_text(text)
        call = ("run", "train.sh", "--set", "cluster.gpu=cpu", "--device", "cpu", "--steps", 2)
        words = (*call, "--format", "json", *flags, "--", "train.sh")
        return start(*enter(make_node()), meshwright.program, *words), text

    return launch


def test_each_layout_goes_into_a_copy_of_a_launch_script(launch, meshwright, tmp_path):
    job, text = launch("--top", 2, "--ignore-layout", "-o", "run.json")
    report = job.end(0)
    assert [(run["ok"], run["layout"]["tp"]) for run in report["runs"]] == [(True, 2), (True, 1)]
    assert "went on" not in job.err.read_text()
    assert (tmp_path / "train.sh").read_text() == text
    assert str(tmp_path / "train.log") in report["wrote"]
    assert not (tmp_path / "train.log").exists()
    winner = meshwright("export", "run.json", "--into", "train.sh").stdout
    assert "--tensor-model-parallel-size 2" in winner


def test_a_rank_of_a_launch_script_is_named_and_not_those_that_torchrun_kills(launch):
    job, _ = launch(more=("--fault", "die"))
    errors = [each for each in job.end(1)["diagnostics"] if each["severity"] == "error"]
    assert [(each["rule"], each["ranks"]) for each in errors] == [("device.rank_died", [1])]


@pytest.fixture
def nodes(make_node):
    first = make_node()
    nodes = [first, make_node(beside=first)]
    ip(first, f"link add eth0 type veth peer name eth0 netns {nodes[1].pid}")
    for index, node in enumerate(nodes):
        ip(node, f"address add 192.0.2.{index + 1}/24 dev eth0")
        ip(node, "link set eth0 up")
    return nodes


def test_a_link_that_fails_ends_the_run_on_both_sides(nodes, start, run_command, write_plan, tiny):
    run = run_command(write_plan(**tiny, layout={"tp": 2, "micro_batch_size": 4}), *FOR_EVER)
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "192.0.2.1", "MASTER_PORT": "29500"}
    job["GLOO_SOCKET_IFNAME"] = "eth0"
    first, second = (
        start(*enter(node), *run, variables=job | {"RANK": str(rank)})
        for rank, node in enumerate(nodes)
    )
    first.until_stepping()
    ip(nodes[1], "link set eth0 down")
    assert first.fault()["ranks"] == [1]
    assert second.fault()["rule"] == "device.lost_store"


@pytest.mark.parametrize("launcher", ["torchrun", "srun"])
def test_two_nodes(nodes, start, run_command, examples, launcher):
    first = nodes[0]
    run = run_command(examples / "tiny-four-ranks.yaml", "--verify", "--steps", 2)
    variables = {"GLOO_SOCKET_IFNAME": "eth0"}
    jobs = []
    for index, node in enumerate(nodes):
        if launcher == "torchrun":
            agent = (*TORCHRUN, "--nnodes=2", "--nproc-per-node=2", "--master-addr=192.0.2.1")
            jobs.append(
                start(*enter(node), *agent, f"--node-rank={index}", *run, variables=variables)
            )
            continue
        for local in range(2):
            task = {
                "SLURM_JOB_ID": "7",
                "SLURM_STEP_ID": "0",
                "SLURM_STEP_NODELIST": "192.0.2.[1-2]",
                "SLURM_STEP_NUM_TASKS": "4",
                "SLURM_PROCID": str(2 * index + local),
                "SLURM_LOCALID": str(local),
            }
            jobs.append(start(*enter(node), *run, variables=variables | task))

    report, *others = [job.end(0) for job in jobs]
    assert report["parity"]["ok"]
    assert report["parity"]["ranks"] == 4
    assert not any(others)
    (wire,) = [
        row for row in Path(f"/proc/{first.pid}/net/dev").read_text().splitlines() if "eth0" in row
    ]
    assert int(wire.split()[1]) > 100_000
