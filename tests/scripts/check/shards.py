"""A language model under FSDP, with tensor and sequence parallelism by DTensor."""

import argparse

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp
from torch.distributed.tensor import Replicate, Shard, parallel
from torch.utils.checkpoint import checkpoint

parser = argparse.ArgumentParser()
parser.add_argument("--tp", type=int, default=1)
parser.add_argument("--fsdp1", choices=["flat", "original"])
parser.add_argument("--own-tokens", action="store_true", help="a fault: seeds by the global rank")
options = parser.parse_args()
WIDTH, WORDS = 24, 50


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(WIDTH)
        self.gate, self.out = nn.Linear(WIDTH, 64), nn.Linear(64, WIDTH)

    def forward(self, x):
        return x + self.out(self.gate(self.norm(x)).sigmoid())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.layers = nn.Embedding(WORDS, WIDTH), nn.ModuleList([Layer(), Layer()])
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        x = self.layers[0](self.table(tokens))
        return self.head(checkpoint(self.layers[1], x, use_reentrant=False))


device = "cuda" if torch.cuda.is_available() else "cpu"
dist.init_process_group()
shape = dist.get_world_size() // options.tp, options.tp
mesh = dist.init_device_mesh(device, shape, mesh_dim_names=("dp", "tp"))
torch.manual_seed(3)
with torch.device(device):
    model = Model()
if options.tp > 1:
    styles = {
        "table": parallel.RowwiseParallel(input_layouts=Replicate(), output_layouts=Shard(1)),
        "layers.*.norm": parallel.SequenceParallel(),
        "layers.*.gate": parallel.ColwiseParallel(input_layouts=Shard(1)),
        "layers.*.out": parallel.RowwiseParallel(output_layouts=Shard(1)),
        "head": parallel.ColwiseParallel(input_layouts=Shard(1), output_layouts=Replicate()),
    }
    parallel.parallelize_module(model, mesh["tp"], styles)
if options.fsdp1:
    policy = fsdp.wrap.ModuleWrapPolicy([Layer])
    model = fsdp.FullyShardedDataParallel(
        model, auto_wrap_policy=policy, device_id=0, use_orig_params=options.fsdp1 == "original"
    )
else:
    for unit in (*model.layers, model):
        fsdp.fully_shard(unit, mesh=mesh["dp"])
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

torch.manual_seed(dist.get_rank() if options.own_tokens else mesh["dp"].get_local_rank())
for step in range(2):
    text = torch.randint(WORDS, (3, 17), device=device)
    loss = nn.functional.cross_entropy(model(text[:, :-1]).mT, text[:, 1:])
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if dist.get_rank() == 0:
        print(f"loss {step} {loss.item():.5f}")
dist.destroy_process_group()
