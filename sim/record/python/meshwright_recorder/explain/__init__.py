"""The recorder of `explain`: a rank runs at full size with no data, and tells what a GPU would do.

| module | job |
|---|---|
| `fake` | tensors that take no memory, and what is known of each storage |
| `dispatch`, `traits`, `shapes` | see every op, and compute it or make only its results |
| `unknown_values` | what the script gets for a number that is not computed |
| `work` | an op's FLOPs and bytes |
| `communication`, `absent_ranks` | record collectives, and answer for ranks that do not run |
| `streams`, `steps` | CUDA's streams and events; the passes, and where the costed step lies |
| `gpu_kernels`, `gpu_autocast` | make PyTorch take the GPU's path where the CPU's differs |
| `origins` | the line behind an allocation, and code that a GPU would not run |
| `trace` | the record that the hub gets |
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def prepare(settings: dict[str, Any]) -> None:
    from . import (
        absent_ranks,
        communication,
        fake,
        gpu_autocast,
        gpu_kernels,
        steps,
        streams,
        trace,
    )

    trace.most_events = settings["most_events"]
    absent_ranks.install(settings["running_rank_of"])
    for module in (communication, fake, gpu_autocast, gpu_kernels, steps, streams):
        module.install()


@contextmanager
def observe(settings: dict[str, Any]) -> Iterator[None]:
    from . import dispatch

    mode = dispatch.Recorder()  # type: ignore[no-untyped-call]
    # A data loader's workers compute as they would.
    os.register_at_fork(after_in_child=lambda: setattr(mode, "is_on", False))
    with mode:
        yield
