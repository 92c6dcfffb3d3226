"""A user's script, checked from pytest."""

import os
import signal
import threading
import time
from pathlib import Path

import meshwright
import pytest

SCRIPTS = Path(__file__).parents[1] / "scripts/check"
TWO_STAGES = {"layout": {"pp": 2, "dp": 2}}


def test_a_sound_script_returns_its_report():
    report = meshwright.check(
        TWO_STAGES, script=[SCRIPTS / "stages.py"], reference=["--pp", 1], steps=1
    )
    assert (report["parity"]["ok"], report["parity"]["tensors"]) == (True, 8)


def test_a_faulty_script_raises_with_its_line():
    with pytest.raises(meshwright.PlanError, match=r"optimizer\.step\(\)") as raised:
        meshwright.check(TWO_STAGES, script=f"{SCRIPTS}/stages.py --pp {{pp}} --no-mean")
    assert raised.value.diagnostics[0]["sites"][0]["file"].endswith("stages.py")


def test_explain_costs_a_script():
    plan = {"cluster": {"gpu": "h100", "gpus": 2}, "layout": {"dp": 2}}
    assert meshwright.explain(plan, script=[SCRIPTS / "replicas.py"])["parameters"] == 113


def test_ctrl_c_ends_a_script_that_would_not(tmp_path):
    (tmp_path / "busy.py").write_text("while True: pass")
    threading.Thread(target=lambda: (time.sleep(8), os.kill(os.getpid(), signal.SIGINT))).start()
    with pytest.raises(KeyboardInterrupt):
        meshwright.check({"layout": {"dp": 2}}, script=[tmp_path / "busy.py"])


def test_options_of_a_script_need_one():
    with pytest.raises(TypeError, match="need `script`"):
        meshwright.check(TWO_STAGES, steps=1)


def test_hang_refuses_a_folder_without_dumps(tmp_path):
    with pytest.raises(meshwright.PlanError, match=r"input\.dumps"):
        meshwright.hang(tmp_path)
