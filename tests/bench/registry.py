"""Every benchmark by name. A new one is a module that yields figures, and a line here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import calibrated
import check_script
import explain_script
import long_context
import run_script
import search
import simulate
import static
import step
import window
from figures import Figure
from processes import Meshwright


@dataclass(frozen=True)
class Benchmark:
    summary: str
    measure: Callable[[Meshwright], Iterator[Figure]]
    by_default: bool = True


BENCHMARKS = {
    "search": Benchmark("`plan`, exhaustive and pruned", search.measure),
    "static": Benchmark("the static rules beside PyTorch's LocalTensorMode", static.measure),
    "simulate": Benchmark("`check` beside PyTorch's LocalTensorMode", simulate.measure),
    "check-script": Benchmark("`check` of a script beside torchrun", check_script.measure),
    "ring": Benchmark("`check` of Llama 405B on 16,384 ranks", long_context.measure_ring),
    "ulysses": Benchmark("`uaa` beside strict, on four ranks", long_context.measure_ulysses),
    "calibrated": Benchmark("`explain` after `calibrate`, beside `run`", calibrated.measure),
    "explain-script": Benchmark("`explain` of a script, on fake tensors", explain_script.measure),
    "step": Benchmark("`run` beside eager PyTorch, fp32 on the CPU", step.measure_cpu),
    "experts": Benchmark("`run` with 64 experts beside transformers", step.measure_experts),
    "run-script": Benchmark("what `run` adds to a script's step", run_script.measure),
    "ui": Benchmark("the explorer's window with 16,384 ranks", window.measure),
    "step-gpu": Benchmark(
        "`run` beside eager PyTorch, bf16 on one GPU", step.measure_gpu, by_default=False
    ),
}
