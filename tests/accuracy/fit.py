"""Fits the constants that only whole runs can tell, and judges them on each source left out."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from published import RUNS, Json, Run, explain, read_runs

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Constant:
    key: str
    prior: float  # What it stays near, unless the runs say otherwise.
    most: float = np.inf
    gpu: str = ""  # The start of the names of the presets that it is for.
    unit: str = ""


CONSTANTS = [
    Constant("sustained_rate", 0.85, most=1, gpu="a100"),
    Constant("sustained_rate", 0.85, most=1, gpu="h100"),
    Constant("sustained_rate", 0.85, most=1, gpu="b200"),
    Constant("extra_traffic", 0.3),
    Constant("op_overhead", 10, unit="us"),
    Constant("speed_spread", 0.02, most=1),
    Constant("flash2_backward_rate", 0.85, most=1),
    Constant("flash3_backward_rate", 0.85, most=1),
    Constant("flash2_efficiency", 0.38, most=1, gpu="h100"),
    Constant("softmax_width", 96),
    Constant("gemm_overlap", 0.7, most=1),
    Constant("kernel_dispatch", 50, unit="us"),
    Constant("collective_dispatch", 150, unit="us"),
    Constant("overlap_slowdown", 0.13, most=1),
    Constant("network_efficiency", 0.9, most=1),
]
ROUNDS = 4
NUDGE = 0.05
# Errors beyond this count linearly, since some published runs are far off their neighbours.
SCALE = 0.03
PRIOR_WEIGHT = 0.01


class Fit:
    """Gauss-Newton on the logarithms of the constants and of the step times."""

    def __init__(self, program: Path, runs: list[Run]) -> None:
        self.program = program
        self.runs = runs
        self.sources = np.array([run["source"] for run in runs])
        self.measured = np.array([float(run["step_time_s"]) for run in runs])
        self.prior = np.log([constant.prior for constant in CONSTANTS])
        self.most = np.log([constant.most for constant in CONSTANTS])

    def errors(self, logs: Vector) -> Vector:
        def figures_of(gpu: str) -> Json:
            return {
                constant.key: f"{value}{constant.unit}"
                for constant, value in zip(CONSTANTS, np.exp(logs), strict=True)
                if gpu.startswith(constant.gpu)
            }

        reports = explain(self.program, self.runs, figures_of)
        return np.asarray(
            np.log(np.array([report["step_time_s"] for report in reports]) / self.measured),
            dtype=np.float64,
        )

    def linearize(self, logs: Vector) -> tuple[Vector, Vector]:
        errors = self.errors(logs)
        slopes = [(errors - self.errors(logs - step)) / NUDGE for step in NUDGE * np.eye(len(logs))]
        return errors, np.stack(slopes, axis=1)

    def improve(self, logs: Vector, errors: Vector, slopes: Vector, without: str = "") -> Vector:
        """Each source counts the same, however many runs it has."""
        shares = np.array(
            [(each != without) / np.sum(self.sources == each) for each in self.sources]
        )
        step = np.zeros_like(logs)
        for _ in range(50):
            weighted = slopes.T * shares / np.hypot(errors + slopes @ step, SCALE)
            # A constant that has passed its bound is held there.
            held = logs + step >= self.most
            pull = np.where(held, 1e3, PRIOR_WEIGHT / SCALE)
            towards = np.where(held, self.most + 1e-3, self.prior) - logs
            step = np.linalg.solve(
                weighted @ slopes + np.diag(pull), pull * towards - weighted @ errors
            )
        return np.minimum(logs + step, self.most)


def percent(errors: Vector) -> float:
    return 100 * float(np.median(np.abs(np.expm1(errors))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("runs", type=Path, nargs="?", default=RUNS)
    options = parser.parse_args()
    fit = Fit(options.program, read_runs(options.runs))

    logs = fit.prior
    for _ in range(ROUNDS):
        logs = fit.improve(logs, *fit.linearize(logs))
    for constant, value in zip(CONSTANTS, np.exp(logs), strict=True):
        print(f"{constant.key}: {value:.3g}{constant.unit} {constant.gpu}")

    errors, slopes = fit.linearize(logs)
    print(f"\n{'median error':<16}{'runs':>5}{'in the fit':>12}{'left out':>10}{'bias':>8}")
    for source in sorted(set(fit.sources)):
        own = fit.sources == source
        unseen = fit.errors(fit.improve(logs, errors, slopes, without=source))
        print(
            f"{source:<16}{own.sum():>5}{percent(errors[own]):>11.1f}%{percent(unseen[own]):>9.1f}%"
            f"{100 * np.expm1(np.median(errors[own])):>+7.1f}%"
        )


if __name__ == "__main__":
    main()
