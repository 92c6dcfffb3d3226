# MAGI-2 on four ranks. Each uploads half of a layer, and `dp` peers gather the whole.
model: magi2-tiny
cluster: {gpu: cpu, gpus: 4}
workload:
  kind: denoise
  guidance: true
  latent: [2, 1, 3]
  audio_len: 5
  text_len: 3
  global_batch: 2
layout: {dp: 2, ulysses: 2, offload: layerwise_allgather}
runtime: {compile_regions: true}
