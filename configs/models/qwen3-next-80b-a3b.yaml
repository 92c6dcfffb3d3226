# Sizes from the config.json of Qwen3-Next-80B-A3B.
family: qwen3_next
layers: 48
global_every: 4
hidden: 2048
heads: 16
kv_heads: 2
head_dim: 256
ffn: 5120
vocab: 151936
rope_theta: 10000000
linear_key_heads: 16
linear_value_heads: 32
experts: 512
top_k: 10
expert_ffn: 512
shared_ffn: 512
