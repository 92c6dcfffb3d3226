"""`run PLAN -- SCRIPT`: the user's own job, timed and stopped, with their files left alone."""

import json
import os
import signal
import sys
from pathlib import Path

import pytest
from jobs import DEADLINE_SECONDS, FOR_EVER, descendants, is_alive, launch_variables, until

pytest.importorskip("torch")

SCRIPT = Path(__file__).parents[1] / "scripts/run/train.py"
FLAGS = ("--device", "cpu", "--python", sys.executable)


def line_of(marker):
    lines = SCRIPT.read_text().splitlines()
    return 1 + next(index for index, line in enumerate(lines) if line.endswith(f"# {marker} here"))


def places(diagnostic):
    return [(Path(site["file"]).name, site["line"]) for site in diagnostic["sites"]]


@pytest.fixture
def run(meshwright, write_plan):
    def run(*words, ranks=2, flags=(), status=0):
        plan = write_plan(layout={"dp_shard": ranks})
        call = ("run", plan, *FLAGS, "--format", "json", *flags, "--", SCRIPT, *words)
        result = meshwright(*call, status=status)
        return json.loads(result.stdout) | {"output": result.stderr}

    return run


def test_steps_are_timed_on_every_rank_and_the_real_runs_files_stay(run, tmp_path):
    log = tmp_path / "train.log"
    log.write_text("the real run")
    report = run("--pause", 0.1, flags=("--steps", 3))
    # Its two optimizers make one step, in which it sleeps for 0.2 s.
    assert len(report["step_times_s"]) == 3
    assert report["step_time_min_s"] > 0.19
    assert "trained step 3" in report["output"]
    assert "trained step 6" not in report["output"]
    assert [each["memory_bytes"] > 2**26 for each in report["ranks"]] == [True, True]
    assert report["wrote"] == [str(log)]
    assert log.read_text() == "the real run"
    assert report["diagnostics"] == []


@pytest.mark.parametrize(("every", "timed"), [(3, 2), (1, 1)])
def test_it_stops_before_a_save(run, tmp_path, every, timed):
    checkpoint = tmp_path / "checkpoint.pt"
    checkpoint.write_text("a month of training")
    report = run("--save-every", every)
    (found,) = report["diagnostics"]
    assert (found["rule"], found["severity"]) == ("device.too_few_steps", "warning")
    assert places(found) == [("train.py", line_of("saves"))]
    assert len(report["step_times_s"]) == timed
    assert (str(checkpoint) in report["wrote"]) == (every == 1)
    assert checkpoint.read_text() == "a month of training"


@pytest.mark.parametrize(("steps", "status"), [(3, 0), (1, 1)])
def test_a_script_that_ends_early_gives_what_it_has(run, steps, status):
    report = run("--steps", steps, ranks=1, status=status)
    assert [each["rule"] for each in report["diagnostics"]] == ["device.too_few_steps"]
    assert len(report.get("step_times_s", [])) == steps - 1


@pytest.mark.parametrize(
    ("fault", "rule", "marker"),
    [
        ("throw", "device.rank_failed", "throws"),
        ("memory", "memory.out_of_memory", None),
        ("leave", "device.rank_died", None),
        ("hang", "schedule.hang", "hangs"),
    ],
)
def test_a_fault_names_its_rank(run, fault, rule, marker):
    timeout = "40s" if fault == "hang" else "200s"
    (found,) = run("--fault", fault, flags=("--timeout", timeout), status=1)["diagnostics"]
    assert (found["rule"], found["ranks"]) == (rule, [1])
    if marker:
        assert places(found) == [("train.py", line_of(marker))]


