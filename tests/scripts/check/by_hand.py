"""Attention with its heads split by hand over all ranks, as Megatron does it."""

import sys

import torch
import torch.distributed as dist
from torch import nn

on = set(sys.argv[1:])
dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
rank, tp = dist.get_rank(), dist.get_world_size()
HEADS, FEATURES = 4, 8
WIDTH = HEADS * FEATURES


class SumGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, gradient):
        gradient = gradient.clone()
        if "no-backward-sum" not in on:
            dist.all_reduce(gradient)
        return gradient


class SumOutput(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        total = x.clone()
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx, gradient):
        return gradient


def attend(q, k, v):
    if "flash" in on:
        from flash_attn import flash_attn_func

        return flash_attn_func(q, k, v, causal=True)
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    if "flex" in on:
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention

        mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, q.shape[2], k.shape[2])
        return torch.compile(flex_attention)(q, k, v, block_mask=mask).transpose(1, 2)
    return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.norm = nn.LayerNorm(WIDTH)
        torch.manual_seed(10 + rank)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH // tp), nn.Linear(WIDTH // tp, WIDTH, False)

    def forward(self, x):
        projected = self.qkv(SumGradient.apply(self.norm(x)))
        heads = attend(*projected.unflatten(-1, (3, -1, FEATURES)).unbind(2))
        return SumOutput.apply(self.out(heads.flatten(2)))


model = Model()
optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
torch.manual_seed(1)
for step, x in enumerate(torch.randn(2, 3, 5, WIDTH)):
    loss = (model(x) - x.flip(1)).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if rank == 0:
        print(f"loss {step} {loss.item():.5f}")
dist.destroy_process_group()
