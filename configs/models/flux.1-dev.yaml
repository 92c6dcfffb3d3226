# Sizes from the transformer's config of black-forest-labs/FLUX.1-dev.
family: flux
layers: 57
double_layers: 19
hidden: 3072
heads: 24
guidance_embeds: true
