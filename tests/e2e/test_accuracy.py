"""Predictions against the published runs and kernels in tests/accuracy."""

from statistics import mean, median

import pytest
import yaml
from constants import CONFIGS, CONSTANTS, shipped
from published import explain, read_runs, tolerance_of
from ranges import KEYS
from timings import predict, read_timings


def median_error(meshwright, runs, unit="_s"):
    pairs = zip(runs, explain(meshwright.program, runs), strict=True)
    return 100 * median(abs(run.ratio(report, unit) - 1) for run, report in pairs)


@pytest.mark.parametrize("source", sorted({run.source for run in read_runs()}))
def test_times_of_a_source(meshwright, source):
    runs = [run for run in read_runs() if run.source == source]
    assert median_error(meshwright, runs) <= 100 * tolerance_of(source)


@pytest.mark.parametrize(("kind", "limit"), [("train", 8), ("denoise", 10), ("generate", 12)])
def test_times_of_a_kind_of_job(meshwright, kind, limit):
    assert median_error(meshwright, [run for run in read_runs() if run.kind == kind]) <= limit


def test_ranges_hold_most_runs_and_are_of_use(meshwright):
    runs = read_runs()
    held, widths = [], []
    for run, report in zip(runs, explain(meshwright.program, runs), strict=True):
        low, high = (end / report["step_time_s"] for end in report["time_range_s"])
        held.append(low <= 1 / run.ratio(report) <= high)
        widths.append(high - low)
    assert mean(held) >= 0.8
    assert median(widths) <= 0.5


def test_memory(meshwright):
    runs = read_runs("_bytes")
    assert median_error(meshwright, runs, "_bytes") <= 8
    of_megatron = [run for run in runs if run.source == "simumax_b200"]
    assert median_error(meshwright, of_megatron, "_bytes") <= 3


def test_what_ran_is_not_said_to_overflow(meshwright):
    runs = [run for run in read_runs("") if run.ran]
    assert mean(report["fits"] for report in explain(meshwright.program, runs)) >= 0.97


def test_the_first_choice_of_a_sweep_is_near_its_fastest(meshwright):
    def sweep_of(run):
        return str(run.plan["cluster"]["nodes"]) if run.source == "vtrain_multi" else run.sweep

    regrets = []
    for sweep in {sweep_of(run) for run in read_runs()} - {""}:
        runs = [run for run in read_runs() if sweep_of(run) == sweep]
        key = runs[0].key_ending("_s")
        predicted = [report[key] for report in explain(meshwright.program, runs)]
        measured = [run.measured[key] for run in runs]
        regrets.append(measured[predicted.index(min(predicted))] / min(measured) - 1)
    assert len(regrets) > 10
    assert mean(regrets) <= 0.05


@pytest.mark.parametrize("kind", sorted({each.kind for each in read_timings()}))
def test_times_of_a_kind_of_kernel(meshwright, kind):
    timings = [each for each in read_timings() if each.kind == kind]
    pairs = zip(timings, predict(meshwright.program, timings), strict=True)
    assert median(abs(seconds / each.seconds - 1) for each, seconds in pairs) <= 0.3


def test_a_constant_that_is_said_to_be_fitted_is_one_that_the_fit_gives():
    fitted = {(name, each.key) for each in CONSTANTS for name in each.files()}
    fitted |= {("constants.yaml", key) for key in KEYS}
    marked = {
        (str(path.relative_to(CONFIGS)), next(iter(yaml.safe_load(line))))
        for path in [CONFIGS / "constants.yaml", *(CONFIGS / "gpus").iterdir()]
        for line in path.read_text().splitlines()
        if line.endswith((" fit", "; fit")) and not line.startswith("#")
    }
    assert marked == fitted
    assert all(shipped(each) for each in CONSTANTS)
