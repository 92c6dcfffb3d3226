"""`meshwright hang`, on dumps written as ProcessGroupNCCL records them, and on Gloo's own."""

import os
import pickle
import random
import subprocess
import sys
from collections import Counter

import pytest
from flight_recorder import GRID, STALLED, Dumps


@pytest.fixture
def dumps(meshwright):
    return Dumps(meshwright)


AHEAD = {
    0: "all_reduce tp,all_gather dp,all_reduce tp",
    2: "all_reduce tp|all_gather dp,all_reduce tp,all_gather dp",
    3: "all_reduce tp|all_gather dp,all_reduce tp,all_gather dp",
}


def test_nothing_pending_is_status_0(dumps, meshwright):
    dumps.write({})
    assert meshwright.json("hang", "dumps")["diagnostics"] == []
    assert "no op is pending" in meshwright("hang", "dumps").stdout


def test_stalled_rank_is_named_with_the_op_the_line_and_the_axis(dumps, meshwright, write_plan):
    dumps.write(STALLED)
    plan = write_plan(layout={"dp": 2, "tp": 2})
    [found] = dumps.errors(plan)
    assert (found["rule"], found["ranks"]) == ("schedule.absent", [3])
    assert "rank 2 waits in `all_reduce` #4 of tp (ranks 2, 3)" in found["message"]
    assert "Rank 3 last finished `all_gather` #3 of dp (ranks 1, 3)" in found["message"]
    assert {site["file"] for site in found["sites"]} == {"/job/train.py"}
    sites = {site["line"]: site["ranks"] for site in found["sites"]}
    assert sites == {dumps.lines["all_reduce tp"]: [2], dumps.lines["all_gather dp"]: [1]}
    waits = meshwright.json("hang", "dumps", plan, status=1)["waits"]
    assert sorted((wait["ranks"], wait["axis"], wait["awaited"]) for wait in waits) == [
        ([0], "dp", [2]),
        ([1], "dp", [3]),
        ([2], "tp", [3]),
    ]


def test_plan_of_another_size_is_refused(dumps, write_plan):
    dumps.write(STALLED)
    for size in (2, 8):
        [found] = dumps.errors(write_plan(layout={"dp": size}), status=2)
        assert f"the plan has {size}" in found["message"]


@pytest.mark.parametrize("buffer", [2000, 4, 3, 2, 1])
def test_hosts_that_ran_ahead_even_past_their_buffers(dumps, buffer):
    assert dumps.roots(AHEAD, buffer=buffer) == [("absent", [1])]


@pytest.mark.parametrize(
    ("ops", "lost", "blamed"),
    [
        (STALLED, [3], [3]),
        (STALLED, [0], [3]),
        ({0: "all_reduce world", 2: "all_reduce world"}, [1], [3]),
        # 1 is one gather behind 0, so it may be waiting for 3.
        ({0: "all_gather dp|all_reduce tp", 2: "all_gather dp|all_reduce tp"}, [1], [3]),
        ({0: "all_reduce tp", 2: "all_reduce tp"}, [1], [1, 3]),
    ],
)
def test_rank_with_no_dump_is_blamed_unless_it_may_be_a_victim(dumps, ops, lost, blamed):
    assert sorted(rank for _, ranks in dumps.roots(ops, lost=lost) for rank in ranks) == blamed


@pytest.mark.parametrize(
    "other", ["broadcast world", "all_reduce world size=4", "all_reduce world dtype=Int"]
)
@pytest.mark.parametrize("has_finished", [False, True])
def test_mismatch_blames_the_minority(dumps, other, has_finished):
    dumps.write(dict.fromkeys(range(4), "all_reduce world") | {2: other + "|" * has_finished})
    [found] = dumps.errors()
    assert (found["rule"], found["ranks"]) == ("schedule.mismatch", [2])
    sites = {site["line"]: site["ranks"] for site in found["sites"]}
    assert sites == {dumps.lines[other]: [2], dumps.lines["all_reduce world"]: [0, 1, 3]}


def test_mismatch_of_two_blames_both_and_no_victim(dumps):
    assert dumps.roots(STALLED | {3: "broadcast tp"}) == [("mismatch", [2, 3])]


