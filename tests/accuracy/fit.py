"""Fits the cost model's constants to the kernels and runs here, and judges each source left out."""

import argparse
from pathlib import Path

import numpy as np
from constants import CONSTANTS, Constant, ship, shipped
from kernels import predict, read_timings
from numpy.typing import NDArray
from published import Json, Overrides, Run, explain, read_runs
from ranges import fit_ranges

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]

NUDGE = 0.05
LONGEST_STEP = 0.7
# Errors beyond this count linearly, since some published runs are far off their neighbours.
SCALE = 0.04
PRIOR_WEIGHT = 0.01
# These are the same runs, or the same in another format, and so are left out together.
SAME_RUNS = {"dgxc_fp8": "dgxc", "wan": "wan21"}


def overrides_of(logs: Vector) -> Overrides:
    def of_gpu(gpu: str) -> Json:
        return {
            constant.key: f"{value}{constant.unit}"
            for constant, value in zip(CONSTANTS, np.exp(logs), strict=True)
            if not constant.gpus or gpu in constant.gpus
        }

    return of_gpu


class Fit:
    """Gauss-Newton on the logarithms of the constants and of the times. Runs come first."""

    def __init__(self, program: Path) -> None:
        self.program = program
        self.runs = read_runs()
        self.timings = read_timings()
        kinds = [each.kind for each in self.timings]
        self.sources = np.array([SAME_RUNS.get(run.source, run.source) for run in self.runs] + kinds)
        self.gpus = np.array([run.gpu for run in self.runs] + [each.gpu for each in self.timings])
        self.all = np.ones(len(self.sources), dtype=bool)
        self.is_run = np.arange(len(self.sources)) < len(self.runs)
        self.prior = np.log([constant.prior for constant in CONSTANTS])
        self.most = np.log([constant.most for constant in CONSTANTS])

    def reports(self, logs: Vector, chosen: Mask) -> list[tuple[Run, Json]]:
        runs = [run for run, is_chosen in zip(self.runs, chosen, strict=False) if is_chosen]
        said = explain(self.program, runs, overrides_of(logs)) if runs else []
        return list(zip(runs, said, strict=True))

    def errors(self, logs: Vector, chosen: Mask) -> Vector:
        ratios = [run.ratio(report) for run, report in self.reports(logs, chosen)]
        timings = [self.timings[i] for i in np.flatnonzero(chosen[len(self.runs) :])]
        said = predict(self.program, timings, overrides_of(logs))
        ratios += [seconds / each.seconds for each, seconds in zip(timings, said, strict=True)]
        return np.log(np.array(ratios))

    def slopes(self, logs: Vector, errors: Vector) -> Vector:
        slopes = np.zeros((len(errors), len(logs)))
        for i, constant in enumerate(CONSTANTS):
            chosen = np.isin(self.gpus, constant.gpus) if constant.gpus else self.all
            nudged = logs - NUDGE * np.eye(len(logs))[i]
            slopes[chosen, i] = (errors[chosen] - self.errors(nudged, chosen)) / NUDGE
        return slopes

    def improve(self, logs: Vector, errors: Vector, slopes: Vector, without: str = "") -> Vector:
        """A source, or a kind of kernel, counts by the root of how many times it has."""
        names, places, counts = np.unique(self.sources, return_inverse=True, return_counts=True)
        shares = ((names != without) / np.sqrt(16 * counts))[places]
        step = np.zeros_like(logs)
        for _ in range(30):
            weighted = slopes.T * shares / np.hypot(errors + slopes @ step, SCALE)
            # A constant that has passed its bound is held there.
            held = logs + step >= self.most
            pull = np.where(held, 1e3, PRIOR_WEIGHT / SCALE)
            towards = np.where(held, self.most + 1e-3, self.prior) - logs
            step = np.linalg.solve(
                weighted @ slopes + np.diag(pull), pull * towards - weighted @ errors
            )
        return np.minimum(logs + np.clip(step, -LONGEST_STEP, LONGEST_STEP), self.most)

    def descend(self, logs: Vector, errors: Vector, slopes: Vector, without: str = "") -> Vector:
        """The slopes change little, so they serve for three steps. The errors are taken anew."""
        logs = self.improve(logs, errors, slopes, without)
        for _ in range(2):
            logs = self.improve(logs, self.errors(logs, self.all), slopes, without)
        return logs


def percent(ratios: list[float]) -> str:
    return f"{100 * np.median(np.abs(np.array(ratios) - 1)):.1f}%"


def print_table(fitted: list[tuple[Run, Json]], unseen: list[tuple[Run, Json]]) -> None:
    print(f"\n{'median error':<18}{'runs':>5}{'in the fit':>12}{'left out':>10}{'bias':>8}")
    for names in (sorted({run.source for run, _ in fitted}), ("train", "denoise", "generate")):
        for name in names:
            within, without = (
                [run.ratio(report) for run, report in pairs if name in (run.source, run.kind)]
                for pairs in (fitted, unseen)
            )
            bias = 100 * (np.median(within) - 1)
            print(f"{name:<18}{len(within):>5}{percent(within):>12}{percent(without):>10}{bias:>+7.1f}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="how often slopes are taken")
    parser.add_argument("--resume", action="store_true", help="start from configs/, not the priors")
    parser.add_argument("--write", action="store_true", help="put the results into configs/")
    options = parser.parse_args()
    fit = Fit(options.program)

    logs = fit.prior
    if options.resume:
        logs = np.log([shipped(constant) or constant.prior for constant in CONSTANTS])
    for _ in range(options.rounds):
        errors = fit.errors(logs, fit.all)
        slopes = fit.slopes(logs, errors)
        logs = fit.descend(logs, errors, slopes)

    errors = fit.errors(logs, fit.all)
    unseen = []
    for source in sorted(set(fit.sources[fit.is_run])):
        unseen += fit.reports(fit.descend(logs, errors, slopes, source), fit.sources == source)
    print_table(fit.reports(logs, fit.is_run), unseen)
    for kind in sorted(set(fit.sources[~fit.is_run])):
        own = np.exp(errors[fit.sources == kind])
        print(f"{kind:<18}{len(own):>5}{percent(list(own)):>12}")

    values = dict(zip(CONSTANTS, np.exp(logs), strict=True))
    values |= {Constant(key, value): value for key, value in fit_ranges(unseen).items()}
    for constant, value in values.items():
        print(f"{constant.key}: {constant.text(value)} {' '.join(constant.gpus)}")
        if options.write:
            ship(constant, value)


if __name__ == "__main__":
    main()
