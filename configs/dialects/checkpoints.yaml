# How a checkpoint's name on the hub leads to a preset, where its config is not on this machine. A
# name is cut into words at `-` and `_`, in lower case. What is left of them is joined, and held
# against the presets' names.

# These leave a model as it is.
idle: [meta, instruct, thinking, base, diffusers, preview, t2v, ti2v, 480p, 720p, v0.1, "2507", "2512", "0905", "0324"]

# The starts of names that have the sizes of another.
same_as: {llama3.1: llama3, llama3.3: llama3, deepseekv3.1: deepseekv3, deepseekr1: deepseekv3}

# These say how the weights are stored.
formats:
  {bf16: off, fp8: fp8, int8: int8, awq: int4, gptq: int4, int4: int4, w4a16: int4, bnb: nf4, 4bit: nf4,
   fp4: nvfp4, nvfp4: nvfp4, mxfp4: mxfp4}

# Whole names that are a preset with other keys.
variants:
  kimi-k2-thinking: {from: kimi-k2, quantization: {format: int4, bits: 4.5, skip: [shared_experts]}}
  wan2.2-i2v-a14b: &wan_i2v {from: wan2.2-a14b, condition_channels: 20, transformer_2: {condition_channels: 20}}
  wan2.2-i2v-a14b-diffusers: *wan_i2v
