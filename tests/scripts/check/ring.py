"""Causal attention under PyTorch's `context_parallel`, in ranks that the script itself spawns."""

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.tensor.experimental import context_parallel


class Attention(nn.Linear):
    def forward(self, x):
        q, k, v = super().forward(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def train(rank, size):
    dist.init_process_group("nccl", "tcp://localhost:23456", rank=rank, world_size=size)
    mesh = dist.init_device_mesh("cuda", (size,))
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(Attention(6, 48).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x in torch.utils.data.DataLoader(torch.randn(4, 8, 6), 2):
        with context_parallel(mesh, buffers=[x], buffer_seq_dims=[1]):
            model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


count = torch.cuda.device_count()
torch.multiprocessing.spawn(train, (count,), count)
