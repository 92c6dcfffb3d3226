"""No output costs the user a file."""

import json
import os
import shutil
from pathlib import Path

import pytest
from scripts import H100, MEGATRON, TITAN, TITAN_CONFIG

SAVED = Path(__file__).parent / "saved"
JOB = {
    "model": "llama3-8b",
    "cluster": {"gpu": "h100"},
    "workload": {"seq_len": 2048, "global_batch": 8},
    "layout": {"dp": 8, "zero": 3},
}
WRITERS = {
    "plan": ["plan", "plan.yaml", "-o"],
    "import": ["import", "train.sh", "-o"],
    "export": ["export", "plan.yaml", "--to", "torch", "-o"],
    "export json": ["export", "plan.yaml", "--to", "deepspeed", "-o"],
    "into": ["export", "train.sh", *H100, "--into", "train.sh", "-o"],
    "page": ["explain", "plan.yaml", "--html"],
    "trace": ["explain", "plan.yaml", "--trace"],
}
SLOW_WRITERS = {
    "run": ["run", "plan.yaml", "-o"],
    "run trace": ["run", "plan.yaml", "--trace"],
    "calibrate": ["calibrate", "plan.yaml", "-o"],
    "screenshot": ["ui", "plan.yaml", "--screenshot"],
    "log": ["ui", "plan.yaml", "--log"],
}
ALL_WRITERS = WRITERS | SLOW_WRITERS


@pytest.fixture(autouse=True)
def _inputs(write_plan, tmp_path):
    write_plan(**JOB)
    (tmp_path / "train.sh").write_text(MEGATRON)


