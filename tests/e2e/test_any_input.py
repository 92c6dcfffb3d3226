"""Every command takes a script, a config or standard input, and `--set`; and `export --into`."""

from pathlib import Path

import pytest
from scripts import H100, MEGATRON


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "train.sh"
    path.write_text(MEGATRON)
    return path


@pytest.mark.parametrize(
    "call",
    [["ranks"], ["explain"], ["plan", "--top", "2"], ["check", "--numeric", "off"]],
    ids=lambda call: call[0],
)
def test_a_script_gives_what_its_imported_plan_does(meshwright, script, call):
    def report(*source, **options):
        return meshwright.json(*call, *source, **options) | {"file": None, "diagnostics": None}

    meshwright("import", script, *H100, "-o", "job.yaml")
    expected = report("job.yaml")
    assert report(script, *H100) == expected
    assert report("-", *H100, input=MEGATRON) == expected
    assert report("-c", MEGATRON, *H100) == expected


def test_set_changes_a_plan_and_takes_yaml(meshwright, write_plan):
    plan = write_plan(layout={"dp": 2, "tp": 2})
    changes = ("--set", "layout.dp=4", "--set", "layout.order=[tp, dp]")
    assert meshwright.json("ranks", *changes, plan)["groups"]["tp"][0] == [0, 4]
    assert meshwright.faults("ranks", plan, "--set", "layout.tpp=2", status=2)[0][0] == (
        "input.unknown_key"
    )


def test_paths_on_standard_input_are_from_the_working_directory(
    meshwright, write_plan, llama_config
):
    write_plan("config.json", **llama_config)
    assert meshwright.faults("ranks", "-", input="model: .\nlayout: {tp: 16}", status=1) == [
        ("shape.heads", 2)
    ]


def test_a_fault_is_shown_on_the_line_of_the_script(meshwright, script):
    script.write_text(MEGATRON.replace("heads 16", "heads 1"))
    shown = meshwright("check", "train.sh", status=1).stderr
    assert "--> train.sh:5\n5 |   --tensor-model-parallel-size $TP" in shown


def test_what_the_framework_refuses_fails_only_check(meshwright, script):
    script.write_text(MEGATRON.replace("CONNECTIONS=1", "CONNECTIONS=8"))
    checked = meshwright("check", script, *H100, "--numeric", "off", status=1)
    assert "CUDA_DEVICE_MAX_CONNECTIONS" in checked.stderr
    assert checked.stdout.startswith("failed: 1 error\n")
    assert "CUDA_DEVICE_MAX_CONNECTIONS" in meshwright("explain", script, *H100).stderr
    meshwright("plan", script, *H100, "--ignore-layout", "--top", 1)


def test_a_setting_that_no_plan_can_say_is_ignored_only_by_name(meshwright, script):
    script.write_text(MEGATRON.replace("--bf16", "--bf16 --qk-l2-norm"))
    assert "qk-l2-norm" in meshwright("ranks", script, status=2).stderr
    meshwright("ranks", script, "--ignore-setting", "other*", status=2)
    meshwright("ranks", "--ignore-setting", "other", "--ignore-setting", "*l2*", script)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_into_changes_the_layout_and_no_other_byte(meshwright, script, tmp_path, encoding):
    script.write_text(MEGATRON, encoding=encoding)
    script.chmod(0o750)
    meshwright("import", script, *H100, "--set", "layout.tp=4", "-o", "best.yaml")
    meshwright("export", "best.yaml", "--into", script, "-o", "new.sh")
    new = tmp_path / "new.sh"
    assert new.read_bytes() == MEGATRON.replace("TP=2", "TP=4").encode(encoding)
    assert new.stat().st_mode == script.stat().st_mode


def test_into_prints_the_result_or_the_change(meshwright, script):
    call = ("export", "train.sh", *H100, "--set", "layout.tp=4", "--into", "train.sh")
    changed = MEGATRON.replace("TP=2", "TP=4")
    assert meshwright(*call).stdout == changed
    diff = meshwright(*call, "--diff").stdout
    assert "\n-TP=2  # für München\n+TP=4  # für München\n" in diff
    report = meshwright.json(*call)
    assert (report["text"], report["diff"], report["target"]) == (changed, diff, "megatron")
    assert script.read_text() == MEGATRON

    assert meshwright(*call, "--diff", "-o", "train.sh").stdout == diff
    assert script.read_text() == changed
    assert "already has this layout" in meshwright(*call, "--diff").stderr


def test_into_blames_the_file_that_is_at_fault(meshwright, script, tmp_path):
    meshwright("import", script, *H100, "-o", "best.yaml")
    (tmp_path / "job.toml").write_text("[parallelism]\ntensor_parallel_degree = = 2\n")
    call = ("export", "best.yaml", "--into", "job.toml", "-o", "new.toml")
    assert "--> job.toml:2\n2 | tensor_parallel" in meshwright(*call, status=2).stderr
    report = meshwright.json(*call, status=2)
    assert (report["file"], report["ok"], report["text"]) == ("best.yaml", False, None)
    assert [(each["file"], each["line"]) for each in report["diagnostics"]] == [("job.toml", 2)]
    assert not (tmp_path / "new.toml").exists()


@pytest.mark.parametrize(
    "flags", [[], ["--to", "torch", "--into", "train.sh"], ["--to", "torch", "--diff"]]
)
def test_export_takes_either_to_or_into(meshwright, script, flags):
    assert "--into" in meshwright("export", script, *flags, status=2).stderr


def test_utf_16_without_a_mark_is_refused(meshwright, tmp_path):
    (tmp_path / "plan.yaml").write_text("layout: {dp: 2}\n", encoding="utf-16-le")
    assert "byte-order mark" in meshwright("ranks", "plan.yaml", status=2).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_profile_is_read_in_any_encoding(meshwright, write_plan, tiny, tmp_path, encoding):
    text = (Path(__file__).parent / "saved/profile-v1.json").read_text()
    cluster = {"gpu": "cpu", "gpus": 2, "profile": "profile.json"}
    plan = write_plan(**tiny, cluster=cluster, layout={"dp": 2})
    (tmp_path / "profile.json").write_text(text)
    expected = meshwright.json("explain", plan)
    (tmp_path / "profile.json").write_text(text, encoding=encoding)
    assert meshwright.json("explain", plan) == expected
