# Experts whose rows suit the grouped kernel, and a window, which takes the tiled attention. The
# script adds a layout.
model:
  family: llama
  layers: 2
  hidden: 128
  heads: 8
  kv_heads: 4
  ffn: 256
  vocab: 256
  experts: 8
  top_k: 2
  expert_ffn: 64
  sliding_window: 16
workload: {seq_len: 64, global_batch: 8}
