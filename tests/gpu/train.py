"""A Llama under FSDP2, for `check`, `explain` and `run` to be held against each other."""

import argparse
import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

sys.path.append(str(Path(__file__).parents[1] / "bench/peers"))
from llama import Llama, Sizes

SMALL = Sizes(layers=2, hidden=64, heads=4, kv_heads=2, ffn=128, vocab=256, seq_len=32)
# 1.2 billion parameters.
LARGE = Sizes(layers=16, hidden=2048, heads=16, kv_heads=8, ffn=8192, vocab=32768, seq_len=4096)


def send_before_receiving(device: str) -> None:
    """The message is too large for NCCL's buffers, so neither send can end."""
    message = torch.zeros(2**24, device=device)
    peer = 1 - dist.get_rank()
    dist.send(message, peer)
    dist.recv(message, peer)
    message.sum().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--deadlock", action="store_true")
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl" if device == "cuda" else "gloo")
    if options.deadlock:
        send_before_receiving(device)

    sizes, dtype = (LARGE, torch.bfloat16) if options.large else (SMALL, torch.float32)
    torch.manual_seed(0)
    with torch.device(device if options.large else "cpu"):
        model = Llama(sizes, dtype)
    model.to(device)
    model.cos, model.sin = model.cos.to(device), model.sin.to(device)
    for module in (*model.layers, model):
        fully_shard(module, mp_policy=MixedPrecisionPolicy(dtype, torch.float32))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    # On the host, so that the numbers are the same with and without a GPU.
    torch.manual_seed(1 + dist.get_rank())
    for step in range(8):
        tokens, targets = torch.randint(sizes.vocab, (2, 2, sizes.seq_len))
        loss = model(tokens.to(device), targets.to(device))
        loss.backward()
        if not options.large and dist.get_rank() == 0:
            print(f"loss of step {step}: {loss.item():.6f}")
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
