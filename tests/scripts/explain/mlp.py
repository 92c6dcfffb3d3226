"""Residual MLPs under each of PyTorch's kinds of parallelism. Every size is easy to work out."""

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import parallel
from torch.utils.checkpoint import checkpoint

LAYERS, WIDTH, INNER, ROWS = 8, 4096, 16384, 8192

parser = argparse.ArgumentParser()
parser.add_argument("kind", choices=["ddp", "fsdp", "pipeline"])
parser.add_argument("--pp", type=int, default=1)
parser.add_argument("--tp", type=int, default=1)
parser.add_argument("--recompute", action="store_true")
args = parser.parse_args()


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(WIDTH, INNER, bias=False)
        self.down = nn.Linear(INNER, WIDTH, bias=False)

    def branch(self, x):
        inner = self.up(x).relu()
        return self.down(inner)

    def forward(self, x):
        if args.recompute:
            return x + checkpoint(self.branch, x, use_reentrant=False)
        return x + self.branch(x)


device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("nccl")
mesh = init_device_mesh(
    "cuda",
    (args.pp, dist.get_world_size() // (args.pp * args.tp), args.tp),
    mesh_dim_names=("pp", "dp", "tp"),
)
model = nn.Sequential(*(Layer() for _ in range(LAYERS // args.pp))).to(device)
if args.kind == "ddp":
    model = nn.parallel.DistributedDataParallel(model, device_ids=[device])
elif args.kind == "fsdp":
    styles = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
    for layer in model:
        if args.tp > 1:
            parallel.parallelize_module(layer, mesh["tp"], styles)
        fully_shard(layer, mesh=mesh["dp"])
    fully_shard(model, mesh=mesh["dp"])
else:
    from torch.distributed import pipelining

    index, group = mesh["pp"].get_local_rank(), mesh["pp"].get_group()
    stage = pipelining.PipelineStage(model, index, args.pp, device, group=group)
    schedule = pipelining.Schedule1F1B(stage, 4, loss_fn=nn.functional.mse_loss)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)

# 128 GiB, which stay on the host.
data = torch.randn(1024, ROWS, WIDTH)
for batch in data:
    x = batch.to(device)
    if args.kind != "pipeline":
        model(x).sum().backward()
    elif stage.is_first:
        schedule.step(x)
    else:
        schedule.step(target=x if stage.is_last else None)
    optimizer.step()
    optimizer.zero_grad()
raise SystemExit("the script was not stopped")
