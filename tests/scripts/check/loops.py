"""Data parallelism by hand, in the many forms that a loop takes. Each word names one of them."""

import sys

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, IterableDataset

on = set(sys.argv[1:])
dist.init_process_group("gloo")
rank, world = dist.get_rank(), dist.get_world_size()
numbers = np.random.default_rng(rank)


class Stream(IterableDataset):
    def __iter__(self):
        return (torch.randn(length, 4) for length in (2 + rank, 3, 4, 1 + rank))


def batches():
    if "numpy" in on:
        return (torch.from_numpy(numbers.random((2, 3, 4), np.float32)) for _ in range(2))
    torch.manual_seed(rank)
    if "padded-stream" in on:
        return DataLoader(Stream(), 2, collate_fn=lambda each: pad_sequence(each, True))
    return DataLoader(torch.randn(4, 3, 4), 2)  # Each rank has a data set of its own.


def timesteps(count):
    if "beta" in on:
        return torch.distributions.Beta(2.0, 3.0).sample((count, 1, 1))
    if "numpy-timesteps" in on:
        return torch.tensor(numbers.random((count, 1, 1)), dtype=torch.float32)
    if "one-timestep" in on:
        return torch.rand(())
    return torch.ones(count, 1, 1)


torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 6, bias=False), nn.Tanh(), nn.Linear(6, 4, bias=False))
model.register_buffer("load", torch.zeros(4))
weights = list(model.parameters())
flat = nn.utils.parameters_to_vector(weights).detach()
masters = [flat.chunk(world)[rank].clone()] if "flat-zero" in on else weights
optimizer = torch.optim.AdamW(masters, lr=0.01)
if "checkpointer" in on:
    get_state_dict(model, optimizer)

for x in batches():
    loss = (model(x * timesteps(len(x))) - x).square().sum() / len(x)
    loss.backward()
    for weight in weights:
        dist.all_reduce(weight.grad, dist.ReduceOp.SUM if "sum" in on else dist.ReduceOp.AVG)
    if "flat-zero" in on:
        masters[0].grad = torch.cat([each.grad.flatten() for each in weights]).chunk(world)[rank]
    optimizer.step()
    model.zero_grad()
    if "flat-zero" in on:
        dist.all_gather_into_tensor(flat, masters[0])
        nn.utils.vector_to_parameters(flat.clone(), weights)
    if "own-buffer" in on:
        model.load += x.mean((0, 1))
    if "evaluate" in on and rank == 0:
        with torch.no_grad():
            for held_out in DataLoader(torch.ones(2, 3, 4)):
                model(held_out)
