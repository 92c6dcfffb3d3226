# MAGI-2 with its weights sharded over four ranks, but for the routed experts.
model: magi2-tiny
cluster: {gpu: cpu, gpus: 4}
workload:
  kind: denoise
  guidance: true
  latent: [2, 1, 3]
  audio_len: 5
  text_len: 3
  global_batch: 4
layout: {hsdp: {replicate: 1, shard: 4}}
runtime: {compile_regions: true}
