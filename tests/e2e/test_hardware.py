"""The user's own hardware: `cluster.topology`, nccl-tests logs and `measured`."""

import json
from pathlib import Path

import pytest

SAVED = Path(__file__).parent / "saved"
LOG = (SAVED / "all-reduce.log").read_text()
JOB = {"model": "llama3-8b", "workload": {"seq_len": 1024, "global_batch": 16}}


def matrix(cell, gpus=4):
    """The output of `nvidia-smi topo -m`, with `cell(i, j)` between two GPUs."""
    names = [f"GPU{i}" for i in range(gpus)]
    rows = [
        [name, *(" X " if i == j else cell(i, j) for j in range(gpus)), "SYS", "0-31", "0"]
        for i, name in enumerate(names)
    ]
    lines = [["", *names, "NIC0", "CPU Affinity", "NUMA Affinity"], *rows]
    return "".join("\t".join(line) + "\n" for line in lines) + "\nLegend:\n\n  X    = Self\n"


SWITCHED = matrix(lambda i, j: "NV12")
PAIRS = matrix(lambda i, j: "NV4" if i // 2 == j // 2 else "SYS")


@pytest.fixture
def explain(meshwright, write_plan, tmp_path):
    """Explains the job on A100s, with `text` in the file `saved.txt`."""

    def explain(text="", layout=None, status=0, **cluster):
        (tmp_path / "saved.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        cluster = {"gpu": "a100-80gb"} | cluster
        plan = write_plan(**JOB, cluster=cluster, layout=layout or {"tp": 4})
        return meshwright.json("explain", plan, status=status)

    return explain


def busy(report, group="tp"):
    return report["time"]["groups"][group]["busy_s"]


def test_a_topology_sets_the_links_and_the_size_of_a_node(explain):
    def tp(text):
        return busy(explain(text, topology="saved.txt"))

    assert tp(SWITCHED) == busy(explain(gpus=4))
    assert tp(matrix(lambda i, j: "NV4")) == tp(SWITCHED)
    assert tp(SWITCHED) < tp(matrix(lambda i, j: "NV8")) < tp(matrix(lambda i, j: "PIX"))
    assert tp(matrix(lambda i, j: "PIX")) < tp(PAIRS)


def test_bridged_pairs_need_not_be_neighbours(explain):
    crossed = matrix(lambda i, j: "NV4" if i % 2 == j % 2 else "NODE")
    for order, link in ((["dp", "tp"], "PCIe"), (["tp", "dp"], "NVLink")):
        report = explain(crossed, {"dp": 2, "tp": 2, "order": order}, topology="saved.txt")
        assert report["time"]["groups"]["tp"]["link"] == link


AS_SAVED = {
    "with spaces": lambda text: text.expandtabs(7),
    "in colour": lambda text: "\x1b[4m" + text.replace("\n", "\x1b[0m\n"),
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "by srun": lambda text: "".join(f" 0: {line}\n" for line in text.splitlines()),
    "by mpirun": lambda text: "".join(f"[1,0]<stdout>:{line}\n" for line in text.splitlines()),
    "amid other output": lambda text: f"$ run it\nhost:1:1 [0] NCCL INFO 8 16 rings\n{text}done",
    "twice": lambda text: text + text,
}


@pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)
def test_files_are_read_however_they_were_saved(explain, saved):
    assert explain(saved(PAIRS), topology="saved.txt") == explain(PAIRS, topology="saved.txt")
    logged = {"gpus": 4, "profile": "saved.txt"}
    assert explain(saved(LOG), **logged) == explain(LOG, **logged)


@pytest.mark.parametrize(
    ("text", "cluster", "cause"),
    [
        ("nvidia-smi: command not found", {}, "it has no row such as"),
        (PAIRS[: PAIRS.index("\nGPU3")], {}, "line 4: the rows end after 3 of 4 GPUs"),
        (PAIRS.replace("NV4\tSYS", "NV4\tOK", 1), {}, "line 2: `OK` is not a kind of connection"),
        (PAIRS.replace("NV4", "NV2", 1), {}, "line 3: GPU1 to GPU0 contradicts"),
        (PAIRS, {"gpus_per_node": 8}, "the topology has 4 GPUs, but a node has 8"),
        (PAIRS, {"nvlink_domain": 4}, "in the topology it is 2"),
    ],
)
def test_a_bad_topology_is_refused_with_the_cause(explain, text, cluster, cause):
    (found,) = explain(text, status=2, topology="saved.txt", **cluster)["diagnostics"]
    assert found["line"] == 3
    assert cause in found["message"]


def without(text, word):
    return "".join(line for line in text.splitlines(True) if word not in line)


VERSIONS = {
    "unnamed": without(LOG, "Collective test"),
    "before groups and roots": LOG.replace("Group  0 ", "").replace("      -1", ""),
    "tagged inside a row": LOG.replace("-1 ", "-1[1,0]<stdout>: "),
    "with a broadcast": LOG.replace("all_reduce", "broadcast").replace("sum", "none") + LOG,
    "in milliseconds": LOG[: LOG.index("#       size")]
    + "#  bytes  N  type  op  time  algbw  busbw  res\n"
    + "1048576 262144 float sum 1.000 1.05 1.57 0e+00\n"
    + "8388608 2097152 float sum 2.000 4.19 6.29 0e+00\n"
    + "1073741824 268435456 float sum 100.000 10.74 16.11 0e+00\n",
}


@pytest.mark.parametrize("text", VERSIONS.values(), ids=VERSIONS)
def test_a_log_of_any_version_gives_its_times(explain, text):
    profile = {"file": "saved.txt", "op": "all_reduce"}
    report = explain(text, {"tp": 4, "tp_sequence_parallel": False}, gpus=4, profile=profile)
    # Four all-reduces of 8 MiB in each layer and two around them, for each of 16 samples.
    assert busy(report) == pytest.approx(16 * (4 * 32 + 2) * 2e-3, rel=0.01)


def test_a_log_corrects_only_its_own_kind_of_link(explain):
    layout = {"dp": 2, "tp": 4}
    cluster = {"nodes": 2, "gpus_per_node": 4}
    plain, logged = (
        explain(LOG, layout, **cluster),
        explain(LOG, layout, profile=["saved.txt"], **cluster),
    )
    assert busy(logged) > 10 * busy(plain)
    assert busy(logged, "dp_sp") == busy(plain, "dp_sp")
    kernels = [each["time"]["compute_s"] - each["time"]["launching_s"] for each in (plain, logged)]
    assert kernels[0] == pytest.approx(kernels[1])


@pytest.mark.parametrize("row", ["1073741824 268435456 float sum 8.0", "1024 256 float sum 0.015"])
def test_a_log_of_other_sizes_carries_only_its_error_over(explain, row):
    head = LOG[: LOG.index("#       size")] + "#  bytes  N  type  op  time  algbw  busbw  res\n"
    size, *_, milliseconds = row.split()
    rate = int(size) / float(milliseconds) / 1e6
    text = f"{head}{row} {rate:.2f} {1.5 * rate:.2f} 0e+00\n"
    logged = explain(text, gpus=4, profile={"file": "saved.txt", "op": "all_reduce"})
    assert busy(logged) == pytest.approx(busy(explain(gpus=4)), rel=0.5)


def test_a_log_without_devices_is_taken_to_be_of_the_whole_cluster(explain):
    report = explain(without(LOG, "Rank"), gpus=4, profile="saved.txt")
    assert busy(report) == busy(explain(LOG, gpus=4, profile="saved.txt"))
    assert [found["severity"] for found in report["diagnostics"]] == ["warning"]


@pytest.mark.parametrize(
    ("text", "op", "cause"),
    [
        (without(LOG, "float"), None, "it has no row of sizes"),
        (VERSIONS["unnamed"], None, "line 12: this table does not name its collective"),
        (VERSIONS["unnamed"], "all_gather", "is not that of all_gather on 4 ranks"),
        (LOG, "alltoall", "it is of `all_reduce_perf`, not of all_to_all"),
        (LOG, "gossip", "`gossip` is not a collective"),
        (without(LOG, "Rank  1"), None, "the list of devices above this table is incomplete"),
    ],
)
def test_a_bad_log_is_refused_with_the_cause(explain, text, op, cause):
    report = explain(text, status=2, gpus=4, profile={"file": "saved.txt", "op": op})
    (found,) = report["diagnostics"]
    assert found["line"] == 3
    assert cause in found["message"]


@pytest.fixture
def corrected(meshwright, write_plan):
    def corrected(layout, measured=None, status=0):
        plan = write_plan(**JOB, cluster={"gpu": "h100"}, layout=layout, measured=measured)
        return meshwright.json("explain", plan, status=status)

    return corrected


def test_measured_runs_correct_themselves_exactly_and_their_neighbours_most(corrected):
    def factor(layout, key="step_time_s"):
        return corrected(layout, runs)[key] / corrected(layout)[key]

    wide, deep = {"tp": 8}, {"pp": 8}
    runs = [
        {"layout": wide, "step_time": f"{2 * corrected(wide)['step_time_s']}s", "memory": "30GiB"},
        {"layout": deep, "step_time": f"{corrected(deep)['step_time_s']}s"},
    ]
    assert (factor(wide), factor(deep)) == (pytest.approx(2), pytest.approx(1))
    assert 2 > factor({"pp": 2, "tp": 4}) > 1.8
    assert 1 < factor({"pp": 4, "tp": 2}) < 1.1
    assert corrected(wide, runs)["memory_bytes"] == pytest.approx(30 * 2**30)


def test_a_run_on_fewer_gpus_corrects_the_whole_cluster(corrected):
    runs = [{"layout": {"tp": 4}, "step_time": "100s"}]
    assert 45 < corrected({"dp": 2, "tp": 4}, runs)["step_time_s"] < 60


def saved_run(**changes):
    run = {"format": "meshwright-run", "version": 1, "twin": False, "device": "cuda"}
    run |= {"device_name": "H100", "step_time_s": 3.0, "memory_bytes": None}
    return json.dumps(run | {"layout": {"tp": 8}, "plan": json.dumps(JOB)} | changes)


def test_a_saved_run_is_a_measured_one(corrected, tmp_path):
    (tmp_path / "run.json").write_text(saved_run())
    assert corrected({"tp": 8}, ["run.json"])["step_time_s"] == pytest.approx(3)


@pytest.mark.parametrize(
    ("steps", "factor"),
    [([3, 3, 3, 3, 3], 1.02), ([9, 3, 3, 3, 3], 1.02), ([2, 2.4, 3, 3.3, 9], 1.5)],
)
def test_the_range_holds_four_measured_steps_in_five(corrected, tmp_path, steps, factor):
    (tmp_path / "run.json").write_text(saved_run(step_times_s=steps))
    assert corrected({"tp": 8}, ["run.json"])["time_range_s"] == pytest.approx(
        [3 / factor, 3 * factor]
    )


def test_of_two_runs_of_a_layout_the_less_steady_sets_the_range(corrected, tmp_path):
    (tmp_path / "steady.json").write_text(saved_run(step_times_s=[3] * 5))
    (tmp_path / "varied.json").write_text(saved_run(step_times_s=[2, 2.4, 3, 3.3, 9]))
    for runs in (["steady.json", "varied.json"], ["varied.json", "steady.json"]):
        assert corrected({"tp": 8}, runs)["time_range_s"] == pytest.approx([2, 4.5])


def test_a_saved_run_without_a_time_corrects_only_the_memory(corrected, tmp_path):
    (tmp_path / "run.json").write_text(saved_run(step_time_s=0, memory_bytes=70 * 2**30))
    before, after = corrected({"tp": 8}, []), corrected({"tp": 8}, ["run.json"])
    assert after["step_time_s"] == pytest.approx(before["step_time_s"])
    assert after["memory_bytes"] > before["memory_bytes"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"layout": {"tp": 8}}, "neither `step_time` nor `memory`"),
        ({"layout": {"tp": 3}, "step_time": "1s"}, "this run cannot be costed"),
        ({"layout": {"tq": 8}, "step_time": "1s"}, "tq"),
        (saved_run(twin=True), "small twin"),
        (saved_run(device="cpu"), "it ran on"),
        (saved_run(step_time_s=None), "no step of it finished"),
        (saved_run(step_time_s=0), "no step of it finished"),
        (saved_run(plan=json.dumps(JOB | {"model": "llama3-70b"})), "another model"),
        (saved_run()[:40], "cannot be read"),
    ],
)
def test_a_bad_measured_run_is_refused_with_the_cause(corrected, tmp_path, entry, cause):
    if isinstance(entry, str):
        (tmp_path / "run.json").write_text(entry)
        entry = "run.json"
    (found,) = corrected({"tp": 8}, [entry], status=2)["diagnostics"]
    assert found["line"] == 5
    assert cause in found["message"]


def test_a_plan_written_elsewhere_still_finds_its_files(meshwright, write_plan, tmp_path):
    for name, text in {"topo.txt": SWITCHED, "nccl.log": LOG, "run.json": saved_run()}.items():
        (tmp_path / name).write_text(text)
    cluster = {"gpu": "h100", "nodes": 2, "topology": "topo.txt"}
    cluster["profile"] = [{"file": "nccl.log", "op": "all_reduce"}, "nccl.log"]
    plan = write_plan(**JOB, cluster=cluster, layout={"pp": 2, "tp": 4}, measured=["run.json"])
    best = meshwright.json("plan", plan.name, "-o", "far/best.yaml")["plans"][0]
    assert meshwright.json("explain", "far/best.yaml")["step_time_s"] == best["step_time_s"]
