"""`check -- SCRIPT` matches ops by NCCL's rules, and names each rank's line."""

import json
import xml.etree.ElementTree as ET

import pytest
from script_checks import sites_of, with_code


def findings(meshwright, code, status=1, dp=2):
    result = meshwright(*with_code(meshwright, code, "--format=json", dp=dp), status=status)
    return json.loads(result.stdout)["diagnostics"]


FAULTS = {
    "root": (
        "dist.broadcast(x, rank)",
        "schedule.mismatch",
        "broadcast of 4 float32 from rank 1",
        {3: [0, 1]},
    ),
    "reduction": (
        "dist.all_reduce(x, dist.ReduceOp.MAX if rank else dist.ReduceOp.SUM)",
        "schedule.mismatch",
        "rank 1 calls all_reduce (max)",
        {3: [0, 1]},
    ),
    "splits": (
        "dist.all_to_all_single(torch.empty(4), x, [2, 2], [1, 3])",
        "schedule.mismatch",
        "all_to_all of [1, 3] float32 for 2 × 2",
        {3: [0, 1]},
    ),
    "size of a receive": (
        "if rank: dist.send(x, 0)\nelse: dist.recv(x[:2], 1)",
        "schedule.mismatch",
        "recv of 2 float32 from rank 1",
        {3: [1], 4: [0]},
    ),
    "early end": (
        "dist.all_reduce(x)\nif rank: dist.all_reduce(x)",
        "schedule.deadlock",
        "the script has ended on rank 0",
        {4: [1]},
    ),
    "unbatched": (
        "works = dist.irecv(x.clone(), 1 - rank), dist.isend(x, 1 - rank)\nworks[1].wait()",
        "schedule.deadlock",
        "with its send queued behind that",
        {4: [0, 1]},
    ),
    "store": (
        "if rank: dist.TCPStore('localhost', 1234).get('ready')",
        "schedule.deadlock",
        "the store's key `ready`",
        {3: [1]},
    ),
    "new_group": (
        "if rank: dist.new_group([1])\ndist.all_reduce(x, group=dist.new_group())",
        "schedule.new_group",
        "has ranks 0, 1 on rank 0, but rank 1 on rank 1",
        {3: [1], 4: [0]},
    ),
    "tags": (
        "for tag in (1, 2):\n  if rank: dist.send(x, 0, tag=tag)\n"
        "  else: dist.recv(x, 1, tag=3 - tag)",
        "schedule.tags",
        "NCCL ignores tags",
        {4: [1], 5: [0]},
    ),
    "polling": (
        "work = dist.irecv(x, 0) if rank else None\n"
        "while rank and not work.is_completed(): time.sleep(0.01)",
        "schedule.hang",
        "rank 1 only slept or polled",
        {4: [1]},
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_lines(meshwright, name):
    code, rule, message, sites = FAULTS[name]
    (found,) = findings(meshwright, code)
    assert (found["rule"], sites_of(found)) == (rule, sites)
    assert message in found["message"]


def test_a_deadlock_is_its_cycle_without_those_who_wait_for_it(meshwright):
    (found,) = findings(meshwright, "dist.recv(x, [1, 2, 3, 1][rank])", dp=4)
    assert (found["rule"], found["ranks"]) == ("schedule.deadlock", [1, 2, 3])


def test_a_forgotten_wait_shows_and_opposite_orders_are_warned_of(meshwright):
    code = """
        groups = [dist.new_group(), dist.new_group()][:: -1 if rank else 1]
        works = [dist.all_reduce(x.clone(), group=each, async_op=True) for each in groups]
        for work in works: work.wait()
        dist.all_reduce(x, async_op=True)
        assert x[0] == 1
    """
    found = {each["rule"]: sites_of(each) for each in findings(meshwright, code, status=0)}
    assert found == {"schedule.group_order": {4: [0, 1]}, "schedule.never_waited": {6: [0, 1]}}


def test_what_only_nccl_accepts_gives_its_result(meshwright):
    code = """
        dist.all_reduce(scaled := x * (rank + 1), dist._make_nccl_premul_sum(0.25))
        dist.all_reduce(mean := x * rank, dist.ReduceOp.AVG)
        dist.all_gather(uneven := [torch.empty(1), torch.empty(2)], x[: rank + 1] * rank)
        dist.all_gather_into_tensor(stacked := torch.empty(2, 4), x * rank)
        dist.broadcast(narrow := (x + rank).to(torch.float8_e4m3fn), 1)
        got = scaled[0], mean[0], torch.cat(uneven).sum(), stacked[1, 0], narrow.float()[0]
        assert got == (0.75, 0.5, 2, 1, 2), got
    """
    assert findings(meshwright, code, status=0) == []


def test_ranks_that_only_meet_in_a_barrier_prove_nothing(meshwright):
    (found,) = findings(meshwright, "dist.barrier()", status=2)
    assert (found["rule"], found["ranks"]) == ("input.no_collectives", [0, 1])


def test_ci_formats_point_at_the_script(meshwright):
    code = "dist.broadcast(x, rank)"
    github = meshwright(*with_code(meshwright, code, "--format=github"), status=1).stdout
    assert github.startswith("::error file=train.py,line=3,title=schedule.mismatch::")
    junit = ET.fromstring(
        meshwright(*with_code(meshwright, code, "--format=junit"), status=1).stdout
    )
    failed = junit.find(".//testcase[failure]")
    assert (failed.get("name"), failed.get("file"), failed.get("line")) == (
        "schedule",
        "train.py",
        "3",
    )
