# axolotl-ai-cloud/axolotl 067b021c: src/axolotl/utils/schemas.
framework: transformers
syntax: yaml
like: launcher
include: [accelerate-launch, accelerate-sharding, trainer-settings]
include_under: {deepspeed: deepspeed-settings}
programs: [axolotl train, axolotl.cli.train, base_model sequence_len, base_model micro_batch_size, base_model datasets,
           sequence_len micro_batch_size]
outranks: [transformers, trl, accelerate, deepspeed]
config_files: ["*.yaml", "*.yml"]
settings:
  - {name: base_model, is: job.model, only: read}
  - {name: sequence_len, is: workload.seq_len}
  - {name: micro_batch_size, is: micro_batch_size}
  - {name: gradient_accumulation_steps, is: num_micro_batches}
  - {name: batch_size, is: micro_batch_size * num_micro_batches, without: gradient_accumulation_steps, only: read}
  - {name: max_steps, is: job.steps}
  - {name: max_grad_norm, is: workload.clip_norm}
  - {name: max_grad_norm, value: 0, when: clips == false, note: "Gradient clipping is off, since the plan has no workload.clip_norm."}
  - {name: bf16, is: workload.dtype, words: {true: bf16, false: fp32, auto: bf16}}
  - {name: bf16, value: false, when: dtype == fp16, only: write}
  - {name: [fp16, float16], value: true, sets: {workload.dtype: fp16}, without: bf16}
  - {name: fp16, value: true, when: dtype == fp16, only: write}
  - {name: float32, value: true, sets: {workload.dtype: fp32}, only: read}
  - {name: fp8, value: true, sets: {runtime.matmul_dtype: fp8}}
  - {name: fp8_enable_fsdp_float8_all_gather, value: true, when: gathers_in_fp8 == true, only: write}

  - {name: adapter, value: qlora, sets: {runtime.weight_dtype: nf4}, only: write}
  - {name: adapter, value: lora, when: lora == true, only: write}
  - {name: lora_r, is: workload.lora.rank, with: adapter}
  - {name: lora_target_modules, is: workload.lora.targets, as: adapted_modules, with: adapter, without: lora_target_linear}
  - {name: lora_target_linear, value: true, when: lora == true, without: lora_target_modules}
  - {name: lora_modules_to_save, is: workload.lora.also_train, as: adapted_modules, with: adapter}
  - {name: load_in_8bit, value: true, sets: {runtime.weight_dtype: int8}}
  - {name: load_in_4bit, value: true, sets: {runtime.weight_dtype: nf4}}
  - {name: optimizer, is: runtime.optimizer_dtype, words: {adamw_bnb_8bit: int8, adamw_8bit: int8, adamw_torch_8bit: int8, paged_adamw_8bit: int8}}
  - {name: optimizer, value: muon, sets: {runtime.optimizer: muon}}

  - {name: gradient_checkpointing, is: recompute, words: {true: full, false: none, offload: full, unsloth: full}}
  - {name: gradient_checkpointing, value: offload, sets: {offload_activations: true}, only: read}
  - {name: gradient_checkpointing, value: unsloth, sets: {offload_activations: true}, only: read}
  - {name: activation_offloading, is: offload_activations, words: {true: true, false: false, legacy: true}, omit: false}
  - {name: eager_attention, value: true, sets: {runtime.attention: standard}, only: read}
  - name: attn_implementation
    is: runtime.attention
    words: {flash_attention_2: flash2, flash_attention_3: flash3, eager: standard, sdpa: flash2, xformers: flash2, flex_attention: flash2,
            kernels-community/flash-attn2: flash2, kernels-community/flash-attn3: flash3, kernels-community/vllm-flash-attn3: flash3}
  - {name: experts_implementation, is: runtime.expert_kernel, words: {eager: loop, grouped_mm: grouped, scattermoe: grouped, sonicmoe: grouped}, when: experts > 0}
  - {name: [use_scattermoe, use_sonicmoe], value: true, sets: {runtime.expert_kernel: grouped}, only: read}
  - {name: torch_compile, value: true, sets: {runtime.compile: true}}
  - {name: torch_compile, value: auto, sets: {runtime.compile: true}, only: read}
  - {name: plugins, value: [axolotl.integrations.liger.LigerPlugin], when: fused_kernels == true, only: write}
  - {name: liger_rms_norm, value: true, sets: {runtime.fused_rms_norm: true}, when: fused_kernels == true}
  - {name: liger_rope, value: true, when: fused_kernels == true, only: write}
  - {name: [liger_glu_activation, liger_swiglu], value: true, sets: {runtime.fused_kernels: true}, with: liger_rms_norm}
  - {name: liger_fused_linear_cross_entropy, value: true, sets: &fused {runtime.fp32_logit_copies: 0, runtime.loss_chunks: 32}, when: [fused_kernels == true, fused_loss == true]}
  - {name: chunked_cross_entropy, value: true, sets: &one_kernel {runtime.fp32_logit_copies: 0}, without: liger_fused_linear_cross_entropy}
  - {name: liger_cross_entropy, value: true, sets: *one_kernel, only: read}
  - {name: flash_attn_cross_entropy, value: true, sets: *one_kernel, only: read}
  - {name: plugins, value: axolotl.integrations.cut_cross_entropy.CutCrossEntropyPlugin, as: each_word, sets: *fused, without: cut_cross_entropy=false, only: read}
  - {name: freeze_mm_modules, value: true, sets: {job.freezes_vision: true}, only: read}

  - {name: "fsdp_config.*", sets: {job.fsdp: true}, only: read}
  - {name: fsdp_version, value: 2, when: &fsdp [framework == transformers, zero > 0], without: "fsdp_config.*", only: write}
  - {name: [fsdp_config.auto_wrap_policy, fsdp_config.fsdp_auto_wrap_policy], value: TRANSFORMER_BASED_WRAP, when: *fsdp, only: write}
  - {name: [fsdp_config.reshard_after_forward, fsdp_config.fsdp_reshard_after_forward], is: zero, words: {true: 3, false: 2}, when: *fsdp, only: write}
  - {name: [fsdp_config.offload_params, fsdp_config.fsdp_offload_params], value: true, sets: {offload: layerwise}, when: [framework == transformers, zero > 0, offload == layerwise], only: write}
  - {name: dp_replicate_size, is: dp_replicate, omit: 1}
  - {name: dp_shard_size, is: dp_shard, when: [framework == transformers, tp * sp * dp_replicate > 1]}
  - {name: tensor_parallel_size, is: tp, omit: 1}
  - {name: [context_parallel_size, sequence_parallel_degree], is: ring, omit: 1}

  # Its own configs, for where they are not at hand.
  - {name: deepspeed, value: deepspeed_configs/zero1.json, sets: {zero: 1, runtime.overlap_dp: true}, when: [framework == deepspeed, zero <= 1]}
  - {name: deepspeed, value: deepspeed_configs/zero2.json, sets: {zero: 2, offload_optimizer: true, runtime.overlap_dp: true}, when: [framework == deepspeed, zero == 2]}
  - name: deepspeed
    value: deepspeed_configs/zero3_bf16_cpuoffload_all.json
    sets: {zero: 3, offload_optimizer: true, offload: layerwise}
    when: [framework == deepspeed, zero == 3, offload == layerwise, offload_optimizer == true]
  - {name: deepspeed, value: deepspeed_configs/zero3_bf16_cpuoffload_params.json, sets: {zero: 3, offload: layerwise}, when: [framework == deepspeed, zero == 3, offload == layerwise]}
  - {name: deepspeed, value: deepspeed_configs/zero3_bf16.json, sets: {zero: 3}, when: [framework == deepspeed, zero == 3, dtype == bf16]}
  - {name: deepspeed, value: deepspeed_configs/zero3.json, sets: {zero: 3}, when: [framework == deepspeed, zero == 3]}
  - {name: sample_packing, value: true, when: packs == true, only: write}
  - {name: sample_packing, value: true, sets: {job.packs: true}, only: read}
  - {note: Merge this into your config.}
