# Sizes from the config.json of Voxtral-Mini-3B-2507.
family: llama
layers: 30
hidden: 3072
heads: 32
kv_heads: 8
head_dim: 128
ffn: 8192
vocab: 131072
rope_theta: 100000000
audio: {family: voxtral, token_id: 24}
