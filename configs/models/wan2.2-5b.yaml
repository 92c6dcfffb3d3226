# Sizes from the configs of Wan-AI/Wan2.2-TI2V-5B-Diffusers.
family: wan
layers: 30
hidden: 3072
heads: 24
ffn: 14336
channels: 48
vae_stride: [4, 16, 16]
expand_timesteps: true
