"""Trains a small model with DeepSpeed, at the ZeRO stage that is the one argument."""

import sys

import deepspeed
import torch
from torch import nn

torch.manual_seed(0)
samples = torch.utils.data.TensorDataset(torch.randn(64, 12), torch.randn(64, 3))
model = nn.Sequential(nn.Linear(12, 20), nn.ReLU(), nn.Linear(20, 3))
engine, _, loader, _ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.AdamW(model.parameters()),
    training_data=samples,
    config={"train_micro_batch_size_per_gpu": 2, "zero_optimization": {"stage": int(sys.argv[1])}},
)
for _, (x, y) in zip(range(2), loader, strict=False):
    engine.backward(nn.functional.mse_loss(engine(x.to(engine.device)), y.to(engine.device)))
    engine.step()