def test_all_to_all_may_be_uneven_but_must_add_up(dumps):
    ops = {0: "all_to_all tp size=2 out=6", 1: "all_to_all tp size=6 out=2"}
    assert dumps.roots(ops) == [("unfinished", [0, 1])]
    assert dumps.roots(ops | {1: "all_to_all tp size=6 out=6"}) == [("mismatch", [0, 1])]


def test_cycle_between_groups_spares_those_that_wait_for_it(dumps):
    axes = GRID | {"ep": GRID["tp"]}
    ops = {0: "all_reduce tp,all_reduce ep", 1: "all_reduce ep,all_reduce tp"}
    ops |= dict.fromkeys([2, 3], "all_gather dp")
    assert dumps.roots(ops, axes=axes) == [("deadlock", [0, 1])]


def test_timing_tells_which_gpu_never_began(dumps):
    assert dumps.roots(STALLED | {3: "all_reduce tp"}) == [("unfinished", [2, 3])]
    timed = {2: "all_reduce tp state=started", 3: "all_reduce tp"}
    assert dumps.roots(STALLED | timed) == [("absent", [3])]
    assert dumps.roots({2: "send tp 3 state=started", 3: "recv tp 2"}) == [("absent", [3])]


def test_receive_that_was_posted_early_makes_no_cycle(dumps):
    ops = {0: "recv tp 1 state=scheduled,all_gather dp|all_gather dp", 1: "all_reduce tp"}
    assert dumps.roots(ops | {2: "all_gather dp|"}) == [("absent", [2])]


# The places in this group are not its ranks.
CHAIN = {
    "world": 6,
    "axes": {"pp": [[0, 2, 4], [1, 3, 5]]},
    "step": {
        rank: [f"recv pp {rank - 2}"] * (rank > 1) + [f"send pp {rank + 2}"] * (rank < 4)
        for rank in range(6)
    },
}


@pytest.mark.parametrize("buffer", [2000, 3])
def test_unbatched_sends_in_a_group_of_three(dumps, buffer):
    job = CHAIN | {"buffer": buffer}
    dumps.write({}, **job)
    assert dumps.errors(status=0) == []
    assert dumps.roots({3: "recv pp 1,send pp 5", 5: "recv pp 3"}, **job) == [("absent", [1])]
    crossed = {1: "send pp 3,recv pp 3", 3: "send pp 1,recv pp 1", 5: "recv pp 3"}
    assert dumps.roots(crossed, **job) == [("deadlock", [1, 3])]
    assert dumps.roots({1: "send pp 3", 3: "recv pp 1 size=2"}, **job) == [("mismatch", [1, 3])]


@pytest.mark.parametrize("buffer", [2000, 7, 5, 4])
def test_batches_have_the_state_of_their_last_entry(dumps, buffer):
    shift = {rank: f"send world {(rank + 1) % 4}+recv world {(rank - 1) % 4}" for rank in range(4)}
    job = {"step": {rank: [batch] for rank, batch in shift.items()}, "buffer": buffer}
    dumps.write({}, **job)
    assert dumps.errors(status=0) == []
    ops = {0: shift[0], 1: f"{shift[1]}|{shift[1]}", 2: shift[2]}
    assert dumps.roots(ops, **job) == [("absent", [3])]


def test_coalesced_collectives_are_one_op(dumps):
    both = "_broadcast_oop tp+_broadcast_oop tp size=2"
    dumps.write({}, step=[both])
    assert dumps.errors(status=0) == []
    assert dumps.roots({0: both}, step=[both]) == [("absent", [1])]


def test_dropped_send_is_refused(dumps):
    dumps.write({1: "send pp 3,send pp 3,send pp 3"}, **CHAIN, buffer=2)
    assert "ring buffer has dropped" in dumps.refusal()


