"""Fits the cost model's constants to the kernels and runs here, and judges each source left out."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import yaml
from allocator import fit_memory
from constants import CONFIGS, OF_KERNELS, OF_RUNS, Constant, ship, shipped
from numpy.typing import NDArray
from published import Json, Overrides, Run, explain, read_runs, tolerance_of
from ranges import fit_ranges
from timings import Timing, predict, read_timings

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]
Values = dict[Constant, float]

NUDGE = 0.05
LONGEST_STEP = 0.7
# Errors beyond this count linearly, since some published runs are far off their neighbours.
SCALE = 0.03
PRIOR_WEIGHT = 0.6
# These are the same runs, or the same in another format, and so are left out together.
SAME_RUNS = {"dgxc_fp8": "dgxc", "wan": "wan21"}


def informs_fit(run: Run) -> bool:
    """LLM Foundry's attention is a Triton kernel older than FlashAttention-2, which no key names.
    Its runs on long sequences are judged, but would make that kernel's rate stand for `flash2`."""
    return run.source != "llmfoundry" or run.plan["workload"]["seq_len"] <= 2048


def overrides_of(values: Values) -> Overrides:
    @cache
    def of_gpu(gpu: str) -> Json:
        own = yaml.safe_load((CONFIGS / "gpus" / f"{gpu}.yaml").read_text())
        return {
            constant.key: f"{value}{constant.unit}"
            for constant, value in values.items()
            if gpu in constant.gpus or not (constant.gpus or constant.key in own)
        }

    return of_gpu


@dataclass
class Fit:
    """Gauss-Newton on the logarithms of some constants, and of the times that they predict."""

    constants: list[Constant]
    sources: NDArray[np.str_]  # By observation.
    gpus: NDArray[np.str_]
    ratios: Callable[[Values, Mask], list[float]]  # Of prediction to measurement, for some.

    def values(self, logs: Vector) -> Values:
        return dict(zip(self.constants, np.exp(logs), strict=True))

    def errors(self, logs: Vector, chosen: Mask | None = None) -> Vector:
        everything = np.ones(len(self.sources), dtype=bool)
        return np.log(
            np.array(self.ratios(self.values(logs), everything if chosen is None else chosen))
        )

    def slopes(self, logs: Vector, errors: Vector) -> Vector:
        slopes = np.zeros((len(errors), len(logs)))
        for i, constant in enumerate(self.constants):
            chosen = np.isin(self.gpus, constant.gpus or self.gpus)
            nudged = logs - NUDGE * np.eye(len(logs))[i]
            slopes[chosen, i] = (errors[chosen] - self.errors(nudged, chosen)) / NUDGE
        return slopes

    def improve(self, logs: Vector, errors: Vector, slopes: Vector, without: str) -> Vector:
        """A source counts by the root of how many times it has, and the more the closer its
        tolerance is."""
        prior = np.log([constant.prior for constant in self.constants])
        most = np.log([constant.most for constant in self.constants])
        names, places, counts = np.unique(self.sources, return_inverse=True, return_counts=True)
        tolerances = np.array([tolerance_of(name) for name in names])
        shares = ((names != without) / np.sqrt(counts) * (0.1 / tolerances) ** 1.7)[places]
        step = np.zeros_like(logs)
        for _ in range(30):
            weighted = slopes.T * shares / np.hypot(errors + slopes @ step, SCALE)
            # A constant that has passed its bound is held there.
            held = logs + step >= most
            pull = np.where(held, 1e3, PRIOR_WEIGHT)
            towards = np.where(held, most + 1e-3, prior) - logs
            step = np.linalg.solve(
                weighted @ slopes + np.diag(pull), pull * towards - weighted @ errors
            )
        return np.minimum(logs + np.clip(step, -LONGEST_STEP, LONGEST_STEP), most)

    def descend(self, logs: Vector, errors: Vector, slopes: Vector, without: str = "") -> Vector:
        """The slopes change little, so they serve for three steps. The errors are taken anew."""
        logs = self.improve(logs, errors, slopes, without)
        for _ in range(2):
            logs = self.improve(logs, self.errors(logs), slopes, without)
        return logs

    def run(self, rounds: int, resumes: bool) -> tuple[Vector, Vector]:
        """The logarithms of the constants, and the last slopes."""
        logs = np.log([(resumes and shipped(each)) or each.prior for each in self.constants])
        for _ in range(rounds):
            errors = self.errors(logs)
            slopes = self.slopes(logs, errors)
            logs = self.descend(logs, errors, slopes)
        return logs, slopes


