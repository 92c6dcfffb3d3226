# Sizes from the configs of hunyuanvideo-community/HunyuanVideo.
family: hunyuan_video
layers: 60
double_layers: 20
hidden: 3072
heads: 24
