# hiyouga/LLaMA-Factory ff6d4d12: src/llamafactory/hparams.
framework: transformers
syntax: yaml
like: launcher
include: [accelerate-launch, trainer, trainer-fsdp, accelerate-sharding, trainer-settings]
include_under: {deepspeed: deepspeed-settings}
programs: [llamafactory-cli train, lmf train, finetuning_type, --finetuning_type, cutoff_len, --cutoff_len, stage template]
outranks: [transformers, trl, accelerate, deepspeed]
config_files: ["*.yaml", "*.yml", "*.json"]
takes_assignments: true
settings:
  - {name: NNODES, is: cluster.nodes, only: read}
  - {name: NPROC_PER_NODE, is: cluster.gpus_per_node, only: read}
  - {name: stage, value: sft, only: write}
  - {name: cutoff_len, is: workload.seq_len}
  - {name: finetuning_type, value: full, sets: {job.adapts: false}, when: lora == false}
  - {name: finetuning_type, value: lora, when: lora == true}
  - {name: lora_rank, is: workload.lora.rank, where: &adapts {job.adapts: null}}
  - {name: lora_target, is: workload.lora.targets, as: adapted_modules, where: *adapts}
  - {name: additional_target, is: workload.lora.also_train, as: adapted_modules, where: *adapts}
  - {name: quantization_bit, is: runtime.weight_dtype, words: {4: nf4, 8: int8}}
  - name: pure_bf16
    value: true
    sets: {workload.dtype: bf16, runtime.master_weights: false, runtime.optimizer_dtype: bf16, runtime.grad_dtype: bf16}
    when: [dtype == bf16, master_weights == false]
  - {name: fp8, value: true, sets: {runtime.matmul_dtype: fp8}}
  - {name: use_muon, value: true, sets: {runtime.optimizer: muon}}
  - {name: flash_attn, is: runtime.attention, words: {auto: flash2, disabled: standard, fa3: flash3, fa2: flash2, sdpa: flash2}, omit: flash2}
  - {name: enable_liger_kernel, value: true, sets: {runtime.fused_kernels: true, runtime.fp32_logit_copies: 0, runtime.loss_chunks: 32}, when: fused_kernels == true}
  - {name: disable_gradient_checkpointing, is: recompute, words: {true: none, false: full}}
  - {name: gradient_checkpointing, value: true, sets: {recompute: full}, only: read}
  - {name: use_unsloth_gc, value: true, sets: {offload_activations: true}, where: {recompute: [null, full]}}
  - {name: freeze_vision_tower, is: job.freezes_vision, words: {true: true, false: false}, only: read}

  # Its own configs, for where they are not at hand.
  - {name: deepspeed, value: examples/deepspeed/ds_z0_config.json, sets: {zero: 0}, when: [framework == deepspeed, zero == 0]}
  - {name: deepspeed, value: examples/deepspeed/ds_z2_config.json, sets: {zero: 2}, when: [framework == deepspeed, zero == 2, offload_optimizer == false]}
  - {name: deepspeed, value: examples/deepspeed/ds_z2_offload_config.json, sets: {zero: 2, offload_optimizer: true}, when: [framework == deepspeed, zero == 2]}
  - name: deepspeed
    value: examples/deepspeed/ds_z3_offload_config.json
    sets: {zero: 3, offload_optimizer: true, offload: layerwise, runtime.overlap_dp: false}
    when: [framework == deepspeed, zero == 3, offload == layerwise]
  - {name: deepspeed, value: examples/deepspeed/ds_z3_config.json, sets: {zero: 3, runtime.overlap_dp: false}, when: [framework == deepspeed, zero == 3]}
  - {note: Merge this into your config.}
implies:
  - {where: *adapts, sets: {workload.lora.rank: 8, workload.dtype: bf16}}
not_modelled:
  - {name: stage, unless: [sft, pt], instead: trains one model to predict the next token}
  - {name: finetuning_type, unless: [lora, full], instead: trains every weight or LoRA's}
  - {name: quantization_method, with: quantization_bit, unless: [bnb, bitsandbytes], instead: has the formats of bitsandbytes}
  - {name: [use_galore, use_apollo, use_badam, use_adam_mini], instead: has AdamW or Muon}
  - {name: [use_unsloth, use_kt, use_mca, use_megatron_bridge, use_hyper_parallel, use_v1_kernels], instead: has the Trainer and the models of transformers}
  - {name: [shift_attn, mixture_of_depths, use_llama_pro], instead: has the model as it is}
  - {name: [use_asft_loss, upcast_lmhead_output], instead: has the model's own loss}
  - {name: [freeze_language_model, export_dir, infer_backend], instead: trains the language model}
  - {name: do_train, unless: true, instead: is a step of training}
no_effect: [
  media_dir, train_on_prompt, mask_history, buffer_size, mix_strategy, interleave_probs, ignore_pad_token_for_loss, neat_packing,
  tool_format, default_system, "*_thinking", tokenized_path, disable_shuffling, adapter_*, create_new_adapter, pissa_*, resize_vocab,
  "*special_tokens*", add_tokens, rope_scaling, moe_aux_loss_coef, use_reentrant_gc, upcast_layernorm, train_from_scratch,
  "*_hub_token", print_param_status, quantization_*, double_quantization, freeze_*, use_dft_loss, use_eaft_loss, "*aft_alpha",
  compute_accuracy, plot_loss, audio_*, use_audio_in_video, crop_to_patches, ray_*, "*profile*", resources_per_worker.*, placement_strategy,
  # Idle without a setting that is refused above
  pref_*, galore_*, apollo_*, badam_*, oft_*, kt_*, asft_alpha,
]
# Its launcher sets the allocator's option on several GPUs.
defaults: {micro_batch_size: 8, recompute: full, workload.seq_len: 2048, runtime.expandable_segments: true, job.freezes_vision: true}
otherwise: {num_micro_batches: 1}
