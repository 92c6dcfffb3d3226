"""A training script as a user has it: transformers' Llama under FSDP2.

`explain` is given it as it is. With `--alone` it really runs as one rank, over PyTorch's fake
backend, and prints the most that the CPU's allocator held in the second step.
"""

import argparse
import json
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import LlamaConfig, LlamaForCausalLM


def train(config: LlamaConfig, args: argparse.Namespace, device: str) -> Iterator[None]:
    """Yields after each optimizer step."""
    with torch.device("meta"):
        model = LlamaForCausalLM(config)  # type: ignore[no-untyped-call]
    if args.recompute:
        model.gradient_checkpointing_enable()  # type: ignore[no-untyped-call]
    mesh = init_device_mesh(device, (dist.get_world_size(),))
    policy = MixedPrecisionPolicy(getattr(torch, args.dtype), torch.float32)
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh, mp_policy=policy)
    model.to_empty(device=device)
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    while True:
        tokens = torch.randint(config.vocab_size, (1, args.seq_len), device=device)
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()
        yield
        optimizer.zero_grad()


def allocations(events: Any) -> Iterator[Any]:
    for event in events:
        if event.tag == torch._C._profiler._EventType.Allocation:
            yield event
        yield from allocations(event.children)


def allocator_peak(steps: Iterator[None]) -> int:
    """The profiler counts only what is allocated while it is on, so it sees the first step too."""
    with torch.profiler.profile(profile_memory=True) as profile:
        next(steps)
        with torch.profiler.record_function("second step"):
            next(steps)
    roots = profile.profiler.kineto_results.experimental_event_tree()
    second = [event for event in roots if event.name == "second step"]
    return int(max(event.extra_fields.total_allocated for event in allocations(second)))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", type=json.loads, required=True)
    parser.add_argument("--seq-len", type=int, required=True)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--recompute", type=int, default=0)
    parser.add_argument("--alone", type=int, metavar="WORLD_SIZE")
    args = parser.parse_args()
    config = LlamaConfig(**args.config)
    if args.alone:
        from torch.testing._internal.distributed.fake_pg import FakeStore

        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=args.alone)
        print(json.dumps({"memory_bytes": allocator_peak(train(config, args, "cpu"))}))
    else:
        dist.init_process_group("nccl")
        for _ in zip(range(10), train(config, args, "cuda"), strict=False):
            pass


if __name__ == "__main__":
    main()
