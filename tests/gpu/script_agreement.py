"""Holds what `check` or `explain` said of a script against its real run."""

import argparse
import json
import re
import sys
from pathlib import Path

LOSS_LIMIT = 1e-4
MEMORY_LIMIT = 0.03
STEPS = 3


def losses_agree(checked: str, ran: str) -> bool:
    """`check` prints the ranks' steps before the single rank's."""
    said, real = (re.findall(r"loss of step \d+: (\S+)", log)[:STEPS] for log in (checked, ran))
    print(f"losses under check: {said}; in the real run: {real}")
    return len(said) == len(real) == STEPS and all(
        abs(float(one) / float(other) - 1) <= LOSS_LIMIT
        for one, other in zip(said, real, strict=True)
    )


def cost_agrees(explained: str, ran: str) -> bool:
    said, real = json.loads(explained), json.loads(ran)
    error = said["memory_bytes"] / real["memory_bytes"] - 1
    low, high = said["time_range_s"]
    print(f"memory: `explain` is off by {error:+.1%}; the limit is {MEMORY_LIMIT:.0%}")
    print(f"step: {real['step_time_s']:.3f} s, and `explain` said {low:.3f} s to {high:.3f} s")
    return bool(abs(error) <= MEMORY_LIMIT and low <= real["step_time_s"] <= high)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("losses", "cost"))
    parser.add_argument("said", type=Path)
    parser.add_argument("real", type=Path)
    options = parser.parse_args()
    agree = losses_agree if options.what == "losses" else cost_agrees
    return 0 if agree(options.said.read_text(), options.real.read_text()) else 1


if __name__ == "__main__":
    sys.exit(main())
