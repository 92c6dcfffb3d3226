# Sizes from the config.json of DeepSeek-V3, without its layer for multi-token prediction.
family: llama
layers: 61
hidden: 7168
heads: 128
head_dim: 192
ffn: 18432
vocab: 129280
norm_eps: 1e-6
latent_attention: {q_rank: 1536, kv_rank: 512, rope_dim: 64, value_dim: 128}
experts: 256
top_k: 8
expert_ffn: 2048
shared_experts: 1
dense_layers: 3
routing: {scoring: sigmoid, scale: 2.5, biased: true, groups: 8, top_groups: 4}
quantization: fp8
