# Sizes from the configs of Qwen/Qwen-Image.
family: qwen_image
layers: 60
hidden: 3072
heads: 24
