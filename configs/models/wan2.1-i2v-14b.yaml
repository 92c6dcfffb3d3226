# Sizes from the configs of Wan-AI/Wan2.1-I2V-14B-720P-Diffusers.
family: wan
layers: 40
hidden: 5120
heads: 40
ffn: 13824
condition_channels: 20 # the encoded first frame, and four of a mask
image_dim: 1280
text_encoder: {family: t5, layers: 24, hidden: 4096, heads: 64, ffn: 10240, vocab: 256384,
               buckets_in_each_layer: true}
image_encoder: {family: clip_vision, layers: 32, hidden: 1280, heads: 16, ffn: 5120,
                projection: 1024}
vae: {family: wan_vae}
