# Wan at `sp` 2 as FastVideo trains it: every rank gathers the output and takes the whole loss, so
# gradients are averaged over `sp`.
model: wan-tiny
framework: fastvideo
cluster: {gpu: cpu, gpus: 2}
workload: {latent: [4, 8, 8], text_len: 8, global_batch: 1}
layout: {ulysses: 2}
wiring: {loss: gathered}
