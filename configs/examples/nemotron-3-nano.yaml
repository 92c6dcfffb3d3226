# A hybrid of Mamba-2, attention and experts, on four nodes. Around each scan, `ulysses` trades tokens
# for Mamba's heads.
model: nemotron-3-nano-30b-a3b
cluster: {gpu: h100, nodes: 4}
workload: {seq_len: 8192, global_batch: 128, clip_norm: 1.0}
layout: {dp: 16, ulysses: 2, ep: 8, zero: 1}
