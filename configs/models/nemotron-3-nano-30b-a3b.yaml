# Sizes from the config.json of NVIDIA-Nemotron-3-Nano-30B-A3B.
family: nemotron_h
pattern: MEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEM*EMEMEMEM*EMEMEMEME
hidden: 2688
heads: 32
kv_heads: 2
head_dim: 128
ffn: 1856
vocab: 131072
mamba_heads: 64
mamba_groups: 8
experts: 128
top_k: 6
expert_ffn: 1856
shared_ffn: 3712
routing: {scale: 2.5}
