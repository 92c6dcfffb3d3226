# The fields of huggingface/nanotron 2411b022, src/nanotron/config, that no key of a plan follows.
not_modelled:
  - name: [model.model_config.is_starcoder2_config, model.model_config.is_mamba_config, model.model_config.is_llamoe_config,
           model.model_config.moe_num_experts]
    instead: has Llama's layers
  - {name: model.model_config.hidden_act, unless: silu, instead: has SwiGLU}
  - {name: [model.model_config.sliding_window_size, model.model_config.flex_attention_mask], instead: attends to the whole sequence}
  - {name: model.model_config._use_doc_masking, instead: has samples that attend to all their tokens}
  - {name: model.model_config.no_rope_layer, instead: rotates in every layer}
  - name: model.model_config._attn_implementation
    with: model.model_config.is_qwen2_config
    unless: [flash_attention_2, llama3_ring_attention, null]
    instead: has FlashAttention
  - name: [model.model_config._fused_rotary_emb, model.model_config._fused_rms_norm, model.model_config._use_qkv_packed]
    unless: true
    instead: has its fused kernels
  - {name: model.model_config.z_loss_enabled, instead: has no second term in its loss}
  - {name: model.model_config.moe_config.enable_shared_expert, instead: has no gated shared expert}
  - {name: model.model_config.moe_config.layers, unless: [-1, [-1]], instead: has experts in every layer}
  - {name: optimizer.optimizer_factory.name, unless: adamW, instead: has AdamW}
  - {name: optimizer.optimizer_factory.torch_adam_is_fused, unless: true, instead: has a fused AdamW}
  - name: optimizer.accumulate_grad_in_fp32
    where: {workload.dtype: [bf16, fp16, null]}
    unless: true
    instead: keeps the optimizer's weights and state in fp32
  - {name: [doremi.*, parallelism.recompute_granularity], instead: is a plain step of pretraining}

no_effect: [
  general.*, checkpoints.*, logging.*, metrics_logging, metrics_logging.*, profiler, profiler.*, lighteval, lighteval.*,
  s3_upload, s3_upload.*, tokenizer, tokenizer.*, data_stages, data_stages.*, data.*,
  tokens.train_steps, tokens.val_check_interval, tokens.limit_*,
  optimizer.optimizer_factory.*, optimizer.learning_rate_scheduler.*, optimizer.weight_decay*, optimizer.adam_*,
  optimizer.torch_adam_is_fused, model.init_method.*, model.model_config.initializer_range,
  model.model_config.*_token_id, model.model_config.use_cache, model.model_config.pretraining_tp,
  model.model_config.max_position_embeddings, model.model_config.z_loss_coefficient, model.model_config.log_attn_probs,
  model.model_config.moe_config, model.model_config.moe_config.router_aux_loss_coef,
  model.model_config.moe_config.shared_expert_intermediate_size,
  # Its Llama ignores the first two, and the others change only RoPE's constants.
  model.model_config.attention_bias, model.model_config.rope_scaling*, model.model_config.rope_interleaved,
  model.model_config.rope_seq_len_interpolation_factor,
  # Padding adds under 1% to a vocabulary, and these cut the same bytes into other messages.
  model.make_vocab_size_divisible_by, model.ddp_bucket_cap_mb, model.model_config.ring_attn_heads_k_stride,
  model.model_config.moe_config.token_dispatcher_type,
  # See `regather_tp` in configs/frameworks/nanotron.yaml.
  parallelism.tp_recompute_allgather,
]

refuses:
  - given: {parallelism.tp_linear_async_communication: true, parallelism.tp_mode: [null, ALL_REDUCE]}
    area: mesh
    says: nanotron refuses tp_linear_async_communication with ALL_REDUCE
    help: "write `tp_mode: REDUCE_SCATTER`, or turn it off"
  - given: {model.model_config._attn_implementation: [null, flash_attention_2]}
    when: [ring > 1, qkv_bias == true]
    area: mesh
    says: nanotron would let each slice of a sequence attend only to itself
    help: "write `_attn_implementation: llama3_ring_attention`"
