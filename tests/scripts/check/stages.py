"""A pipeline by hand, with replicas. Each stage numbers its layers from 0, and slices the data."""

import argparse

import torch
import torch.distributed as dist
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--pp", type=int, default=2)
parser.add_argument("--no-mean", action="store_true", help="a fault: gradients are only summed")
options = parser.parse_args()
dist.init_process_group("gloo")
rank, dp = dist.get_rank(), dist.get_world_size() // options.pp
stage, replica = divmod(rank, dp)
replicas, _ = dist.new_subgroups(dp)

torch.manual_seed(0)
inputs, targets = torch.randn(2, 64, 4, 10)
torch.manual_seed(1 + stage)
model = nn.Sequential(
    *(each for _ in range(4 // options.pp) for each in (nn.Linear(10, 10), nn.Tanh()))
)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

for step in range(2):
    x = inputs[step * dp + replica].clone()
    if stage > 0:
        dist.recv(x, rank - dp)
        x.requires_grad_()
    y = model(x)
    if stage < options.pp - 1:
        dist.send(y.detach(), rank + dp)
        dist.recv(gradient := torch.empty_like(y), rank + dp)
        y.backward(gradient)
    else:
        loss = nn.functional.mse_loss(y, targets[step * dp + replica])
        loss.backward()
        if replica == 0:
            print(f"loss {step} {loss.item():.5f}")
    if stage > 0:
        dist.send(x.grad, rank - dp)
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad, group=replicas)
        parameter.grad /= 1 if options.no_mean else dp
    optimizer.step()
    optimizer.zero_grad()
dist.destroy_process_group()
