"""Fits the widths of planner/cost/cached/time_range.cpp to the errors of sources left out."""

import numpy as np
from constants import CONSTANTS
from published import Json, Run

COVERED = 0.8
KEYS = ("train_error", "denoise_error", "serving_error", "traffic_error", "host_error", "gpu_error")
PRIORS = np.array([0.1, 0.1, 0.1, 0.4, 0.5, 0.2])
PRIOR_WEIGHT = 0.001


def fit_ranges(unseen: list[tuple[Run, Json]]) -> dict[str, float]:
    """A quantile regression, in which each source counts the same."""
    families = {
        gpu: each.gpus for each in CONSTANTS if each.key == "sustained_rate" for gpu in each.gpus
    }
    sources: dict[tuple[str, ...], set[str]] = {}
    for run, _ in unseen:
        sources.setdefault(families.get(run.gpu, ()), set()).add(run.source)

    def shares_of(run: Run, report: Json) -> list[float]:
        time, step = report["time"], report["step_time_s"]
        waiting = sum(group["exposed_s"] for group in time["groups"].values())
        is_new_gpu = run.gpu not in families or len(sources[families[run.gpu]]) == 1
        kinds = [run.kind == kind for kind in ("train", "denoise", "generate")]
        return [*kinds, waiting / step, time["launching_s"] / step, is_new_gpu]

    shares = np.array([shares_of(*pair) for pair in unseen], dtype=float)
    errors = np.expm1(np.abs(np.log([run.ratio(report) for run, report in unseen])))
    names = [run.source for run, _ in unseen]
    weights = np.array([1 / names.count(name) for name in names]) / len(set(names))

    def loss(widths: np.ndarray) -> float:
        beyond = errors - np.linalg.norm(shares * widths, axis=1)
        missed = weights @ np.maximum(COVERED * beyond, (COVERED - 1) * beyond)
        return float(missed + PRIOR_WEIGHT * np.sum(np.log(widths / PRIORS) ** 2))

    widths = PRIORS
    for _ in range(10):
        for axis in np.eye(len(KEYS)):
            widths = min(
                (widths * np.exp(step * axis) for step in np.linspace(-0.5, 0.5, 41)), key=loss
            )
    return dict(zip(KEYS, widths, strict=True))