def fit_of_kernels(program: Path, timings: Sequence[Timing]) -> Fit:
    def ratios(values: Values, chosen: Mask) -> list[float]:
        some = [timings[i] for i in np.flatnonzero(chosen).tolist()]
        said = predict(program, some, overrides_of(values))
        return [seconds / each.seconds for each, seconds in zip(some, said, strict=True)]

    kinds, gpus = np.array([(each.kind, each.gpu) for each in timings]).T
    return Fit(OF_KERNELS, kinds, gpus, ratios)


def reports_on(
    program: Path, runs: Sequence[Run], known: Values, values: Values, chosen: Mask
) -> list[tuple[Run, Json]]:
    some = [runs[i] for i in np.flatnonzero(chosen).tolist()]
    return list(zip(some, explain(program, some, overrides_of(known | values)), strict=True))


def fit_of_runs(program: Path, runs: Sequence[Run], known: Values) -> Fit:
    def ratios(values: Values, chosen: Mask) -> list[float]:
        return [run.ratio(said) for run, said in reports_on(program, runs, known, values, chosen)]

    sources, gpus = np.array([(SAME_RUNS.get(run.source, run.source), run.gpu) for run in runs]).T
    return Fit(OF_RUNS, sources, gpus, ratios)


def percent(ratios: Sequence[float]) -> str:
    return f"{100 * np.median(np.abs(np.array(ratios) - 1)):.1f}%"


def print_runs(fitted: list[tuple[Run, Json]], unseen: list[tuple[Run, Json]]) -> None:
    print(f"\n{'median error':<18}{'runs':>5}{'in the fit':>12}{'left out':>10}{'bias':>8}")
    for name in [*sorted({run.source for run, _ in fitted}), "train", "denoise", "generate"]:
        within, without = (
            [run.ratio(report) for run, report in pairs if name in (run.source, run.kind)]
            for pairs in (fitted, unseen)
        )
        bias = 100 * (np.median(within) - 1)
        print(
            f"{name:<18}{len(within):>5}{percent(within):>12}{percent(without):>10}{bias:>+7.1f}%"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="how often slopes are taken")
    parser.add_argument("--resume", action="store_true", help="start from configs/, not the priors")
    parser.add_argument("--write", action="store_true", help="put the results into configs/")
    options = parser.parse_args()

    fit = fit_of_kernels(options.program, read_timings())
    logs, _ = fit.run(options.rounds, options.resume)
    values = fit.values(logs)
    ratios = np.exp(fit.errors(logs))
    for kind in sorted(set(fit.sources)):
        own = list(ratios[fit.sources == kind])
        print(f"{kind:<18}{len(own):>5}{percent(own):>12}")

    runs = read_runs()
    reports = partial(reports_on, options.program, runs, values)
    fit = fit_of_runs(options.program, list(filter(informs_fit, runs)), values)
    sources = np.array([SAME_RUNS.get(run.source, run.source) for run in runs])
    logs, slopes = fit.run(options.rounds, options.resume)
    errors = fit.errors(logs)
    unseen = []
    for source in sorted(set(fit.sources)):
        unseen += reports(fit.values(fit.descend(logs, errors, slopes, source)), sources == source)
    print_runs(reports(fit.values(logs), sources != ""), unseen)

    of_ranges = {Constant(key, value): value for key, value in fit_ranges(unseen).items()}
    of_memory = dict(fit_memory(options.program))
    for constant, value in (values | fit.values(logs) | of_ranges | of_memory).items():
        print(f"{constant.key}: {constant.text(value)} {' '.join(constant.gpus)}")
        if options.write:
            ship(constant, value)


if __name__ == "__main__":
    main()
