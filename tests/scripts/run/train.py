"""A model under FSDP2 and tensor parallelism, with a log and checkpoints as a real job has them."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

parser = argparse.ArgumentParser()
parser.add_argument("--tp", type=int, default=1)
parser.add_argument("--batch", type=int, default=1, help="samples of `width` tokens on a rank")
parser.add_argument("--steps", type=int, default=1000)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--save-every", type=int, default=1000)
parser.add_argument("--pause", type=float, default=0, help="seconds a step, for each data rank")
parser.add_argument("--fault", choices=["die", "throw", "hang", "memory", "leave"])
parser.add_argument("--fault-at-tp", type=int)
options = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
if device == "cuda":
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl" if device == "cuda" else "gloo")
rank, dp = dist.get_rank(), dist.get_world_size() // options.tp
mesh = init_device_mesh(device, (dp, options.tp), mesh_dim_names=("dp", "tp"))

torch.manual_seed(0)
width = options.width
model = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
model.append(nn.Tanh()).to(device)
if options.tp > 1:
    parallelize_module(model, mesh["tp"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
fully_shard(model, mesh=mesh["dp"])
optimizers = [torch.optim.AdamW(model[index].parameters()) for index in (0, 2)]
torch.manual_seed(1 + mesh["dp"].get_local_rank())


def go_wrong():
    if options.fault == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if options.fault == "memory":
        torch.empty(2**50, device=device)
    if options.fault == "hang":
        time.sleep(1000)  # hangs here
    if options.fault == "leave":
        sys.exit(0)
    raise ValueError("no such sample")  # throws here


with Path("train.log").open("w" if rank == 0 else "a") as log:
    for step in range(1, options.steps + 1):
        is_due = rank == 1 and step == 2 and options.fault_at_tp in (None, options.tp)
        if options.fault and is_due:
            go_wrong()
        time.sleep(options.pause * dp)
        loss = model(torch.randn(options.batch * width, width, device=device)).square().mean()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        print(step, loss.item(), file=log, flush=True)
        if rank == 0:
            print("trained step", step)
        if rank == 0 and step % options.save_every == 0:
            torch.save({"step": step}, "checkpoint.pt")  # saves here
dist.destroy_process_group()