@pytest.fixture
def refused(meshwright, tmp_path):
    """The message of a call that must fail, and leave the folder as it was."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(*args, rule="input.overwrite", **options):
        before = files()
        fault = meshwright.json(*args, status=2, **options)["diagnostics"][-1]
        assert fault["rule"] == rule
        assert files() == before
        return fault["message"]

    return refused


@pytest.mark.parametrize("writer", [name for name in ALL_WRITERS if name != "into"])
def test_the_input_is_spared_by_any_name_even_with_force(refused, tmp_path, writer):
    call = ALL_WRITERS[writer]
    (tmp_path / "soft").symlink_to(call[1])
    os.link(tmp_path / call[1], tmp_path / "hard")
    for name in (f"./{call[1]}", "soft", "hard"):
        assert "is an input" in refused(*call, name, "--force")


def test_a_file_on_standard_input_is_spared(refused, tmp_path):
    with (tmp_path / "plan.yaml").open() as plan:
        assert "is an input" in refused("plan", "-", "-o", "plan.yaml", stdin=plan)


@pytest.mark.parametrize("named", ["ckpt/config.json", "all-reduce.log", "profile-v1.json"])
def test_a_file_that_the_plan_names_is_spared(refused, write_plan, llama_config, tmp_path, named):
    shutil.copytree(SAVED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "ckpt").mkdir()
    (tmp_path / "ckpt/config.json").write_text(json.dumps(llama_config))
    gpu = "cpu" if named.startswith("profile") else "h100"
    cluster = {"gpu": gpu, "gpus": 8, "profile": [] if named.startswith("ckpt") else named}
    write_plan(**JOB | {"model": "ckpt", "cluster": cluster})
    assert "is an input" in refused("explain", "plan.yaml", "--trace", named, "--force")


def test_the_weights_of_the_plans_model_are_spared(refused, write_plan, llama_config, tmp_path):
    (tmp_path / "ckpt").mkdir()
    (tmp_path / "ckpt/config.json").write_text(json.dumps(llama_config))
    (tmp_path / "ckpt/model.safetensors").write_text("weights")
    plan = write_plan(**JOB | {"model": "ckpt"})
    assert "model" in refused("explain", plan, "--html", "ckpt/model.safetensors", "--force")


def test_a_config_that_a_script_names_is_spared(meshwright, refused, tmp_path):
    (tmp_path / "run.sh").write_text(TITAN)
    (tmp_path / "8b.toml").write_text(TITAN_CONFIG)
    meshwright("import", "run.sh", *H100, "-o", "job.yaml")
    for call in (
        ["import", "run.sh"],
        ["plan", "run.sh", *H100],
        ["export", "job.yaml", "--into", "run.sh"],
    ):
        assert "is an input" in refused(*call, "-o", "8b.toml", "--force")


@pytest.mark.parametrize("writer", ALL_WRITERS)
def test_a_file_of_another_kind_is_spared(refused, write_plan, tmp_path, writer):
    (tmp_path / "notes.txt").write_text("Tuesday: try tp 4.\n")
    (tmp_path / "train.yaml").write_text("model: llama3-8b\nlearning_rate: 0.001\n")
    (tmp_path / "cut.json").write_text('{"a": [1, 2')
    write_plan("other.yaml", **JOB)
    for name in ("notes.txt", "train.yaml", "other.yaml", "cut.json"):
        if name != "other.yaml" or writer not in ("plan", "import"):
            assert "exists, and is not" in refused(*ALL_WRITERS[writer], name)


@pytest.mark.parametrize("writer", WRITERS)
def test_force_replaces_another_kind_and_its_own_needs_none(meshwright, tmp_path, writer):
    out = tmp_path / "out"
    out.write_text("Tuesday: try tp 4.\n")
    meshwright(*WRITERS[writer], out, "--force")
    written = out.read_text()
    assert "Tuesday" not in written
    meshwright(*WRITERS[writer], out)
    out.write_text("")
    meshwright(*WRITERS[writer], out)
    assert out.read_text() == written
    meshwright(*WRITERS[writer], "/dev/null")


def test_an_export_spares_what_a_user_wrote_or_edited(meshwright, refused, tmp_path):
    export = ("export", "train.sh", *H100, "--to", "megatron", "-o")
    shutil.copy(tmp_path / "train.sh", tmp_path / "mine.sh")
    refused(*export, "mine.sh")
    meshwright(*export, "run.sh")
    meshwright(*export, "run.sh", "--set", "layout.tp=4")
    run = tmp_path / "run.sh"
    run.write_text("module load cuda\n" + run.read_text())
    refused(*export, run)

    meshwright(*WRITERS["export json"], "ds.json")
    config = tmp_path / "ds.json"
    edited = json.loads(config.read_text()) | {"steps_per_print": 10}
    config.write_text(json.dumps(edited, indent=2) + "\n")
    refused(*WRITERS["export json"], config)


@pytest.mark.parametrize(
    ("flag", "text"),
    [("--html", "<!DOCTYPE html>\n<p>Ours."), ("--trace", '{"traceEvents": [], "rank": 0}')],
)
def test_another_programs_page_or_trace_is_spared(refused, tmp_path, flag, text):
    (tmp_path / "theirs").write_text(text)
    refused("explain", "plan.yaml", flag, "theirs")


def test_a_read_only_file_is_spared(refused, write_plan):
    write_plan("best.yaml", **JOB).chmod(0o444)
    assert "read-only" in refused(*WRITERS["plan"], "best.yaml")


def test_a_page_spares_the_plans_of_a_wildcard(meshwright, refused, write_plan):
    plans = [write_plan(f"{name}.yaml", **JOB) for name in "abc"]
    refused("explain", "--html", *plans[:2])
    result = meshwright("explain", "--html", *plans, "--format", "json", status=2)
    assert [json.loads(line)["ok"] for line in result.stdout.splitlines()] == [False, False]
    assert plans[0].read_text() == plans[1].read_text()


def test_two_outputs_need_two_paths(refused):
    assert "two outputs" in refused("explain", "plan.yaml", "--html", "a", "--trace", "b/../a")


@pytest.mark.parametrize("writer", ALL_WRITERS)
@pytest.mark.parametrize("path", ["plan.yaml/out", "/proc/new/out", ".", "new/"])
def test_a_path_is_tried_before_the_work(refused, write_plan, writer, path):
    write_plan(**JOB | {"layout": {"tp": 3}})  # The work would end with status 1.
    assert "cannot write" in refused(*ALL_WRITERS[writer], path, rule="input.file")


def test_the_default_path_of_a_profile_is_held_to_the_rule(refused, tmp_path):
    (tmp_path / "profile.json").write_text('{"traceEvents": []}')
    assert "not a profile" in refused("calibrate")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "model_index.json"])
def test_save_spares_a_checkpoint(refused, write_plan, tiny, tmp_path, name):
    (tmp_path / "ckpt").mkdir()
    (tmp_path / "ckpt" / name).write_text('{"format": "pt"}')
    refused("check", write_plan(**tiny), "--save", "ckpt")


def test_save_replaces_its_own_files_unless_it_reads_them(
    meshwright, refused, write_plan, tiny, tmp_path
):
    for layout in ({"dp": 2}, {"tp": 2}):
        meshwright("check", write_plan(**tiny, layout=layout), "--save", "saved")
    again = write_plan("again.yaml", **tiny | {"model": "saved"})
    assert "is an input" in refused("check", again, "--save", "saved", "--force")
    (tmp_path / "saved/model.safetensors").write_text("trained since")
    refused("check", "plan.yaml", "--save", "saved")


def test_a_run_replaces_its_own_report_and_trace(meshwright, refused, write_plan, tiny):
    run = ("run", write_plan(**tiny), "--device", "cpu", "--steps", 1)
    for _ in range(2):
        meshwright(*run, "-o", "run.json", "--trace", "trace.json")
    refused(*run, "-o", "trace.json")
    refused("import", "train.sh", "-o", "run.json")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write as another owner")
def test_a_replaced_file_keeps_its_owner(meshwright, examples, tmp_path):
    best = tmp_path / "best.yaml"
    best.write_text("layout: {dp: 2}\n")
    os.chown(best, 1234, 4321)
    meshwright("plan", examples / "tiny-search.yaml", "-o", best)
    assert "model" in best.read_text()
    assert (best.stat().st_uid, best.stat().st_gid) == (1234, 4321)
