"""Prints the efficiencies with which a GPU preset predicts the largest kernels of a profile.

This inverts `KernelModel` in planner/cost/kernels.cpp, for kernels so large that their launch and
their last wave do not count.
"""

import argparse
import json
from pathlib import Path

import yaml

CONSTANTS = yaml.safe_load((Path(__file__).parents[2] / "configs/constants.yaml").read_text())

Timing = dict[str, float]


def matmul_rate(timings: list[Timing]) -> float:
    def flops(gemm: Timing) -> float:
        return 2 * gemm["m"] * gemm["n"] * (gemm["k"] + float(CONSTANTS["gemm_depth"]))

    gemm = max(timings, key=flops)
    return flops(gemm) / gemm["seconds"]


def attention_rate(timings: list[Timing]) -> float:
    def flops(shape: Timing) -> float:
        keys = shape["tokens"] / 2 + float(CONSTANTS["attention_depth"])
        return 4 * shape["tokens"] * keys * shape["heads"] * shape["head_dim"]

    shape = max((shape for shape in timings if shape["head_dim"] == 128), key=flops)
    return flops(shape) / shape["forward_s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", type=Path, help="from `meshwright calibrate`, in 16 bits")
    parser.add_argument("preset", type=Path, help="a file of configs/gpus")
    arguments = parser.parse_args()
    profile = json.loads(arguments.profile.read_text())
    preset = yaml.safe_load(arguments.preset.read_text())
    peak = float(preset["flops"].removesuffix("TFLOP/s")) * 1e12

    print(f"For {arguments.preset.name}, as measured on {profile['device']}:")
    # The efficiencies are of bursts, and the profile is of a lasting load.
    peak *= float((CONSTANTS | preset)["sustained_rate"])
    flash2 = "flash2_efficiency" if "flash2_efficiency" in preset else "attention_efficiency"
    rates = {
        "matmul_efficiency": matmul_rate(profile["gemm"]),
        flash2: attention_rate(profile["attention"]),
    }
    if profile["cudnn_attention"]:
        rates["attention_efficiency"] = attention_rate(profile["cudnn_attention"])
    for key, rate in rates.items():
        print(f"{key}: {rate / peak:.3g}  # The preset has {preset[key]}.")


if __name__ == "__main__":
    main()
