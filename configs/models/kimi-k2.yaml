# The config.json of moonshotai/Kimi-K2-Instruct.
family: llama
layers: 61
hidden: 7168
heads: 64
head_dim: 192
ffn: 18432
vocab: 163840
norm_eps: 1e-6
rope_theta: 50000
rope_scaling: {rope_type: yarn, factor: 32, original_max_position_embeddings: 4096, beta_fast: 1,
               mscale: 1, mscale_all_dim: 1}
latent_attention: {q_rank: 1536, kv_rank: 512, rope_dim: 64, value_dim: 128}
experts: 384
top_k: 8
expert_ffn: 2048
shared_experts: 1
dense_layers: 1
routing: {scoring: sigmoid, scale: 2.827, biased: true}
quantization: fp8
