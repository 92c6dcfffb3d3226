# Sizes from the configs of hunyuanvideo-community/HunyuanVideo.
family: hunyuan_video
layers: 60
double_layers: 20
hidden: 3072
heads: 24
text_encoder: {family: llama, layers: 32, hidden: 4096, heads: 32, kv_heads: 8, ffn: 14336,
               vocab: 128320, template_len: 95}
text_encoder_2: {family: clip, layers: 12, hidden: 768, heads: 12, ffn: 3072}
vae: {family: autoencoder_kl, video: true, tile: 256}
