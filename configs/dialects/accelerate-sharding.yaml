# How a job under accelerate is sharded: by the Trainer's `fsdp`, by accelerate's config or by DeepSpeed's. Each wins
# over those before it. The keys of `fsdp_config` may or may not start with `fsdp_`.
settings:
  - {name: fsdp, value: true, sets: &fsdp {job.fsdp: true}, only: read}
  - {name: fsdp, value: full_shard, as: each_word, sets: *fsdp, only: read}
  - {name: fsdp, value: shard_grad_op, as: each_word, sets: {job.fsdp: true, zero: 2}, only: read}
  - {name: fsdp, value: hybrid_shard, as: each_word, sets: {job.fsdp: true, job.hybrid_shard: true}, only: read}
  - {name: fsdp, value: hybrid_shard_zero2, as: each_word, sets: {job.fsdp: true, job.hybrid_shard: true, zero: 2}, only: read}
  - {name: fsdp, value: no_shard, as: each_word, sets: {zero: 0}, only: read}
  - {name: fsdp, value: offload, as: each_word, sets: &on_host {offload: layerwise, offload_optimizer: true}, only: read}
  - {name: distributed_type, value: FSDP, sets: *fsdp, only: read}
  - {name: use_fsdp, sets: *fsdp, only: read}
  - {name: [fsdp_config.fsdp_version, fsdp_config.version, fsdp_version], is: job.fsdp_version, only: read}
  # FSDP 1 names a strategy, under either key. FSDP 2 has only the second, as a switch.
  - name: &reshard [fsdp_config.fsdp_reshard_after_forward, fsdp_config.reshard_after_forward, fsdp_reshard_after_forward]
    is: zero
    words: &strategies {FULL_SHARD: 3, SHARD_GRAD_OP: 2, NO_SHARD: 0, HYBRID_SHARD: 3, HYBRID_SHARD_ZERO2: 2}
    where: &first {job.fsdp: true, job.fsdp_version: [null, 1]}
    only: read
  - name: &strategy [fsdp_config.fsdp_sharding_strategy, fsdp_config.sharding_strategy, fsdp_sharding_strategy]
    is: zero
    words: *strategies
    where: *first
    only: into
  - {name: *reshard, value: HYBRID_SHARD, sets: &hybrid {job.hybrid_shard: true}, where: *first, only: read}
  - {name: *reshard, value: HYBRID_SHARD_ZERO2, sets: *hybrid, where: *first, only: read}
  - {name: *strategy, value: HYBRID_SHARD, sets: *hybrid, where: *first, only: read}
  - {name: *strategy, value: HYBRID_SHARD_ZERO2, sets: *hybrid, where: *first, only: read}
  - {name: *reshard, is: zero, words: {true: 3, false: 2}, where: {job.fsdp: true, job.fsdp_version: 2}, only: read}
  - {name: [fsdp_config.fsdp_offload_params, fsdp_config.offload_params, fsdp_config.cpu_offload, fsdp_offload_params], sets: *on_host, where: *fsdp, only: read}
  - name: [fsdp_config.fsdp_activation_checkpointing, fsdp_config.activation_checkpointing, fsdp_activation_checkpointing]
    sets: {recompute: full}
    where: *fsdp
    only: read

  - {name: [parallelism_config.parallelism_config_dp_replicate_size, parallelism_config_dp_replicate_size], is: dp_replicate, only: read}
  - {name: [parallelism_config.parallelism_config_dp_shard_size, parallelism_config_dp_shard_size], is: dp_shard, only: read}
  - {name: [parallelism_config.parallelism_config_tp_size, parallelism_config_tp_size], is: tp, only: read}
  - {name: [parallelism_config.parallelism_config_cp_size, parallelism_config_cp_size], is: ring, only: read}
  - {name: [parallelism_config.parallelism_config_sp_size, parallelism_config_sp_size], is: ulysses, only: read}
  - name: [parallelism_config.parallelism_config_cp_comm_strategy, parallelism_config_cp_comm_strategy]
    is: runtime.cp_exchange
    words: {allgather: all_gather, alltoall: p2p}
    only: read

  - {name: accelerator_config.gradient_accumulation_kwargs.sync_each_batch, value: true, sets: {runtime.sync_each_batch: true}, only: read}

  - {name: use_deepspeed, only: read}
  - {name: [deepspeed_config.zero_stage, zero_stage], is: zero, where: &engine {job.framework: deepspeed}, only: read}
  - {name: [deepspeed_config.offload_optimizer_device, offload_optimizer_device], is: offload_optimizer, words: &optimizer {cpu: true, none: false}, where: *engine, only: read}
  - {name: [deepspeed_config.offload_param_device, offload_param_device], is: offload, words: &weights {cpu: layerwise, none: none}, where: {job.framework: deepspeed, zero: 3}, only: read}
  - {name: "deepspeed.*", sets: {job.has_json: true}, only: read}
  - {name: deepspeed.zero_optimization.stage, is: zero, only: into}
  - {name: deepspeed.zero_optimization.overlap_comm, is: runtime.overlap_dp, only: read}
  - {name: deepspeed.zero_optimization.offload_optimizer.device, is: offload_optimizer, words: *optimizer, only: into}
  - {name: deepspeed.zero_optimization.cpu_offload, is: offload_optimizer, only: read}
  - {name: deepspeed.zero_optimization.offload_param.device, is: offload, words: *weights, where: {zero: 3}, only: into}
  - {name: deepspeed.tensor_parallel.autotp_size, is: tp, omit: 0, only: read}
  - {name: deepspeed.train_micro_batch_size_per_gpu, is: micro_batch_size, agrees: true, only: read}
  - {name: deepspeed.gradient_accumulation_steps, is: num_micro_batches, agrees: true, only: read}
  - {name: deepspeed.train_batch_size, is: workload.global_batch, only: read}
  - {name: deepspeed.gradient_clipping, is: workload.clip_norm, only: read}
  - {name: [deepspeed.bf16.enabled, deepspeed.bfloat16.enabled], value: true, sets: {workload.dtype: bf16}, only: read}
  - {name: deepspeed.fp16.enabled, value: true, sets: {workload.dtype: fp16}, only: read}
  - {name: deepspeed.data_types.grad_accum_dtype, value: fp32, sets: {runtime.grad_dtype: fp32}, only: read}
  - {name: deepspeed.optimizer.type, value: Muon, sets: {runtime.optimizer: muon}, only: read}
  - {name: deepspeed.bf16.bf16_master_weights_and_grads, sets: {runtime.master_weights: false}, only: read}
  - {name: deepspeed.bf16.bf16_optimizer_states, sets: {runtime.optimizer_dtype: bf16}, only: read}
