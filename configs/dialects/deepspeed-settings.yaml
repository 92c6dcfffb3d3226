# The keys of DeepSpeed 0.20.3, and of earlier releases, that no key of a plan follows.
# tests/frameworks/test_deepspeed.py holds these lists against its config classes.
config_files: [--deepspeed_config]
settings:
  # Of its launcher
  - {name: --num_nodes, is: cluster.nodes, only: read}
  - {name: [--num_gpus, --num_accelerators], is: cluster.gpus_per_node, only: read}
not_modelled:
  # ZeRO
  - {name: zero_optimization.offload_param.device, unless: [cpu, none], instead: offloads to the host's memory}
  - {name: [zero_optimization.cpu_offload_param, zero_optimization.cpu_offload_params], instead: keeps the weights on the GPUs}
  - {name: zero_optimization.offload_optimizer.device, unless: [cpu, none], instead: offloads to the host's memory}
  - {name: zero_optimization.offload_optimizer.ratio, unless: 1, instead: offloads all of the optimizer}
  - {name: zero_optimization.offload_optimizer.super_offload, instead: has the plain step on the host}
  - {name: [zero_optimization.zenflow.*, zero_optimization.reflow.*], instead: has the plain step on the host}
  - {name: zero_optimization.zero_hpz_partition_size, unless: [0, 1], instead: gathers weights over all data ranks}
  - {name: zero_optimization.mics_shard_size, unless: -1, instead: shards over all data ranks}
  - {name: zero_optimization.zero_quantized_*, instead: sends weights and gradients in their own types}
  - name: [zero_optimization.stage3_use_all_reduce_for_fetch_params, zero_optimization.stage3_allgather_sequential,
           zero_optimization.use_all_reduce_for_fetch_params, zero_optimization.allgather_sequential, disable_allgather]
    instead: gathers a layer's weights at once
  - {name: zero_optimization.reduce_scatter, when: [zero > 1], unless: true, instead: reduce-scatters the gradients}
  - {name: zero_optimization.retain_gpu_grad_partition_until_step, instead: moves gradients to the host as they come}
  - {name: zero_optimization.memory_efficient_linear, when: [zero == 3], unless: true, instead: frees gathered weights after each use}

  # Types
  - {name: optimizer.type, unless: [adam, adamw, muadam, muadamw, muon], instead: has AdamW or Muon}
  - {name: fp16.fp16_master_weights_and_grads, instead: keeps master weights in fp32 under fp16}
  - {name: [torch_autocast.enabled, amp.enabled], instead: keeps its weights in the type in which it computes}
  - {name: communication_data_type, where: {workload.dtype: bf16, runtime.grad_dtype: null}, unless: [bf16, bfp16, fp16, null], instead: &sends sends gradients in the type in which it keeps them}
  - {name: communication_data_type, where: {workload.dtype: fp16, runtime.grad_dtype: null}, unless: [bf16, bfp16, fp16, null], instead: *sends}
  - {name: communication_data_type, where: {workload.dtype: fp32}, unless: [fp32, null], instead: *sends}
  - {name: communication_data_type, where: {runtime.grad_dtype: fp32}, unless: [fp32, null], instead: *sends}
  - {name: data_types.grad_accum_dtype, where: {workload.dtype: fp32}, unless: [fp32, null], instead: has fp32 gradients for fp32 weights}
  - {name: [quantization.*, weight_quantization.*, quantize_training.enabled, compression_training.*.enabled], instead: quantises and prunes nothing}

  # Activations and kernels
  - {name: activation_checkpointing.cpu_checkpointing, instead: keeps activations on the GPUs}
  - {name: activation_checkpointing.partition_activations, when: [tp > 1], instead: saves a layer's input whole on each tp rank}
  - {name: [compile.deepcompile, compile.enabled, graph_harvesting], instead: launches each kernel}
  - {name: deterministic_mode, instead: takes the fastest kernels}
  - {name: [sparse_attention.mode, progressive_layer_drop.enabled], instead: runs every layer over all tokens}
  - {name: [data_efficiency.enabled, curriculum_learning.enabled], instead: has samples of one length}
  - {name: [hybrid_engine.enabled, autotuning.enabled, elasticity.enabled], instead: is one step of training with these settings}
  - {name: tensor_parallel.tp_overlap_comm, when: [tp > 1], instead: waits for the collectives of tp}
  - {name: tensor_parallel.partition_config.*, instead: splits every matrix of a layer}
  - {name: tensor_parallel.vocab_parallel_ce_backend, unless: torch, instead: keeps the logits}
  - {name: expert_parallel.comm_backend, unless: comm, instead: sends tokens by all-to-all}
  - {name: expert_parallel.deferred_dw_flush_period, unless: 1, instead: computes the weights' gradients with the inputs'}
  - {name: [expert_parallel.overlap_weight_grad, expert_parallel.skip_recompute_combine], instead: waits for the experts' tokens}
  - {name: use_data_before_expert_parallelism, when: [ep > 1], instead: puts the experts of a layer on consecutive ranks}

no_effect: [
  # Its launcher
  --deepspeed, --hostfile, --include, --exclude, --launcher*, --no_local_rank, --local_rank, --ssh_port, --no_ssh*, --force_multi,
  --bind_core*, --module, --no_python, --save_pid, --enable_each_rank_log,
  # The optimizer's and the loss's constants
  optimizer.*, scheduler.*, fp16.*, bf16.*, bfloat16.*, check_overflow, prescale_gradients, gradient_predivide_factor,
  gradient_allreduce_op, zero_allow_untested_optimizer, zero_force_ds_cpu_optimizer, managed_gradient_accumulation,
  zero_optimization.compute_grad_norm, data_types.*, communication_data_type,
  # Logs, profiles, checkpoints and data
  steps_per_print, wall_clock_breakdown, memory_breakdown, dump_state, log_level, flops_profiler.*, comms_logger.*, timers.*,
  tensorboard.*, wandb.*, comet.*, csv_monitor.*, checkpoint.*, nebula.*, datastates.*, aio.*, dataloader_drop_last,
  vocabulary_size, disable_python_gc, zero_optimization.*_on_model_save, zero_optimization.load_from_fp32_weights,
  zero_optimization.*_checkpoint, zero_optimization.log_trace_cache_warnings, zero_optimization.enable_sanity_checks,
  zero_optimization.ignore_unused_parameters, zero_optimization.override_module_apply, pipeline.seed_layers,
  # They cut the same bytes into other messages and buffers, which the cost model takes to be a layer's
  zero_optimization.*_bucket_size, zero_optimization.*_threshold, zero_optimization.*max_live_parameters,
  zero_optimization.*max_reuse_distance, zero_optimization.sub_group_size, zero_optimization.contiguous_gradients,
  zero_optimization.allgather_partitions, zero_optimization.reduce_scatter, zero_optimization.round_robin_gradients,
  zero_optimization.use_multi_rank_bucket_allreduce, zero_optimization.parameter_alignment, zero_optimization.leaf_module.*,
  zero_optimization.memory_efficient_linear, seq_parallel_communication_data_type, pipeline.partition, pipeline.grad_partitioned,
  # How it finds the modules of a model
  tensor_parallel.*, expert_parallel.*, use_data_before_expert_parallelism,
  # Idle without a key that is read or refused above
  zero_optimization.offload_param.*, zero_optimization.offload_optimizer.*, zero_optimization.cpu_offload_use_pin_memory,
  zero_optimization.save_muon_momentum_buffer_in_memory, zero_optimization.legacy_stage1, zero_optimization.mics_*,
  activation_checkpointing.*, torch_autocast.*, amp.*, compile.*, sparse_attention.*, sparse_gradients, progressive_layer_drop.*,
  data_efficiency.*, curriculum_learning.*, hybrid_engine.*, autotuning.*, elasticity.*, compression_training.*, quantize_training.*,
  eigenvalue.*,
]

# runtime/config.py, runtime/zero and runtime/engine.py; tests/frameworks/test_deepspeed.py runs them.
refuses:
  - {given: {fp16.enabled: [true], bf16.enabled: [true]}, area: shape, says: DeepSpeed refuses fp16 with bf16, help: turn one off}
  # DeepSpeedConfig checks the batch with every rank as a data rank, and again once AutoTP has made its groups.
  - given: {tensor_parallel.autotp_size: true, train_micro_batch_size_per_gpu: {not: auto},
            gradient_accumulation_steps: {not: auto}, train_batch_size: {not: auto}}
    when: [tp > 1, pp == 1]
    area: mesh
    says: under AutoTP no train_batch_size passes both of DeepSpeed's checks of the batch
    help: remove it, since it follows from the other two
  - given: {sequence_parallel_size: true, data_parallel_size: null}
    when: [ulysses > 1]
    says: DeepSpeed builds the mesh for sequence_parallel_size only with data_parallel_size
    help: add that, unless your code passes an `mpu`
    warns: true
  - {given: {gradient_allreduce_op: sum, zero_optimization.stage: 3}, area: mesh, says: DeepSpeed cannot sum gradients under ZeRO 3, help: remove gradient_allreduce_op}
  - given: {prescale_gradients: [true], zero_optimization.stage: [2, 3], zero_optimization.reduce_scatter: [null, true]}
    area: mesh
    says: DeepSpeed cannot scale gradients before a reduce-scatter
    help: remove prescale_gradients
  - given: {gradient_predivide_factor: {not: 1}, zero_optimization.stage: [2, 3], zero_optimization.reduce_scatter: [null, true]}
    area: mesh
    says: DeepSpeed cannot divide gradients before a reduce-scatter
    help: remove gradient_predivide_factor
  - given: {data_types.grad_accum_dtype: fp32, zero_optimization.stage: [null, 0]}
    when: [dtype != fp32, fsdp == 1]
    area: mesh
    says: DeepSpeed keeps gradients in another type than the weights' only under ZeRO
    help: set zero_optimization.stage to 1
  - {given: {zero_optimization.legacy_stage1: true, zero_optimization.stage: {not: 0}}, area: mesh, says: DeepSpeed no longer has its first ZeRO 1, help: remove zero_optimization.legacy_stage1}
  - {given: {zero_optimization.mics_shard_size: true}, area: mesh, says: DeepSpeed no longer has MiCS, help: remove zero_optimization.mics_shard_size}
  # It refuses these even where they are off.
  - {given: {amp.enabled: {not: null}}, area: shape, says: DeepSpeed no longer takes `amp`, help: remove it}
  - {given: {sparse_gradients: {not: null}}, area: shape, says: DeepSpeed no longer takes `sparse_gradients`, help: remove it}
  - {given: {graph_harvesting: {not: null}}, area: shape, says: DeepSpeed no longer takes `graph_harvesting`, help: remove it}
  - {given: {nebula.enabled: {not: null}}, area: shape, says: DeepSpeed no longer takes `nebula`, help: remove it}
  - {given: {elasticity.enabled: {not: null}}, area: shape, says: DeepSpeed no longer takes `elasticity`, help: remove it}
  - {given: {eigenvalue.enabled: {not: null}}, area: shape, says: DeepSpeed no longer takes `eigenvalue`, help: remove it}
  - {given: {curriculum_learning.enabled: {not: null}}, area: shape, says: DeepSpeed no longer takes `curriculum_learning`, help: remove it}
  - {given: {quantize_training.enabled: {not: null}}, area: shape, says: DeepSpeed no longer takes `quantize_training`, help: remove it}
  - {given: {compression_training.weight_quantization.shared_parameters.enabled: {not: null}}, area: shape, says: DeepSpeed no longer takes `compression_training`, help: remove it}
  - {given: {optimizer.params.max_grad_norm: true}, area: shape, says: DeepSpeed refuses optimizer.params.max_grad_norm, help: write gradient_clipping}
