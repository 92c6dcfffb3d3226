# Sizes from the configs of Wan-AI/Wan2.2-T2V-A14B-Diffusers.
family: wan
layers: 40
hidden: 5120
heads: 40
ffn: 13824
