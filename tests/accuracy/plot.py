"""Draws predicted against measured step times, for docs/accuracy.md. Needs matplotlib."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
from published import explain, read_runs

ENDS = (0.1, 400)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    runs = read_runs()

    figure, axes = plt.subplots(figsize=(6, 6), layout="constrained")
    low, high = ([end * factor for end in ENDS] for factor in (0.9, 1.1))
    axes.fill_between(ENDS, low, high, color="0.85", label="within 10%")
    for source in sorted({run["source"] for run in runs}):
        own = [run for run in runs if run["source"] == source]
        predicted = [report["step_time_s"] for report in explain(options.program, own)]
        axes.scatter([float(run["step_time_s"]) for run in own], predicted, s=9, label=source)
    axes.set(xscale="log", yscale="log", xlim=ENDS, ylim=ENDS)
    axes.set(xlabel="measured step, s", ylabel="predicted step, s")
    axes.legend()
    figure.savefig(options.picture, dpi=110)


if __name__ == "__main__":
    main()
