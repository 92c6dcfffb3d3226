# Sizes from the config.json of Qwen3-VL-8B-Instruct.
family: llama
layers: 36
hidden: 4096
heads: 32
kv_heads: 8
head_dim: 128
ffn: 12288
vocab: 151936
qk_norm: true
norm_eps: 1e-6
rope_theta: 5000000
vision: {family: qwen3_vl, deepstack_layers: [8, 16, 24], token_id: 151655, video_token_id: 151656}
