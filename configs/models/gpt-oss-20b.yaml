# The config.json of openai/gpt-oss-20b.
family: gpt_oss
layers: 24
hidden: 2880
heads: 64
kv_heads: 8
head_dim: 64
ffn: 2880
vocab: 201088
experts: 32
top_k: 4
rope_scaling: {rope_type: yarn, factor: 32, original_max_position_embeddings: 4096, truncate: false}
quantization: {format: mxfp4, skip: [self_attn]}
