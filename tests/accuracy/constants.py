"""The constants that fit.py fits, and their places in configs/."""

import re
from dataclasses import dataclass
from math import inf

from published import FOLDER

CONFIGS = FOLDER.parents[1] / "configs"

A100 = ("a100-80gb", "a100-40gb", "a800")
H100 = ("h100", "h200", "h800")
B200 = ("b200", "gb200")
B300 = ("b300", "gb300")
GEFORCE = ("rtx4090", "rtx5090")
INSTINCT = ("mi300x", "mi325x")


@dataclass(frozen=True)
class Constant:
    key: str
    prior: float  # What it stays near, unless the data say otherwise.
    most: float = inf
    gpus: tuple[str, ...] = ()  # The presets that have it. None: configs/constants.yaml.
    unit: str = ""

    def text(self, value: float) -> str:
        return f"{value:.3g}{self.unit}"

    def files(self) -> list[str]:
        return [f"gpus/{gpu}.yaml" for gpu in self.gpus] or ["constants.yaml"]


def share(key: str, prior: float, *families: tuple[str, ...]) -> list[Constant]:
    return [Constant(key, prior, 1, gpus) for gpus in families or [()]]


def micros(key: str, prior: float) -> Constant:
    return Constant(key, prior, unit="us")


MEASURED = (A100, H100, B200, B300, ("l40s",), ("rtx-pro-6000",))
OF_KERNELS = [
    micros("kernel_launch", 3),
    *share("memory_efficiency", 0.8),
    *share("matmul_efficiency", 0.8, *MEASURED),
    *share("attention_efficiency", 0.65, *MEASURED),
    Constant("gemm_tail", 0.2),
    Constant("gemm_depth", 160),
    Constant("roofline_knee", 0.15),
    *share("fp8_rate", 0.85),
    *share("fine_scale_rate", 0.93),
    *share("fine_scale_rate", 0.8, ("rtx-pro-6000", "l40s")),
    *share("fp4_rate", 0.7, B200, B300, ("rtx-pro-6000",)),
    *share("grouped_rate", 0.85),
    micros("group_start", 0.2),
    Constant("attention_tail", 0.8),
    Constant("attention_depth", 300),
    Constant("softmax_width", 96),
    *share("decode_efficiency", 0.8),
    micros("decode_start", 10),
    *share("scan_rate", 0.6),
    micros("collective_start", 6),
    micros("nvlink_hop", 0.75),
    micros("local_chunk", 14),
    Constant("own_part_copy", 0.3),
    *share("nvlink_efficiency", 0.83),
    *share("switch_reduction", 0.8, H100, B200 + B300),
    *share("deepep_rate", 0.8),
]
OF_RUNS = [
    *share("sustained_rate", 0.85, A100, H100, ("b200",), ("gb200",), ("b300",), ("gb300",)),
    # No kernels are timed on these.
    *share("sustained_rate", 0.85, GEFORCE, INSTINCT),
    *share("matmul_efficiency", 0.9, GEFORCE),
    *share("attention_efficiency", 0.75, GEFORCE),
    *share("attention_efficiency", 0.85, ("h20",)),
    *share("fp8_rate", 0.85, INSTINCT),
    Constant("narrow_gain", 1.2),
    Constant("attention_gain", 1),
    Constant("power_exponent", 0.5),
    *share("speed_spread", 0.02),
    Constant("attention_backward_depth", 600),
    *share("flash2_backward_rate", 0.85),
    *share("flash3_backward_rate", 0.85),
    *share("flash2_efficiency", 0.33, H100),
    *share("convolution_rate", 0.5),
    micros("op_overhead", 10),
    Constant("extra_traffic", 0.3),
    micros("plain_overhead", 2),
    Constant("plain_traffic", 0.1),
    micros("sync_stall", 200),
    micros("kernel_dispatch", 75),
    micros("group_dispatch", 30),
    micros("collective_dispatch", 200),
    micros("eager_dispatch", 20),
    micros("inference_dispatch", 20),
    micros("compiled_dispatch", 15),
    micros("plain_collective_dispatch", 120),
    micros("graph_launch", 2),
    micros("engine_step", 300),
    micros("engine_request", 2000),
    *share("engine_latency_share", 0.4),
    *share("overlap_slowdown", 0.13),
    *share("gemm_overlap", 0.7),
    *share("network_efficiency", 0.85),
]
CONSTANTS = OF_KERNELS + OF_RUNS


def line_of(constant: Constant) -> re.Pattern[str]:
    return re.compile(rf"^{constant.key}: ([0-9.e+-]+){constant.unit}", re.MULTILINE)


def shipped(constant: Constant) -> float | None:
    found = line_of(constant).search((CONFIGS / constant.files()[0]).read_text())
    return float(found[1]) if found else None


def ship(constant: Constant, value: float) -> None:
    line = f"{constant.key}: {constant.text(float(f'{value:.3g}'))}"
    if "e+" in line:
        line = f"{constant.key}: {float(f'{value:.3g}'):.0f}{constant.unit}"
    for name in constant.files():
        text, count = line_of(constant).subn(line, (CONFIGS / name).read_text())
        (CONFIGS / name).write_text(text if count else f"{text}{line}  # fit\n")
