"""A mixture of experts with uneven all-to-alls, before an MLP that is split over tp by hand."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.nn import functional as differentiable

TOKENS, WIDTH, EXPERTS, TOP_K, TP = 4096, 1024, 16, 2, 2

dist.init_process_group("nccl")
world = dist.get_world_size()
tp, _ = dist.new_subgroups(TP)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.router = nn.Linear(WIDTH, EXPERTS, bias=False)
        self.experts = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(EXPERTS // world))
        self.up = nn.Linear(WIDTH, WIDTH // TP)
        self.down = nn.Linear(WIDTH // TP, WIDTH)

    def forward(self, x):
        gates, choices = self.router(x).softmax(-1).topk(TOP_K)
        order = choices.flatten().argsort()
        counts = choices.flatten().bincount(minlength=EXPERTS)
        arriving = torch.empty_like(counts)
        dist.all_to_all_single(arriving, counts)
        sent, received = (each.view(world, -1).sum(1).tolist() for each in (counts, arriving))
        rows = x[order // TOP_K]
        rows = differentiable.all_to_all_single(
            x.new_empty(sum(received), WIDTH), rows, received, sent
        )
        owners = (
            torch.arange(len(self.experts), device="cuda").repeat(world).repeat_interleave(arriving)
        )
        results = torch.empty_like(rows)
        for number, expert in enumerate(self.experts):
            assert (owners == number).sum() == TOKENS * TOP_K * world // EXPERTS
            results[owners == number] = expert(rows[owners == number])
        rows = differentiable.all_to_all_single(
            x.new_empty(sum(sent), WIDTH), results, sent, received
        )
        x = x.index_add(0, order // TOP_K, rows * gates.flatten()[order, None])
        return differentiable.all_reduce(self.down(self.up(x).relu()), group=tp)


model = Model().cuda()
optimizer = torch.optim.SGD(model.parameters())
for _ in range(2):
    loss = model(torch.randn(TOKENS, WIDTH, device="cuda", requires_grad=True)).mean()
    assert loss.isfinite()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(loss.item())
