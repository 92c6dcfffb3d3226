# Sizes from the configs of Wan-AI/Wan2.2-T2V-A14B-Diffusers.
family: wan
layers: 40
hidden: 5120
heads: 40
ffn: 13824
transformer_2: {}
text_encoder: {family: t5, layers: 24, hidden: 4096, heads: 64, ffn: 10240, vocab: 256384,
               buckets_in_each_layer: true}
vae: {family: wan_vae}
