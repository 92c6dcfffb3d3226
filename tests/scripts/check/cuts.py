"""Shards made by hand that are no equal, contiguous blocks of the whole."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.nn.functional import all_reduce

dist.init_process_group("gloo")
rank, tp = dist.get_rank(), dist.get_world_size()
WORDS, WIDTH, HEADS, KV_HEADS = 10, 8, 4, 2


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        # Two ranks hold each KV head.
        torch.manual_seed(rank * KV_HEADS // tp)
        self.values = nn.Linear(WIDTH, 3 * max(KV_HEADS // tp, 1), bias=False)
        torch.manual_seed(10 + rank)
        # The vocabulary is padded by more than a shard.
        self.embedding = nn.Embedding(WORDS if tp == 1 else 5, WIDTH)
        # Nothing in its name says that it fuses two matrices.
        self.first = nn.Linear(WIDTH, 2 * 3 * HEADS // tp)
        self.last = nn.Linear(3 * HEADS // tp, WIDTH, bias=False)

    def forward(self, tokens):
        rows = self.embedding.num_embeddings
        x = all_reduce(self.embedding(tokens % rows) * (tokens // rows == rank)[:, None])
        gate, up = self.first(x).chunk(2, -1)
        values = self.values(x).unflatten(-1, (-1, 3))
        values = values.repeat_interleave(up.shape[-1] // 3 // values.shape[1], 1).flatten(1)
        return all_reduce(self.last(gate.sigmoid() * up * values))


model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
copies, _ = dist.new_subgroups(max(tp // KV_HEADS, 1))
for _ in range(2):
    (model(torch.arange(WORDS)).square().mean() / tp).backward()
    dist.all_reduce(model.values.weight.grad, group=copies)
    optimizer.step()
    optimizer.zero_grad()
