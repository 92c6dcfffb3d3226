# huggingface/trl f2cd5771: `trl sft`, and scripts that take SFTConfig and ModelConfig.
framework: transformers
like: launcher
include: [accelerate-launch, trainer-model, trainer, trainer-fsdp, accelerate-sharding, trainer-settings]
include_under: {deepspeed: deepspeed-settings}
programs: [trl sft, trl.scripts.sft, sft.py model_name_or_path dataset_name, sft.py model_name_or_path dataset_mixture*, --use_peft, use_peft,
           --dataset_text_field, dataset_text_field, --assistant_only_loss, assistant_only_loss, --completion_only_loss, completion_only_loss,
           model_name_or_path dataset_name max_length, model_name_or_path datasets]
outranks: [transformers, accelerate, deepspeed]
config_files: [--config, --accelerate_config]
asks_for_deepspeed: [accelerate_config=zero1, accelerate_config=zero2, accelerate_config=zero3]
settings:
  - {text: "@torchrun@ -m trl.scripts.sft"}
  - {text: "--model_name_or_path @model@"}
  - {name: max_length, is: workload.seq_len}
  - {name: dtype, value: bfloat16, when: [dtype == bf16, lora == true or master_weights == false], only: write}
  - {name: bf16, value: false, sets: {workload.dtype: fp32}}
  - {name: attn_implementation, is: runtime.attention, words: {eager: standard, flash_attention_3: flash3}, only: write}
  - {name: loss_type, value: nll, when: [fused_loss == false], only: write}
  - {name: loss_type, value: nll, sets: &whole {job.whole_logits: true}, only: read}
  - {name: loss_type, value: dft, sets: *whole, only: read}
  - {name: activation_offloading, is: offload_activations, words: {true: true, false: false}, omit: false}
  - {name: use_peft, value: true, when: lora == true, only: write}
  - {name: lora_r, is: workload.lora.rank, only: write}
  - {name: lora_target_modules, is: workload.lora.targets, only: write}
  - {name: lora_target_modules, value: all-linear, when: lora == true, only: write}
  - {name: lora_modules_to_save, is: workload.lora.also_train, only: write}
  - {name: load_in_4bit, value: true, sets: {runtime.weight_dtype: nf4}, only: write}
  - {name: load_in_8bit, value: true, sets: {runtime.weight_dtype: int8}, only: write}
  # trl/accelerate_configs
  - {name: accelerate_config, value: single_gpu, sets: {job.world_size: 1}, only: read}
  - {name: accelerate_config, value: multi_gpu, sets: {job.world_size: 8}, only: read}
  - {name: accelerate_config, value: fsdp1, sets: {job.world_size: 8, job.fsdp: true, zero: 3}, only: read}
  - {name: accelerate_config, value: fsdp2, sets: {job.world_size: 8, job.fsdp: true, zero: 3}, only: read}
  - {name: accelerate_config, value: zero1, sets: {job.world_size: 8, zero: 1}, only: read}
  - {name: accelerate_config, value: zero2, sets: {job.world_size: 8, zero: 2}, only: read}
  - {name: accelerate_config, value: zero3, sets: {job.world_size: 8, zero: 3}, only: read}
  - {note: Add your data and optimizer flags as arguments of this script.}
implies:
  # PEFT adapts these two unless it is told otherwise.
  - {where: {job.adapts: true}, sets: {workload.lora.rank: 16, workload.lora.targets: [q_proj, v_proj]}}
  - {where: {job.adapts: true, job.loads_16_bits: null, job.framework: transformers}, sets: {runtime.weight_dtype: fp32}}
  - {where: {job.whole_logits: null}, sets: {runtime.fp32_logit_copies: 0, runtime.loss_chunks: 32}}  # chunked_nll
not_modelled:
  - {name: loss_type, unless: [nll, chunked_nll, dft], instead: trains one model to predict the next token}
no_effect: [env.*, model_init_kwargs.*, eos_token, truncation_mode, completion_only_loss, assistant_only_loss, test_split_size, ignore_bias_buffers]
defaults: {micro_batch_size: 8, recompute: full, workload.dtype: bf16, workload.seq_len: 1024}
otherwise: {num_micro_batches: 1}
