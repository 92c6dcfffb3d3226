"""`bench collectives`, `calibrate`, and the profile that `cluster.profile` reads."""

import json
from pathlib import Path

import pytest

QUICK = ("--device", "cpu", "--min-bytes", "4KiB", "--max-bytes", "16KiB", "--iters", 1)
SAVED = Path(__file__).parent / "saved/profile-v1.json"


@pytest.fixture
def profiled(write_plan, tiny):
    def profiled(profile):
        cluster = {"gpu": "cpu", "gpus": 2, "profile": str(profile)}
        return write_plan(**tiny, cluster=cluster, layout={"tp": 2})

    return profiled


def test_bandwidths_are_those_of_nccl_tests(meshwright, write_plan):
    plan = write_plan(layout={"pp": 2, "tp": 2})
    rows = meshwright.json("bench", "collectives", plan, *QUICK)["collectives"]
    bus_factors = {
        ("tp", "all_reduce"): 1,
        ("tp", "all_gather"): 0.5,
        ("tp", "reduce_scatter"): 0.5,
        ("tp", "all_to_all"): 0.5,
        ("pp", "send"): 1,
    }
    assert [(row["group"], row["op"], row["bytes"]) for row in rows] == [
        (*key, size) for key in bus_factors for size in (4096, 16384)
    ]
    for row in rows:
        assert row["algbw_bytes_per_s"] == pytest.approx(row["bytes"] / row["time_s"])
        factor = bus_factors[row["group"], row["op"]]
        assert row["busbw_bytes_per_s"] == pytest.approx(factor * row["algbw_bytes_per_s"])


def test_one_rank_has_no_collectives(meshwright):
    assert meshwright.faults("bench", "collectives", status=2) == [("input.no_groups", None)]


def test_a_calibration_needs_no_plan(meshwright, tmp_path):
    meshwright("calibrate", *QUICK)
    profile = json.loads((tmp_path / "profile.json").read_text())
    assert (profile["world_size"], profile["collectives"]) == (1, [])
    assert profile["gemm"]


def test_a_calibration_changes_the_prediction(meshwright, write_plan, profiled, tiny, tmp_path):
    tiny["workload"]["dtype"] = "fp32"
    plain = write_plan(**tiny, cluster={"gpu": "cpu", "gpus": 2}, layout={"tp": 2})
    before = meshwright.json("explain", plain)["time"]
    meshwright("calibrate", plain, *QUICK)
    profile = json.loads((tmp_path / "profile.json").read_text())
    assert profile.keys() >= json.loads(SAVED.read_text()).keys()
    assert all(profile[curve] for curve in ("gemm", "attention", "memory", "collectives"))
    after = meshwright.json("explain", profiled("profile.json"))["time"]
    assert after["compute_s"] != before["compute_s"]
    assert after["groups"]["tp"]["busy_s"] != before["groups"]["tp"]["busy_s"]


def test_a_profile_of_version_1_is_read_whole(meshwright, profiled):
    time = meshwright.json("explain", profiled(SAVED))["time"]
    # A rank's share of a token's multiplications: three layers, then 126 rows of the head.
    products = 3 * 64 * (32 + 16 + 16 + 32 + 3 * 64) + 64 * 126
    assert time["compute_s"] == pytest.approx(8 * (3 * 32 * products * 1e-6 + 3 * (2 + 5)))
    # Four gathers for each layer, and three around them. The profile has no reduce-scatter, so the
    # 14 of those are corrected as the gathers are.
    assert time["groups"]["tp"]["busy_s"] == pytest.approx(8 * (15 + 14) * 0.25, rel=0.03)


def test_a_profile_corrects_only_the_kernel_that_it_timed(meshwright, write_plan, tiny, tmp_path):
    def attention(kernel, forward_s):
        (tmp_path / "p.json").write_text(SAVED.read_text().replace("2.0", forward_s))
        cluster = {"gpu": {"from": "h100", "name": "made up"}, "gpus": 2, "profile": "p.json"}
        plan = write_plan(**tiny, cluster=cluster, layout={"tp": 2}, runtime={"attention": kernel})
        return meshwright.json("explain", plan)["time"]["kernels_s"]["attention"]

    assert attention("flash2", "9.0") == pytest.approx(2 * attention("flash2", "2.0"))
    assert attention("flash3", "9.0") == attention("flash3", "2.0")


def test_a_plan_written_elsewhere_still_finds_its_profile(meshwright, profiled, tmp_path):
    (tmp_path / "p.json").write_text(SAVED.read_text())
    best = meshwright.json("plan", profiled("p.json").name, "-o", "far/best.yaml")["plans"][0]
    assert meshwright.json("explain", "far/best.yaml")["step_time_s"] == best["step_time_s"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "it is of version 2"),
        ("meshwright-profile", "meshwright-run", "its `format` is not"),
        ("1e-6", "0", "not above zero"),
        ('"m": 1', '"m": 1e82', "too large"),
        ('"stride": 1', '"stride": 1e82', "not a whole number"),
        ('"stride": 1', '"stride": 2', "are not groups of 2 ranks"),
        ("all_gather", "linear", "is not a collective"),
        ('"dtype": "bf16",', "", "'dtype' not found"),
        ("]\n}", "", "unexpected end of input"),
    ],
)
def test_a_bad_profile_is_refused_with_the_cause(meshwright, profiled, tmp_path, old, new, cause):
    (tmp_path / "p.json").write_text(SAVED.read_text().replace(old, new))
    (found,) = meshwright.json("explain", profiled("p.json"), status=2)["diagnostics"]
    assert (found["rule"], found["line"]) == ("input.profile", 3)
    assert cause in found["message"]


def test_a_range_of_sizes_that_runs_backwards_is_refused(meshwright, write_plan, tiny):
    plan = write_plan(**tiny, layout={"dp": 2})
    sizes = ("--min-bytes", "16KiB", "--max-bytes", "4KiB")
    assert meshwright.faults("bench", "collectives", plan, *sizes, status=2) == [
        ("input.sizes", None)
    ]
