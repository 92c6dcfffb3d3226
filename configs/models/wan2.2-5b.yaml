# Sizes from the configs of Wan-AI/Wan2.2-TI2V-5B-Diffusers.
family: wan
layers: 30
hidden: 3072
heads: 24
ffn: 14336
channels: 48
vae_stride: [4, 16, 16]
expand_timesteps: true
text_encoder: {family: t5, layers: 24, hidden: 4096, heads: 64, ffn: 10240, vocab: 256384,
               buckets_in_each_layer: true}
vae: {family: wan_vae, width: 160, decoder_width: 256, channels: 48, patch: 2, in_channels: 12,
      out_channels: 12, shortcuts: true}
