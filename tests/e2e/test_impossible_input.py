"""Measurements that cannot be, or that are of other hardware."""

import json
from pathlib import Path

import pytest

SAVED = Path(__file__).parent / "saved"
JOB = {"model": "llama3-8b", "workload": {"seq_len": 4096, "global_batch": 64}}
LAYOUT = {"dp": 8, "zero": 1}


def saved_run(**changes):
    run = {"format": "meshwright-run", "version": 1, "twin": False, "device": "cuda"}
    run |= {"device_name": "NVIDIA H100 80GB HBM3", "step_time_s": 4.0, "memory_bytes": None}
    return json.dumps(run | {"layout": LAYOUT, "plan": json.dumps(JOB)} | changes)


@pytest.fixture
def plan(write_plan):
    def plan(measured=None, runtime=None, **cluster):
        cluster = {"gpu": "h100"} | cluster
        return write_plan(**JOB, cluster=cluster, layout=LAYOUT, measured=measured, runtime=runtime)

    return plan


@pytest.mark.parametrize("command", ["explain", "plan", "ranks"])
@pytest.mark.parametrize(
    ("damage", "line"),
    [
        (lambda text: text.replace("4.0", "NaN"), 7),
        (lambda text: text.replace("4.0,", "4.0"), 8),
        (lambda text: text.replace('"zero": 1', '"zero": 1,'), 12),
        (lambda text: text[: text.index("4.0")], 7),
        (lambda text: text.replace("4.0", "4e999"), None),
    ],
)
def test_a_damaged_saved_run_is_refused_for_its_damage(meshwright, tmp_path, command, damage, line):
    (tmp_path / "run.json").write_text(damage(json.dumps(json.loads(saved_run()), indent=2)))
    assert meshwright.faults(command, "run.json", status=2) == [("input.syntax", line)]


def test_the_reports_of_several_files_are_not_called_damaged(meshwright, plan, tmp_path):
    report = meshwright("check", plan(), "--numeric", "off", "--format", "json").stdout
    (tmp_path / "two.json").write_text(2 * report)
    assert "goes on after its first report" in meshwright("ranks", "two.json", status=2).stderr


def test_broken_json_of_many_objects_is_refused_in_time(meshwright, tmp_path):
    (tmp_path / "big.json").write_text("[" + "{}," * 340_000)
    assert "error[input." in meshwright("ranks", "big.json", status=2).stderr


def test_a_plan_in_braces_is_yaml_and_need_not_be_json(meshwright, tmp_path):
    (tmp_path / "plan.json").write_text('{"layout": {"dp": 2,},}')
    assert meshwright.json("ranks", "plan.json")["world_size"] == 2


@pytest.mark.parametrize("command", ["explain", "plan", "check", "run"])
def test_a_step_faster_than_the_peak_is_refused_by_every_command(meshwright, plan, command):
    assert meshwright.faults(command, plan([{"step_time": "1s"}]), status=2) == [
        ("input.measured", 5)
    ]


def test_the_limit_is_the_peak_of_the_type_that_multiplies(meshwright, plan):
    usual = meshwright.json("explain", plan())
    at_peak = usual["step_time_s"] * usual["mfu"]
    meshwright("explain", plan([{"step_time": f"{1.01 * at_peak}s"}]))
    too_fast = [{"step_time": f"{0.99 * at_peak}s"}]
    assert "101% of the peak" in meshwright("explain", plan(too_fast), status=2).stderr
    meshwright("explain", plan(too_fast, {"matmul_dtype": "fp8"}))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"memory": "14GiB"}, "less than a rank's weights"),
        ({"memory": "15GiB"}, None),
        ({"memory": "1.8GiB", "layout": {"dp": 8, "zero": 3}}, "less than a rank's weights"),
        ({"memory": "1.9GiB", "layout": {"dp": 8, "zero": 3}}, None),
        ({"memory": "2GiB", "layout": {"offload": "layerwise"}}, None),
        ({"memory": "90GiB"}, "more than the 79.6 GiB"),
        (saved_run(), None),
        (saved_run(step_time_s=0.1), "of the peak"),
        (saved_run(memory_bytes=2**30), "less than a rank's weights"),
        (saved_run(device_name="NVIDIA A100-SXM4-80GB"), "it ran on `NVIDIA A100"),
    ],
)
def test_a_run_that_cannot_be_is_refused(meshwright, plan, tmp_path, entry, cause):
    if isinstance(entry, str):
        (tmp_path / "run.json").write_text(entry)
        entry = "run.json"
    done = meshwright("explain", plan([entry]), status=2 if cause else 0)
    assert cause in done.stderr if cause else not done.stderr


@pytest.mark.parametrize(
    ("device", "own", "others"),
    [
        ("NVIDIA H100 80GB HBM3", "h100", ["h100-pcie", "h200", "cpu"]),
        ("NVIDIA H100 PCIe", "h100-pcie", ["h100"]),
        ("NVIDIA H100 NVL", {"from": "h100", "memory": "94GiB"}, ["a100-pcie"]),
        ("NVIDIA A100-SXM4-40GB", "a100-40gb", ["a100-80gb", "a100-pcie"]),
        ("NVIDIA A100 80GB PCIe", "a100-pcie", ["a100-80gb"]),
        ("NVIDIA L4", "l4", ["l40s"]),
        ("NVIDIA L40S", "l40s", ["l4"]),
        ("NVIDIA GB200", "gb200", ["b200"]),
        ("NVIDIA GeForce RTX 4090", "rtx4090", ["l40s"]),
        ("AMD Instinct MI300X", "mi300x", ["h100"]),
        ("NVIDIA H20", "h20", ["h200"]),
        ("NVIDIA B300 SXM6 AC", "b300", ["gb300", "b200"]),
        ("NVIDIA RTX A6000", "a6000", ["rtx-pro-6000"]),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "rtx-pro-6000", ["a6000", "rtx5090"]),
        ("NVIDIA GeForce RTX 5090", "rtx5090", ["rtx4090"]),
        ("NVIDIA A800-SXM4-80GB", "a800", ["a100-80gb"]),
        ("NVIDIA H800", {"from": "h100", "name": "h800"}, ["h100", "cpu"]),
        ("cpu", "cpu", ["h100", {"from": "h100", "name": "our-h100"}]),
    ],
)
def test_a_profile_opens_only_with_its_own_device(meshwright, plan, tmp_path, device, own, others):
    profile = json.loads((SAVED / "profile-v1.json").read_text()) | {"device": device}
    (tmp_path / "profile.json").write_text(json.dumps(profile))
    meshwright("explain", plan(gpu=own, profile="profile.json"))
    for gpu in others:
        path = plan(gpu=gpu, profile="profile.json")
        assert meshwright.faults("explain", path, status=2) == [("input.profile", 3)]


def test_a_log_of_ranks_that_ran_alone_is_refused(meshwright, plan, tmp_path):
    def explain(bus_rate, status):
        rows = [
            "8 2 float sum -1 20.0 0.00 0.00 0",
            f"1000000 250000 float sum -1 10.0 100.00 {bus_rate} 0",
        ]
        (tmp_path / "nccl.log").write_text("\n".join(rows))
        path = plan(profile={"file": "nccl.log", "op": "all_reduce"})
        return meshwright("explain", path, status=status).stderr

    explain("175.00", 0)
    assert "line 2: its bus bandwidth is 0" in explain("0.00", 2)
