# All of Qwen3-VL 8B on four images a sample. With no `stage_layers`, the first stage gets fewer
# layers, since it also runs the vision transformer.
model: qwen3-vl-8b
cluster: {gpu: h100}
workload: {seq_len: 4096, image: {height: 768, width: 1024}, images: 4, global_batch: 64, clip_norm: 1.0}
layout: {pp: 2, dp: 2, tp: 2, zero: 1}
