"""Steps that each take 50 ms and a small update. Prints their mean, and writes it to a file."""

import json
import sys
import time
from pathlib import Path

import torch

STEP_SECONDS = 0.05


def main() -> None:
    steps, result = int(sys.argv[1]), Path(sys.argv[2])
    model = torch.nn.Linear(8, 8)
    optimizer = torch.optim.AdamW(model.parameters())
    ends = []
    for _ in range(steps + 1):
        time.sleep(STEP_SECONDS)
        model(torch.ones(8)).sum().backward()
        optimizer.step()
        ends.append(time.perf_counter())
    report = json.dumps({"step_time_s": (ends[-1] - ends[0]) / steps})
    result.write_text(report)
    print(report)


if __name__ == "__main__":
    main()
