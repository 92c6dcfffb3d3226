# Small enough for `meshwright run --verify` on a laptop, and awkward on purpose: tied embeddings,
# uneven stages, a vocabulary that tp does not divide, and samples with different numbers of labels.
model:
  family: llama
  layers: 3
  hidden: 64
  heads: 8
  kv_heads: 4
  ffn: 128
  vocab: 251
  tied_embeddings: true
cluster: {gpu: cpu, gpus: 4}
workload: {seq_len: 32, global_batch: 8, masked_labels: true, clip_norm: 1.0}
layout: {pp: 2, tp: 2, micro_batch_size: 2}
