# Sizes from the configs of Qwen/Qwen-Image.
family: qwen_image
layers: 60
hidden: 3072
heads: 24
# Qwen2.5-VL 7B, whose head and encoder of images are loaded with it.
text_encoder: {family: llama, layers: 28, hidden: 3584, heads: 28, kv_heads: 4, ffn: 18944,
               vocab: 152064, qkv_bias: true, template_len: 34, unused_parameters: 1221547520}
vae: {family: wan_vae}
