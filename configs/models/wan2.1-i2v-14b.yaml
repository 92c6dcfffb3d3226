# Sizes from the configs of Wan-AI/Wan2.1-I2V-14B-720P-Diffusers.
family: wan
layers: 40
hidden: 5120
heads: 40
ffn: 13824
condition_channels: 20 # the encoded first frame, and four of a mask
image_dim: 1280
