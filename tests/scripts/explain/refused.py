"""Steps whose cost on a GPU cannot be told from a run here."""

import sys

import torch
import torch.distributed as dist
from torch import nn

case = sys.argv[1]
dist.init_process_group("nccl")


def slow_forward(x):
    return x.cumsum(0)


class Model(nn.Linear):
    def forward(self, x):
        x = super().forward(x)
        if case == "scan":
            x = slow_forward(x)
        elif case == "threshold":
            x = x[x > 0]
        elif case == "count":
            x = x[: int((x.sum(1) > 0).sum())]
        elif case == "pipeline":
            dist.send(x, 1)
        return x


model = Model(64, 64).cuda()
run = torch.compile(model) if case == "compile" else model
optimizer = torch.optim.SGD(model.parameters())
for _ in range(1 if case == "one_step" else 2):
    run(torch.randn(64, 64, device="cuda")).sum().backward()
    optimizer.step()
