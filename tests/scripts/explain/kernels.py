"""Ops for which a GPU keeps other tensors than a CPU. Each line's result is 64 Mi elements."""

import torch
from flash_attn import flash_attn_func
from torch import nn
from torch.nn import functional


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(8, 8, 8192, 128, dtype=torch.bfloat16))
        # Its copy is the peak, at which all that the forward pass saves is there.
        self.ballast = nn.Parameter(torch.ones(()))

    def forward(self):
        x = functional.rms_norm(self.scale, [128])
        x = functional.dropout(x, 0.1)
        x = functional.scaled_dot_product_attention(x, x, x, dropout_p=0.1, is_causal=True)
        x = x.transpose(1, 2)
        x = flash_attn_func(x, x, x, causal=True, window_size=(127, 0))
        with torch.autocast("cuda", torch.bfloat16):
            y = x.softmax(-1)
        return y.sum() + self.ballast.expand(2**33).contiguous().sum()


model = Model().cuda()
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(2):
    model().backward()
    optimizer.step()
    optimizer.zero_grad()
