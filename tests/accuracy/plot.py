"""Draws predicted against measured step times, for docs/accuracy.md. Needs matplotlib."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from published import explain, read_runs

ENDS = (0.002, 60_000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    runs = read_runs()

    figure, axes = plt.subplots(figsize=(6, 6), layout="constrained")
    low, high = ([end * factor for end in ENDS] for factor in (0.9, 1.1))
    axes.fill_between(ENDS, low, high, color="0.85", label="within 10%")
    for kind in ("train", "denoise", "generate"):
        own = [run for run in runs if run.kind == kind]
        measured = [run.measured[str(run.key_ending("_s"))] for run in own]
        reports = explain(options.program, own)
        predicted = [
            time * run.ratio(said) for time, run, said in zip(measured, own, reports, strict=True)
        ]
        axes.scatter(measured, predicted, s=9, label=kind)
    axes.set(xscale="log", yscale="log", xlim=ENDS, ylim=ENDS)
    axes.set(xlabel="measured, s", ylabel="predicted, s")
    axes.legend()
    figure.savefig(options.picture, dpi=110)


if __name__ == "__main__":
    main()