def test_top_ranks_three_layouts_of_which_one_dies_and_plan_learns(meshwright, write_plan):
    job = {
        "model": {"family": "llama", "layers": 2, "hidden": 64, "heads": 4, "ffn": 64, "vocab": 64},
        "workload": {"seq_len": 64, "global_batch": 4, "dtype": "fp32"},
        "cluster": {"gpu": "cpu", "gpus": 4},
        "layout": {"pp": 1, "sp": 1, "zero": 3, "micro_batch_size": 1, "recompute": "none"},
    }

    def order(layouts):
        return [tp for each in layouts if (tp := each["layout"]["tp"]) != 2]

    plan = write_plan(**job)
    assert order(meshwright.json("plan", plan)["plans"]) == [1, 4]
    words = ("--tp", "{tp}", "--pause", 0.5, "--fault", "die", "--fault-at-tp", 2)
    meshwright(
        "run", plan, *FLAGS, "--top", 3, "--steps", 3, "-o", "run.json", "--", SCRIPT, *words
    )
    report = json.loads((meshwright.folder / "run.json").read_text())
    assert [each["ok"] for each in report["runs"]] == [True, True, False]
    assert order(report["runs"]) == [4, 1]
    (death,) = report["diagnostics"]
    assert (death["rule"], death["ranks"], death["severity"]) == (
        "device.rank_died",
        [1],
        "warning",
    )

    corrected = meshwright.json("plan", write_plan(**job, measured="run.json"))["plans"]
    assert order(corrected) == [4, 1]
    assert corrected[0]["step_time_s"] == pytest.approx(report["step_time_s"])
    assert meshwright.json("ranks", "run.json")["layout"]["tp"] == 4


def test_a_layout_that_ran_out_of_a_gpus_memory_is_not_offered_again(meshwright, write_plan):
    job = {
        "model": "llama3-8b",
        "workload": {"seq_len": 4096, "global_batch": 64},
        "cluster": {"gpu": "h100", "gpus": 8},
    }
    meshwright("plan", write_plan(**job), "-o", "best.yaml")
    first, second = meshwright.json("plan", "plan.yaml")["plans"][:2]
    fault = {"rule": "memory.out_of_memory"}
    runs = [
        {key: second[key] for key in ("layout", "step_time_s", "memory_bytes")},
        {"layout": first["layout"], "step_time_s": None, "diagnostics": [fault]},
    ]
    saved = {"format": "meshwright-run", "version": 1, "twin": False, "script": ["train.py"]}
    saved |= {"device": "cuda", "device_name": "NVIDIA H100 80GB HBM3", "runs": runs}
    saved["plan"] = (meshwright.folder / "best.yaml").read_text()
    (meshwright.folder / "run.json").write_text(json.dumps(saved))
    again = meshwright.json("plan", write_plan(**job, measured="run.json"))["plans"][0]
    assert again["layout"] != first["layout"]


def test_under_a_launcher_each_process_starts_one_rank(meshwright, start, write_plan):
    plan = write_plan(layout={"tp": 2})
    call = (meshwright.program, "run", plan, *FLAGS, "--format", "json", "--", SCRIPT, "--tp={tp}")
    jobs = [start(*call, variables=variables) for variables in launch_variables(2)]
    report, other = [job.end(0) for job in jobs]
    assert (len(report["ranks"]), len(report["step_times_s"]), other) == (2, 5, None)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_rank_outlives_the_run(meshwright, start, write_plan, tmp_path, number):
    plan = write_plan(layout={"dp_shard": 1})
    call = ("run", plan, *FLAGS, *FOR_EVER, "--scratch", tmp_path, "--", SCRIPT, "--pause", 0.1)
    job = start(meshwright.program, *call)
    job.until_shown("trained step 3")
    processes = descendants(job.pid)
    os.kill(job.pid, number)
    assert job.process.wait(DEADLINE_SECONDS) == -number
    until(lambda: not any(map(is_alive, processes)))
    assert number == signal.SIGKILL or not list(tmp_path.glob(".meshwright-*"))


def test_the_users_own_sitecustomize_still_runs(run, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "customized" in run(ranks=1, flags=("--steps", 1))["output"]


@pytest.mark.parametrize(
    ("flags", "words", "rule"),
    [
        (("--top", 2), (SCRIPT,), "input.script"),
        ((), ("absent.py",), "input.script"),
        (("--python", "no-such-python"), (SCRIPT,), "input.python"),
        (("--scratch", "absent/folder"), (SCRIPT,), "input.file"),
        ((), ("remote.sh",), "input.script"),
    ],
)
def test_what_cannot_be_run_is_refused(meshwright, write_plan, tmp_path, flags, words, rule):
    (tmp_path / "remote.sh").write_text("# no ssh here\nsrun --container-image=a python train.py\n")
    plan = write_plan(layout={"dp": 2})
    result = meshwright("run", plan, *flags, "--", *words, status=2)
    assert f"error[{rule}]" in result.stderr
