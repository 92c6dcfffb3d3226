"""The peak that is lowered for a framework is within 3% of the one that its own code allocates.

Both trainers run under `explain PLAN -- SCRIPT`, with a few layers at the widths of real models.
"""

import json
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
TORCHTITAN = Path(sys.prefix) / "torchtitan-0.3"

LLAMA = {"family": "llama", "layers": 4, "heads": 32, "kv_heads": 8, "vocab": 128256}
LLAMA_1B = LLAMA | {"hidden": 2048, "ffn": 8192, "tied_embeddings": True}
LLAMA_8B = LLAMA | {"hidden": 4096, "ffn": 14336}
LLAMA2_7B = LLAMA_8B | {"kv_heads": 32, "ffn": 11008, "vocab": 32000}
QWEN3_8B = LLAMA_8B | {"ffn": 12288, "vocab": 151936, "qk_norm": True}

ALL_IN_BF16 = {"master_weights": False, "optimizer_dtype": "bf16", "grad_dtype": "bf16"}
# What `import` gives a release before 0.4, which needs a later PyTorch.
RELEASE_0_3 = {"fused_accumulation": False, "fused_projections": False, "fused_kernels": False}
WHOLE_LOSS = RELEASE_0_3 | {"fp32_logit_copies": 2}


def job(framework, model, seq_len, *, passes=1, lora=None, runtime=None, **layout):
    layout = {"dp": 1, "zero": 0, "micro_batch_size": 1, "recompute": "none"} | layout
    samples = layout["dp"] * layout["micro_batch_size"] * passes
    workload = {"seq_len": seq_len, "global_batch": samples, "clip_norm": 1}
    return {
        "framework": framework,
        "model": model,
        "cluster": {"gpu": "h100", "gpus": layout["dp"] * layout.get("tp", 1)},
        "workload": workload | ({"lora": lora} if lora else {}),
        "layout": layout,
        "runtime": runtime or {},
    }


def trainer(model, seq_len, **keys):
    return job("transformers", model, seq_len, **keys)


def titan(size, layers, seq_len, runtime, **keys):
    model = {"from": f"llama3-{size}", "layers": layers}
    return job("torchtitan", model, seq_len, runtime=runtime, zero=3, **keys)


JOBS = {
    "bf16_accumulated": trainer(LLAMA_1B, 2048, passes=2, runtime=ALL_IN_BF16),
    "autocast": trainer(LLAMA2_7B, 8192),
    "fsdp": trainer(QWEN3_8B, 8192, dp=8, zero=3),
    "fsdp_accumulated": trainer(LLAMA_8B, 4096, passes=2, dp=8, zero=3, recompute="full"),
    "lora_ddp": trainer(LLAMA2_7B, 8192, lora={"rank": 16}, dp=2),
    "titan_chunked_loss": titan("8b", 8, 16384, RELEASE_0_3, dp=8),
    "titan_per_op": titan("8b", 4, 8192, WHOLE_LOSS, dp=8, micro_batch_size=2, recompute="per_op"),
    "titan_tp": titan("70b", 2, 8192, WHOLE_LOSS, dp=4, tp=8, micro_batch_size=8, recompute="full"),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_lowered_peak_is_the_recorded_one(meshwright, monkeypatch, name):
    plan = JOBS[name]
    if plan["framework"] == "torchtitan":
        monkeypatch.setenv("PYTHONPATH", str(TORCHTITAN))
    axes = {axis: plan["layout"].get(axis, 1) for axis in ("dp", "tp")}
    ranks = meshwright.write("ranks.yaml", {"cluster": plan["cluster"], "layout": axes})
    script = HERE / f"{plan['framework']}_train.py", json.dumps(plan)

    recorded = meshwright("explain", ranks, "--python", sys.executable, script=script)
    lowered = meshwright("explain", meshwright.write("plan.yaml", plan))
    assert lowered["memory_bytes"] == pytest.approx(recorded["memory_bytes"], rel=0.03)