@pytest.mark.parametrize("seed", range(20))
def test_any_stalled_rank_of_a_simulated_job_is_found(dumps, seed):
    """Ranks run one program as far as they can, and their hosts queue some more of it."""
    draw = random.Random(seed)
    axes = {
        "tp": [[rank, rank + 1] for rank in range(0, 12, 2)],
        "dp": [[rank, rank + 2] for rank in range(12) if rank % 4 < 2],
        "pp": [list(range(rank, 12, 4)) for rank in range(4)],
    }
    program = [draw.choice(list(axes)) for _ in range(12)] + list(axes) * 4
    stalled, stop, places = draw.randrange(12), draw.randrange(12), [0] * 12
    for at, axis in enumerate(program):
        for group in axes[axis]:
            if all(places[rank] == at and (rank, at) != (stalled, stop) for rank in group):
                for rank in group:
                    places[rank] += 1
    calls = [f"all_reduce {axis}" for axis in program]
    ops = {
        rank: ",".join(calls[:at])
        + "|"
        + ",".join(calls[at:][: draw.randint(1, 6) * (rank != stalled)])
        for rank, at in enumerate(places)
    }
    job = {"world": 12, "axes": axes, "step": [], "buffer": draw.choice([8, 2000])}
    assert dumps.roots(ops, **job) == [("absent", [stalled])]


def test_long_chain_of_waits(dumps):
    ops = {rank: f"recv world {rank + 1}" for rank in range(1023)}
    assert dumps.roots(ops, world=1024, axes={}, step=[]) == [("absent", [1023])]


@pytest.mark.parametrize(
    "name", ["{}", "job17{}", "fr.{}.pkl", "rank{}_try2.json", "n{0}_rank_{0}"]
)
def test_any_prefix_among_other_files(dumps, name):
    (dumps.folder / "stderr_0.log").write_text("the pg_config of rank 0")
    (dumps.folder / "optimizer_1.pkl").write_bytes(pickle.dumps(Counter()))
    (dumps.folder / "step_2").mkdir()
    assert dumps.roots(STALLED, name=name) == [("absent", [3])]


def test_two_runs_in_a_folder_are_told_apart_by_a_file(dumps, meshwright):
    dumps.write(STALLED)
    dumps.write({}, name="old_{}")
    assert "both of rank 0" in dumps.refusal()
    meshwright("hang", "dumps/old_1")
    meshwright("hang", "dumps/trace_1", status=1)


@pytest.mark.parametrize("name", ["trace_{}", "trace_{}.json"])
@pytest.mark.parametrize("kept", [0, 1, 30, 999, -1])
def test_dump_that_is_cut_short_counts_as_missing(dumps, meshwright, name, kept):
    dumps.write(STALLED, name=name)
    path = dumps.folder / name.format(3)
    path.write_bytes(path.read_bytes()[:kept])
    error, warning = meshwright.json("hang", "dumps", status=1)["diagnostics"]
    assert error["ranks"] == [3]
    assert "empty or cut short: rank 3" in warning["message"]


def test_folder_without_ops_is_no_pass(dumps, meshwright):
    assert meshwright.faults("hang", "nowhere", status=2) == [("input.file", None)]
    assert "holds no flight-recorder dump" in dumps.refusal()
    (dumps.folder / "0").write_text('{"version": "2.10", "pg_config": {}, "pg_status": {}}')
    assert "no dump holds an op" in dumps.refusal()


def edit(path, change, protocol=2):
    dump = pickle.loads(path.read_bytes())
    change(dump)
    path.write_bytes(pickle.dumps(dump, protocol))


@pytest.mark.parametrize(("protocol", "opcode"), [(2, "GLOBAL"), (5, "STACK_GLOBAL")])
def test_pickle_that_would_run_code_is_refused(dumps, tmp_path, protocol, opcode):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    dumps.write(STALLED)
    edit(dumps.folder / "trace_2", lambda dump: dump.update(extra=Call()), protocol)
    assert f"`trace_2`: the pickle has a {opcode} opcode" in dumps.refusal()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_shared_and_cyclic_values_are_not_expanded(dumps, protocol):
    doubled = [1.5, 2**70, -(2**40)]
    for _ in range(50):
        doubled = [doubled, doubled]
    dumps.write(STALLED)
    edit(dumps.folder / "trace_2", lambda dump: dump.update(a=doubled, b=dump), protocol)
    assert dumps.roots() == [("absent", [3])]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"input_sizes": [[1] * 9999] * 9999}, "input.limit"),
        ({"input_sizes": [[2**40, 2**40]]}, "`input_sizes` is out of range"),
        ({"collective_seq_id": None}, "`collective_seq_id` is missing"),
        ({"profiling_name": "nccl:send 0->9"}, "not among the listed members"),
        ({"profiling_name": "all_reduce"}, "no backend and op"),
        ({"profiling_name": "c10d:allreduce"}, "FlightRecorderHook"),
        ({"profiling_name": "nccl:send 0->1", "record_id": 0}, "omits finished ops"),
    ],
)
def test_unusable_entry_is_refused(dumps, change, said):
    dumps.write(STALLED)
    edit(dumps.folder / "trace_2", lambda dump: dump["entries"][3].update(change))
    assert said in dumps.refusal()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"\x80\x02" + b"(" * 65, "64 levels"),
        (b"[" * 65, "64 levels"),
        (b"\x80\x02Nr\xff\xff\xff\xff.", "memo index"),
        (b"\x80\x02]e.", "lacks its mark"),
        (b"{oops}", "JSON is damaged"),
    ],
)
def test_damaged_file_is_refused(dumps, data, said):
    dumps.write(STALLED)
    (dumps.folder / "trace_2").write_bytes(data)
    assert said in dumps.refusal()