implies:
  # ring-flash-attn gathers the keys of packed samples, and passes those of others round the ring.
  - {where: {job.packs: null, ring: [2, 3, 4, 6, 8, 16, 32, 64]}, sets: {runtime.cp_exchange: p2p}}
not_modelled:
  - {name: [rl, process_reward_model, kd_trainer, "diffusion.*", "llmcompressor.*", "spectrum_*"], instead: trains one model to predict the next token}
  - {name: adapter, unless: [lora, qlora], instead: trains every weight or LoRA's}
  - {name: [unfrozen_parameters, lisa_n_layers], instead: trains every weight or LoRA's}
  - {name: [relora, relora_steps, peft_layers_to_transform, peft_layer_replication, lora_on_cpu, "lora_rank_pattern.*"], instead: has the same adapters in every layer}
  - name: optimizer
    unless: [adamw_torch, adamw_torch_fused, adamw_hf, adamw_apex_fused, paged_adamw_32bit, adamw_8bit, adamw_bnb_8bit,
             adamw_torch_8bit, paged_adamw_8bit, muon]
    instead: has Muon, or AdamW with its state in 32 or 8 bits
  - {name: ["qat.*", use_onebitllms, quantize_moe_experts, model_quantization_config], instead: has frozen weights in the checkpoint's format or that of bitsandbytes}
  - {name: [selective_checkpointing, "selective_checkpointing.*", tiled_mlp, layer_offloading], instead: recomputes whole layers or none}
  - {name: [sage_attention, s2_attention, scaling_softmax, deepcompile, "unsloth_*", trainer_cls, "overrides_of_model_config.*", "model_config.num_*", "model_config.*_size"], instead: has the Trainer and the models of transformers}
  - {name: expert_parallel_size, unless: 1, instead: has no expert parallelism under the Trainer}
no_effect: [
  strict, model_type, type_of_model, base_model_*, revision_of_model, processor_*, cls_model_config, model_config.*, special_tokens.*,
  tokens, tokens.*, "*_tokens", added_tokens_overrides.*, "*_embeddings*", embeddings_skip_upcast, reinit_weights, is_*_derived_model,
  "*_dataset", "*_datasets", "*sample_packing*", "*multipack*", pretraining_*, batch_flattening, train_on_inputs, excess_length_strategy,
  min_sample_len, default_system_message, curriculum_sampling, num_epochs, cosine_*, embedding_lr*, jagged_*, eta_min, evals_per_epoch,
  saves_per_epoch, auto_resume_from_checkpoints, loss_watchdog_*, use_wandb, use_tensorboard, "*mlflow*", "*comet*", profiler_*, "*otel*", "*eaft*", gc_*,
  hf_*, dynamic_checkpoint.*, do_*_eval, generate_samples, "*generation_*", experimental_skip_move_to_device, bfloat16, ddp, use_ray,
  ray_*, plugins, adapter, lora_model_dir, lora_fan_in_fan_out, peft_*, peft.*, qlora_*, merge_*, gptq, gptq_*, fp32_norm*,
  model_quantization_config_kwargs.*, llama4_linearized_experts, trl.*, vllm.*, rl_beta, launcher,
  # These choose between kernels for one op.
  flash_attention, sdp_attention, xformers_attention, flex_attention, flex_attn_*, flash_attn_*, fused_attn_kernel, sdpa_varlen,
  use_kernels, liger_*, cut_cross_entropy, chunked_cross_entropy_*, lora_*_kernel, heads_k_stride, ring_attn_func, torch_compile_options.*,
]
refuses:
  - {given: {batch_size: true, gradient_accumulation_steps: true}, area: data, says: axolotl refuses batch_size with gradient_accumulation_steps, help: remove batch_size}
  - {given: {adapter: true, lora_r: null}, area: shape, says: axolotl needs lora_r with an adapter, help: give it}
defaults:
  {micro_batch_size: 1, workload.seq_len: 512, workload.dtype: bf16, workload.clip_norm: 1, runtime.expandable_segments: true,
   job.loads_16_bits: true}
otherwise: {num_micro_batches: 1}
