# Sizes from the transformer's config of black-forest-labs/FLUX.1-dev.
family: flux
layers: 57
double_layers: 19
hidden: 3072
heads: 24
guidance_embeds: true
text_encoder: {family: clip, layers: 12, hidden: 768, heads: 12, ffn: 3072}
text_encoder_2: {family: t5, layers: 24, hidden: 4096, heads: 64, ffn: 10240, vocab: 32128}
vae: {family: autoencoder_kl, quant_conv: false, post_quant_conv: false}
