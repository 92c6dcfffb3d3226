"""What every command promises of its report."""

import os

import pytest

PROMISED_KEYS = {
    "plan": {"candidates", "costed", "plans"},
    "ranks": {"world_size", "groups", "data_rank"},
    "explain": {"parameters", "step_time_s", "mfu", "memory_bytes", "reserved_bytes", "fits"},
    "check": {"skipped", "parity"},
    "run": {"backend", "device", "world_size", "step_time_s", "warmup", "compiles", "parity"},
}


@pytest.mark.parametrize("command", PROMISED_KEYS)
def test_a_file_that_fails_still_has_the_keys_of_its_command(meshwright, write_plan, tiny, command):
    promised = PROMISED_KEYS[command] | {"file", "ok", "diagnostics"}
    assert meshwright.json(command, "absent.yaml", status=2).keys() >= promised
    failing = write_plan(**tiny, cluster={"gpu": "h100"}, layout={"tp": 3})
    assert meshwright.json(command, failing, status=1).keys() >= promised


def test_a_closed_standard_output_is_an_error(meshwright, write_plan, tiny, tmp_path):
    plan = write_plan(**tiny, layout={"dp": 2})
    flags = ("--device", "cpu", "-o", "run.json")
    result = meshwright("run", plan, *flags, status=2, preexec_fn=lambda: os.close(1))
    assert "cannot write the report" in result.stderr
    assert (tmp_path / "run.json").exists()


def test_a_closed_standard_error_loses_only_the_progress(meshwright, write_plan, tiny):
    plan = write_plan(**tiny)
    report = meshwright.json("run", plan, "--device", "cpu", preexec_fn=lambda: os.close(2))
    assert report["step_time_s"] > 0


def test_a_line_in_utf_16_is_numbered_and_quoted(meshwright, tmp_path):
    (tmp_path / "plan.yaml").write_text("version: 1\nlayout: {tpp: 2}\n", encoding="utf-16")
    shown = meshwright("ranks", "plan.yaml", status=2).stderr
    assert "plan.yaml:2" in shown
    assert "2 | layout: {tpp: 2}" in shown
