# accelerate 1.13.0: its config, and `accelerate launch` of a program that is not the Trainer's.
framework: transformers
syntax: yaml
like: launcher
include: [accelerate-launch, accelerate-sharding]
include_under: {deepspeed: deepspeed-settings}
programs: [accelerate launch, accelerate.commands.launch, distributed_type, compute_environment]
config_files: [--config, "*.yaml", "*.yml"]
leaves_to_you:
  [layout.micro_batch_size, layout.num_micro_batches, layout.recompute, layout.offload_activations, runtime,
   workload.seq_len, workload.global_batch, workload.lora, workload.clip_norm, workload.hidden_dropout,
   workload.attention_dropout, workload.masked_labels, workload.video, workload.latent, workload.image, workload.images]
settings:
  - {name: compute_environment, value: LOCAL_MACHINE}
  - {name: distributed_type, value: DEEPSPEED, sets: {job.fsdp: false}, when: framework == deepspeed, only: write}
  - {name: distributed_type, value: FSDP, sets: {job.fsdp: true}, when: zero > 0, only: write}
  - {name: distributed_type, value: MULTI_GPU, sets: {job.fsdp: false}, when: world_size > 1, only: write}
  - {name: distributed_type, value: "NO", only: write}
  - {name: num_machines, is: cluster.nodes}
  - {name: num_processes, is: job.world_size}
  - {name: mixed_precision, value: fp8, when: matmul_dtype == fp8, only: write}
  - {name: mixed_precision, is: workload.dtype, words: {bf16: bf16, fp16: fp16}, only: write}
  - {name: dynamo_config.dynamo_backend, value: INDUCTOR, sets: {runtime.compile: true}, only: write}

  - {name: fsdp_config.fsdp_version, value: 2, when: &fsdp [framework == transformers, zero > 0], without: "fsdp_config.*", only: write}
  - {name: fsdp_config.fsdp_auto_wrap_policy, value: TRANSFORMER_BASED_WRAP, when: *fsdp, only: write}
  - {name: fsdp_config.fsdp_reshard_after_forward, is: zero, words: {true: 3, false: 2}, when: *fsdp, only: write}
  - {name: fsdp_config.fsdp_offload_params, value: true, sets: {offload: layerwise}, when: [framework == transformers, zero > 0, offload == layerwise], only: write}
  - {name: fsdp_config.fsdp_activation_checkpointing, is: recompute, words: {true: full, false: none}, with: distributed_type=FSDP}
  - {name: deepspeed_config.zero_stage, is: zero, when: &engine framework == deepspeed, only: write}
  - {name: deepspeed_config.offload_optimizer_device, is: offload_optimizer, words: {cpu: true, none: false}, when: *engine, only: write}
  - {name: deepspeed_config.offload_param_device, is: offload, words: {cpu: layerwise, none: none}, when: *engine, only: write}
  - {name: deepspeed_config.gradient_accumulation_steps, is: num_micro_batches, when: *engine, only: write}

  - {name: parallelism_config.parallelism_config_dp_replicate_size, is: dp_replicate, when: &axes tp * sp * dp_replicate > 1, only: write}
  - {name: parallelism_config.parallelism_config_dp_shard_size, is: dp_shard, when: *axes, only: write}
  - {name: parallelism_config.parallelism_config_tp_size, is: tp, omit: 1, when: framework == transformers, only: write}
  - {name: parallelism_config.parallelism_config_cp_size, is: ring, omit: 1, only: write}
  - {name: parallelism_config.parallelism_config_cp_comm_strategy, value: alltoall, when: [ring > 1, cp_exchange == p2p], only: write}
  - {name: parallelism_config.parallelism_config_sp_size, is: ulysses, omit: 1, when: *engine, only: write}
  - {note: "The batch is your program's to set: give it the plan's micro_batch_size and num_micro_batches.", when: world_size > 0}
  - {note: "Turn on gradient checkpointing in your program.", when: recompute == full, without: fsdp_config.fsdp_activation_checkpointing}
  - {note: "Offload the activations in your program, as TRL's activation_offloading does.", when: offload_activations == true}
  - {name: gradient_accumulation_steps, is: num_micro_batches, only: read}
