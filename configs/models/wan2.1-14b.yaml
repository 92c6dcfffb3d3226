# Sizes from the config of Wan2.1 T2V 14B, in Wan-Video/Wan2.1.
family: wan
layers: 40
hidden: 5120
heads: 40
ffn: 13824
text_encoder: {family: t5, layers: 24, hidden: 4096, heads: 64, ffn: 10240, vocab: 256384,
               buckets_in_each_layer: true}
vae: {family: wan_vae}
