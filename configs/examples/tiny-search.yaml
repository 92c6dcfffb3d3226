# Four ranks of a small model, with only `tp` left open: a search that `run --top` can time on a CPU.
model: {family: llama, layers: 2, hidden: 64, heads: 4, ffn: 256, vocab: 256}
cluster: {gpu: cpu, gpus: 4}
workload: {seq_len: 64, global_batch: 4}
layout: {pp: 1, ulysses: 1, ring: 1, dp_replicate: 1, zero: 3}
