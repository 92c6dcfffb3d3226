"""`check -- SCRIPT` costs the user no file and no process, and says what keeps it from running."""

import json
import os
import signal

import pytest
from jobs import descendants, is_alive, until
from script_checks import SCRIPTS, command, sites_of, with_code


def test_the_script_changes_no_file_and_the_single_rank_sees_none_of_its(meshwright, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model.pt").write_text("a month of training")
    (tmp_path / "train.log").write_text("its log")
    code = """
        assert open("out/model.pt").read() == "a month of training"
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        model(torch.randn(2, 4, generator=torch.Generator().manual_seed(rank))).mean().backward()
        if rank == 0:
            torch.save(model.state_dict(), "out/model.pt")
            print("more", file=open("train.log", "a"))
            os.makedirs("runs/new")
        dist.barrier()
        model.load_state_dict(torch.load("out/model.pt"))
        torch.optim.SGD(model.parameters()).step()
    """
    report = json.loads(meshwright(*with_code(meshwright, code, "--format=json")).stdout)
    assert report["parity"]["ok"]
    assert (tmp_path / "out/model.pt").read_text() == "a month of training"
    assert (tmp_path / "train.log").read_text() == "its log"
    assert {each.name for each in tmp_path.iterdir()} == {
        "out",
        "train.log",
        "train.py",
        "plan.yaml",
    }


def test_checking_a_folder_runs_no_script(meshwright, tmp_path):
    with_code(meshwright, "print('it ran')")
    for result in (meshwright("check", "."), meshwright("check", "--", ".")):
        assert "it ran" not in result.stdout + result.stderr


def test_a_traceback_is_given_once_with_its_ranks(meshwright):
    code = "if rank > 0: raise KeyError(f'on {rank}')\ndist.barrier()"
    result = meshwright(*with_code(meshwright, code, "--format=json", dp=4), status=1)
    (found,) = json.loads(result.stdout)["diagnostics"]
    assert (found["rule"], sites_of(found)) == ("device.rank_failed", {3: [1, 2, 3]})
    assert result.stderr.count("Traceback") == result.stderr.count("ranks 1-3: Traceback") == 1
    assert "meshwright_recorder" not in result.stderr


def test_a_crash_is_named(meshwright):
    code = "if rank: os.abort()\ndist.barrier()"
    assert "rank 1 was killed: Aborted" in meshwright(*with_code(meshwright, code), status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_or_folder_outlives_the_program(meshwright, start, tmp_path, number):
    code = """
        import subprocess
        subprocess.Popen(["sleep", "600"], start_new_session=True)
        dist.barrier()
        print("running", flush=True)
        while True: dist.all_reduce(x)
    """
    (temporary := tmp_path / "tmp").mkdir()
    job = start(
        meshwright.program, *with_code(meshwright, code), variables={"TMPDIR": str(temporary)}
    )
    job.until_shown("running")
    processes = descendants(job.pid)
    assert len(processes) == 6
    os.kill(job.pid, number)
    until(lambda: not any(map(is_alive, processes)))
    assert list(temporary.iterdir()) == []


def test_a_model_that_cannot_fit_is_refused_before_it_is_written(meshwright):
    code = """
        model = torch.nn.Module()
        for i in range(100_000):
            model.register_parameter(f"w{i}", torch.nn.Parameter(torch.empty(2**28)))
    """
    error = meshwright(*with_code(meshwright, code), status=2).stderr
    assert "too large for this machine" in error
    assert "meshwright explain" in error


def test_cuda_graphs_are_refused_by_name(meshwright):
    error = meshwright(*with_code(meshwright, "torch.cuda.graph_pool_handle()"), status=2).stderr
    assert "error[input.unsupported]: ranks 0, 1 cannot run here: CUDA graphs" in error


def test_a_module_runs_with_the_layouts_values_and_its_own_braces(meshwright, tmp_path):
    with_code(meshwright, "dist.all_reduce(x); print(rank, sys.argv[1:], __name__)")
    words = ["-m", "train", "--tp={tp}", "{micro_batch_size}", '{"dp": 1}']
    result = meshwright(*command(meshwright, {"tp": 2, "micro_batch_size": 3}, words))
    assert """1 ['--tp=2', '3', '{"dp": 1}'] __main__""" in result.stderr


def test_an_old_pytorch_is_named(meshwright, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/torch.py").write_text("__version__ = '2.4.1+cu121'")
    variables = os.environ | {"PYTHONPATH": str(tmp_path / "old")}
    error = meshwright(*with_code(meshwright, ""), status=2, env=variables).stderr
    assert "has PyTorch 2.4.1+cu121, and 2.11 is the oldest that works" in error


@pytest.mark.parametrize(
    ("layout", "words", "message"),
    [
        ({"dp": 2}, ["missing.py"], "`missing.py` is not there"),
        ({"dp": 2}, ["torchrun", "train.py"], "is a launcher"),
        ({"dp": 2}, ["--nproc-per-node=2", "train.py"], "is no script"),
        ({"dp": 1}, [SCRIPTS / "replicas.py"], "the layout has one rank"),
        ({"dp": 4096}, [SCRIPTS / "replicas.py"], "each rank of a script is a process"),
    ],
)
def test_what_cannot_run_is_refused(meshwright, layout, words, message):
    assert message in meshwright(*command(meshwright, layout, words), status=2).stderr


def test_options_and_a_script_need_each_other(meshwright):
    assert "needs `-- SCRIPT`" in meshwright("check", "plan.yaml", "--steps=1", status=2).stderr
    assert "does not go with" in meshwright(*with_code(meshwright, "", "--save=x"), status=2).stderr
    missing = ["check", "plan.yaml", "--python=no-such-python", "--", "train.py"]
    assert "`no-such-python` cannot start" in meshwright(*missing, status=2).stderr
