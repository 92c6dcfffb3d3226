# One image from FLUX.1-dev, with its two text encoders and its VAE. Without `layout`,
# `meshwright plan` finds the lowest latency.
model: flux.1-dev
cluster: {gpu: h100, gpus: 4}
workload:
  kind: denoise
  steps: 28
  image: {height: 1024, width: 1024}
  global_batch: 1
layout: {ulysses: 4}
