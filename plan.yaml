# A job.
model: llama3-8b
cluster: {gpu: h100}  # one node
workload: {seq_len: 4096, global_batch: 16}
layout:
  pp: 1
  dp: 2
  dp_replicate: 1
  dp_shard: 2
  cfg: 1
  sp: 1
  ring: 1
  ulysses: 1
  tp: 4
  order: [dp_shard, tp]
  ep: 1
  etp: 1
  zero: 2
  micro_batch_size: 8
  num_micro_batches: 1
  schedule: 1f1b
  virtual_stages: 1
  stage_layers: [32]
  recompute: none
  recompute_layers: 1
  tp_sequence_parallel: true
  sp_mode: strict
  offload: none
  offload_optimizer: false
