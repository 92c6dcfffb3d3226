# MAGI-2 on four ranks, each of which streams its own weights from the host.
model: magi2-tiny
cluster: {gpu: cpu, gpus: 4}
workload:
  kind: denoise
  guidance: true
  latent: [2, 1, 3]
  audio_len: 5
  text_len: 3
  global_batch: 2
layout: {dp: 2, ulysses: 2, offload: layerwise}
runtime: {compile_regions: true}