def test_dump_under_another_ranks_name_is_refused(dumps):
    dumps.write(STALLED, lost=[3])
    (dumps.folder / "trace_0").rename(dumps.folder / "trace_3")
    assert "`trace_3` is no rank" in dumps.refusal()


GLOO_JOB = """\
import contextlib, datetime, os, pathlib
import torch, torch.distributed as dist
from torch._C import _distributed_c10d as c10d

def dump(folder):
    pathlib.Path(folder).mkdir(exist_ok=True)
    pathlib.Path(folder, f"rank_{rank}").write_bytes(c10d._dump_fr_trace())
    pathlib.Path(f"{folder}_json").mkdir(exist_ok=True)
    pathlib.Path(f"{folder}_json", f"rank_{rank}.json").write_bytes(c10d._dump_fr_trace_json())

def meet(name):
    store.set(f"{name}{rank}", "")
    store.wait([f"{name}{each}" for each in range(4)])

rank = next((rank for rank in (1, 2, 3) if os.fork() == 0), 0)
store = dist.FileStore("store", 4)
dist.init_process_group("gloo", store=store, rank=rank, world_size=4)
tp = [dist.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // 2]
dp = [dist.new_group(ranks) for ranks in ([0, 2], [1, 3])][rank % 2]
x = torch.ones(4)
if rank < 2:
    (dist.send if rank == 0 else dist.recv)(x, 1 - rank)
for group in (None, tp, dp):
    dist.all_reduce(x, group=group)
while b'"retired":false' in c10d._dump_fr_trace_json():
    os.sched_yield()
dump("sound")
dist.set_timeout(datetime.timedelta(seconds=2), tp if rank == 2 else dp)
if rank != 3:
    work = dist.all_reduce(x, group=tp if rank == 2 else dp, async_op=True)
dump("hung")
meet("dumped")
if rank != 3:
    with contextlib.suppress(RuntimeError):
        work.wait()
dump("timed_out")
meet("ended")
for _ in range(3 * (rank == 0)):
    os.wait()
os._exit(0)
"""


def test_real_dumps_of_gloo(meshwright, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "job.py").write_text(GLOO_JOB)
    variables = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "TORCH_FR_BUFFER_SIZE": "100"}
    subprocess.run([sys.executable, "job.py"], cwd=tmp_path, env=variables, check=True, timeout=300)
    line = 1 + next(at for at, text in enumerate(GLOO_JOB.splitlines()) if "async_op" in text)
    assert meshwright.faults("hang", "sound", status=0) == [("input.gloo_dumps", None)]
    edit(tmp_path / "sound/rank_1", lambda dump: dump["entries"][-1].update(retired=False))
    assert meshwright.faults("hang", "sound", status=0) == [("input.gloo_dumps", None)]
    for folder in ("hung", "timed_out", "hung_json", "timed_out_json"):
        error, warning = meshwright.json("hang", folder, status=1)["diagnostics"]
        assert (error["rule"], error["ranks"]) == ("schedule.absent", [3])
        assert warning["rule"] == "input.gloo_dumps"
        sites = [{"file": str(tmp_path / "job.py"), "line": line, "ranks": [1, 2]}]
        assert error["sites"] == ([] if "json" in folder else sites)
    (tmp_path / "hung/rank_3").unlink()
    error = meshwright.json("hang", "hung", status=2)["diagnostics"][0]
    assert "do not list that group's members" in error["message"]
