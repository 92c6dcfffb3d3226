"""PyTorch's GPipe over replicas. With `own-norm`, each stage clips by the norm of its own share."""

import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp, pipelining
from torch.utils.data import DataLoader, DistributedSampler

pp = int(sys.argv[1])
mesh = dist.init_device_mesh("cuda", (pp, torch.cuda.device_count() // pp))
place, device = mesh.get_local_rank(0), torch.device("cuda", torch.cuda.current_device())
torch.manual_seed(0)
pairs = torch.randn(32, 2, 6)
blocks = nn.Sequential(*(nn.Sequential(nn.Linear(6, 6), nn.Tanh()) for _ in range(4)))
model = blocks[place * 4 // pp : (place + 1) * 4 // pp].to(device)
fsdp.fully_shard(model, mesh=dist.DeviceMesh.from_group(mesh.get_group(1), "cuda"))
stage = pipelining.PipelineStage(model, place, pp, device, group=mesh.get_group(0))
gpipe = pipelining.ScheduleGPipe(stage, 2, nn.MSELoss())
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch in DataLoader(
    pairs, 8, sampler=DistributedSampler(pairs, mesh.size(1), mesh.get_local_rank(1))
):
    x, y = batch.to(device).transpose(0, 1).contiguous()
    gpipe.step(*[x][: stage.is_first], target=y if stage.is_last else None)
    squares = nn.utils.get_total_norm([each.grad for each in model.parameters()]).full_tensor() ** 2
    if "own-norm" not in sys.argv:
        dist.all_reduce(squares, group=mesh.get_group(0))
    nn.utils.clip_grads_with_norm_(model.parameters(), 0.01, squares.sqrt())
    optimizer.step()
    optimizer.zero_grad()
