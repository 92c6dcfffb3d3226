# The same as wan-sp2.yaml with 27 tokens, so the second rank has one of padding.
model: wan-tiny
framework: fastvideo
cluster: {gpu: cpu, gpus: 2}
workload: {latent: [3, 6, 6], text_len: 8, global_batch: 1}
layout: {ulysses: 2, sp_mode: pad}
wiring: {loss: gathered}
