"""A classifier under DDP. Each word on the command line turns on a feature or a fault."""

import contextlib
import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

on = set(sys.argv[1:])
has_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if has_gpu else torch.device("cpu")
dist.init_process_group("nccl" if has_gpu else "gloo", device_id=device if has_gpu else None)
rank = dist.get_rank()

torch.manual_seed(7)
images = TensorDataset(torch.randn(96, 2, 6), torch.randint(5, (96,)))
sampler = DistributedSampler(images, seed=rank if "own-shuffle" in on else 0)
loader = DataLoader(
    images,
    batch_size=4,
    sampler=None if "no-sampler" in on else sampler,
    num_workers=2 if "cuda-features" in on else 0,
    pin_memory=has_gpu,
)

if "no-seed" in on:
    torch.seed()
layers = [nn.Conv1d(2, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5)]
if "noisy" in on:
    layers[1:1] = [nn.BatchNorm1d(4), nn.Dropout(0.3)]
if "sync-norm" in on:
    layers.insert(1, nn.SyncBatchNorm(4))
model = nn.Sequential(*layers).to(device)
model = nn.parallel.DistributedDataParallel(
    model, device_ids=[device] if has_gpu else None, init_sync="no-seed" not in on
)
rate = 0.01 * (1 + rank) if "own-rate" in on else 0.01
optimizer = torch.optim.AdamW(model.parameters(), lr=rate)
if "zero" in on:
    from torch.distributed.optim import ZeroRedundancyOptimizer

    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, lr=rate)
scaler = torch.amp.GradScaler(enabled=False)
if "cuda-features" in on:
    torch.cuda.set_device(device)
    model = torch.compile(model, mode="max-autotune")
    optimizer = torch.optim.AdamW(model.parameters(), lr=rate, fused=True, capturable=True)
    scaler, copies = torch.amp.GradScaler("cuda"), torch.cuda.Stream(priority=-1)


def to_gpu(tensor):
    if "cuda-features" not in on:
        return tensor.to(device)
    with torch.cuda.stream(copies):
        tensor = tensor.pin_memory().cuda(non_blocking=True)
    torch.cuda.current_stream().wait_event(copies.record_event())
    tensor.record_stream(torch.cuda.current_stream())
    assert tensor.is_cuda
    assert tensor.device == device
    return tensor


for step, batch in zip(range(3), loader, strict=False):
    x, y = map(to_gpu, batch)
    with model.no_sync() if "no-sync" in on else contextlib.nullcontext():
        with torch.autocast(device.type, enabled="cuda-features" in on):
            loss = nn.functional.cross_entropy(
                model(x), y, reduction="sum" if "sum" in on else "mean"
            )
        scaler.scale(loss).backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1e3)
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    if rank == 0:
        print(f"loss {step} {loss.item():.5f}")
        if "save-with-barrier" in on:
            dist.barrier()
dist.destroy_process_group()
