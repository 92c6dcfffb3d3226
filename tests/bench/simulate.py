"""How fast `check` simulates many ranks, beside PyTorch's LocalTensorMode."""

from collections.abc import Iterator

from figures import Figure, below_peer, mebibytes, seconds, under
from processes import Json, Meshwright, Outcome, ProcessError, least, run_peer, take_turns

ROUNDS = 3
TP = 8
MICRO_BATCH = 2
SEQ_LEN = 16
SIZES = {"layers": 2, "hidden": 64, "heads": 8}
# Three matrices of the gated MLP hold about as many weights as the two of the peer's.
GATED_FFN = 168
PEER_FFN = 256


def plan(dp: int) -> Json:
    return {
        "model": {"family": "llama", **SIZES, "ffn": GATED_FFN, "vocab": 64},
        "workload": {"seq_len": SEQ_LEN, "global_batch": dp * MICRO_BATCH},
        "layout": {
            "dp": dp,
            "tp": TP,
            "micro_batch_size": MICRO_BATCH,
            "tp_sequence_parallel": False,
        },
    }


def check(meshwright: Meshwright, dp: int) -> Outcome:
    outcome = meshwright.run("check", plan(dp), threads=1)
    parity = outcome.report["parity"]
    if parity["ranks"] != dp * TP or parity["twin"]:
        raise ProcessError(f"`check` did not simulate the model itself on every rank: {parity}")
    return outcome


def local_tensor_mode(dp: int) -> Outcome:
    options = SIZES | {"ffn": PEER_FFN, "seq_len": SEQ_LEN, "batch": MICRO_BATCH}
    return run_peer("local_tensor_step.py", options | {"dp": dp, "tp": TP}, threads=1)


def measure(meshwright: Meshwright) -> Iterator[Figure]:
    ours, peer = take_turns(ROUNDS, lambda: check(meshwright, 8), lambda: local_tensor_mode(8))
    yield below_peer(
        "64 ranks, one step",
        seconds,
        least(ours, lambda run: run.report["parity"]["simulate_s"]),
        least(peer, lambda run: run.report["step_time_s"]),
        factor=50,
    )
    yield below_peer(
        "64 ranks, process CPU time",
        seconds,
        least(ours, lambda run: run.cpu_s),
        least(peer, lambda run: run.cpu_s),
        factor=10,
    )

    large = [check(meshwright, 128) for _ in range(ROUNDS)]
    yield under("1,024 ranks, process CPU time", seconds, least(large, lambda run: run.cpu_s), 5)
    yield under(
        "1,024 ranks, peak RSS", mebibytes, least(large, lambda run: run.peak_rss_bytes), 2**30
    )
