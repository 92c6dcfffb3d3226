# Wan2.2's two transformers, its text encoder and its VAE have 64 GiB of weights, and each of these
# GPUs has 24. Each rank keeps half of every layer on the host, where the other parts wait too.
model: wan2.2-a14b
cluster: {gpu: rtx4090, gpus: 2, host_memory: 128GiB}
workload:
  kind: denoise
  guidance: true
  steps: 40
  video: {frames: 81, height: 480, width: 832}
  global_batch: 1
layout:
  ulysses: 2
  offload: layerwise_allgather
  offload_idle: true
  shard_encoders: true
  vae_parallel: 2