implies:
  - {where: *fsdp, sets: {zero: 3}}
  - {where: {job.framework: deepspeed, job.has_json: null}, sets: {zero: 2}}  # DeepSpeedPlugin's default
  - {sets: {zero: 0, workload.dtype: fp32}}
  - {where: {job.framework: deepspeed, zero: 3}, sets: {runtime.overlap_dp: true}}
  - {where: *engine, sets: {runtime.overlap_dp: false}}
  - {where: *hybrid, products: {dp_replicate: cluster.nodes, dp_shard: cluster.gpus_per_node}, overrides: true}
  # FSDP and DeepSpeed keep what they train in fp32, and PEFT its adapters. DDP trains weights as they were loaded.
  - where: {job.loads_16_bits: true, job.framework: transformers, job.fsdp: null, workload.lora.rank: null, workload.dtype: bf16}
    sets: {runtime.master_weights: false, runtime.optimizer_dtype: bf16, runtime.grad_dtype: bf16}
  - {where: {job.has_vision: true, job.freezes_vision: true}, sets: {workload.frozen: [vision]}}
not_modelled:
  - {name: [deepspeed_config.offload_optimizer_device, offload_optimizer_device, deepspeed_config.offload_param_device, offload_param_device], unless: [cpu, none], instead: offloads to the host's memory}
  - name: [fsdp_config.fsdp_auto_wrap_policy, fsdp_config.auto_wrap_policy, fsdp_auto_wrap_policy]
    where: *fsdp
    unless: TRANSFORMER_BASED_WRAP
    instead: gathers one layer at a time
  - {name: [fsdp_config.fsdp_ignored_modules, fsdp_config.ignored_modules], where: *fsdp, instead: shards every weight}
  - {name: [fsdp_config.xla, fsdp_config.xla_fsdp_v2], instead: runs on GPUs}
  - {name: *reshard, where: {job.fsdp: true, job.fsdp_version: 2}, unless: [true, false], instead: gathers over all ranks of a shard}
  - {name: [parallelism_config.parallelism_config_cp_backend, parallelism_config_cp_backend], unless: torch}
  - {name: [parallelism_config.parallelism_config_sp_backend, parallelism_config_sp_backend], unless: deepspeed}
no_effect: [
  fsdp, "*state_dict_type", "*cpu_ram_efficient_loading", "*sync_module_states", "*use_orig_params", "*transformer_layer_cls_to_wrap",
  "*min_num_params", "*cpu_offload_pin_memory", "*reshard_after_forward", "*sharding_strategy", fsdp_config.xla_*, "*fsdp_config._*",
  use_parallelism_config, "*parallelism_config_sp_*", deepspeed._*,
  # A plan fetches the next layer's weights while this one computes.
  "*_prefetch", "*limit_all_gathers",
]
refuses:
  # parallelism_config.py
  - {given: {parallelism_config.parallelism_config_tp_size: true, parallelism_config.parallelism_config_dp_shard_size: null}, when: dp_shard > 1, says: &total accelerate needs the sizes of `parallelism_config` to multiply to the number of ranks, help: &shard give parallelism_config_dp_shard_size}
  - {given: {parallelism_config.parallelism_config_cp_size: true, parallelism_config.parallelism_config_dp_shard_size: null}, when: dp_shard > 1, says: *total, help: *shard}
  - {given: {parallelism_config.parallelism_config_sp_size: true, parallelism_config.parallelism_config_dp_shard_size: null}, when: dp_shard > 1, says: *total, help: *shard}
  - {given: {parallelism_config.parallelism_config_dp_replicate_size: true, parallelism_config.parallelism_config_dp_shard_size: null}, when: dp_shard > 1, says: *total, help: *shard}
  - {given: {}, where: {job.fsdp: true, job.fsdp_version: [null, 1], job.hybrid_shard: null}, when: tp * ring * dp_replicate > 1, says: accelerate has further axes only under FSDP 2, help: "convert the config with `accelerate to-fsdp2`"}
defaults: {dp_replicate: 1, ring: 1, ulysses: 1, tp_sequence_parallel: false}
