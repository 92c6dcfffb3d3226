# How TRL's ModelConfig, and the scripts that follow transformers' examples, name the model's settings.
settings:
  - {name: [max_length, max_seq_length, block_size, model_max_length, max_seq_len, seq_length], is: workload.seq_len, only: read}
  - {name: gradient_checkpointing, is: recompute, words: {true: full, false: none}}
  - {name: no_gradient_checkpointing, sets: {recompute: none}, only: read}
  - {name: [dtype, torch_dtype], value: bfloat16, sets: &half {job.loads_16_bits: true, workload.dtype: bf16}, only: read}
  - {name: [dtype, torch_dtype], value: auto, sets: *half, only: read}
  - {name: attn_implementation, is: runtime.attention, words: &kernels {eager: standard, flash_attention_2: flash2, flash_attention_3: flash3, sdpa: flash2, flex_attention: flash2, kernels-community/flash-attn2: flash2, kernels-community/flash-attn: flash2, kernels-community/flash-attn3: flash3, kernels-community/vllm-flash-attn3: flash3}, only: read}
  - {name: [use_peft, use_lora, lora_enable, use_peft_lora], value: true, sets: {job.adapts: true}, only: read}
  - {name: [lora_r, lora_rank], is: workload.lora.rank, where: &adapts {job.adapts: true}, only: read}
  - {name: lora_target_modules, is: workload.lora.targets, as: adapted_modules, where: *adapts, only: read}
  - {name: lora_modules_to_save, is: workload.lora.also_train, as: adapted_modules, where: *adapts, only: read}
  - {name: [load_in_8bit, use_8bit_quantization], value: true, sets: {runtime.weight_dtype: int8}, only: read}
  - {name: [load_in_4bit, use_4bit_quantization, q_lora], value: true, sets: {runtime.weight_dtype: nf4}, only: read}
no_effect: [dtype, torch_dtype, config_name, lora_task_type, lora_bias]
