# The settings of torchtitan, in any release, that give no key of a plan.
not_modelled:
  - name: [training.global_batch_size, training.local_batch_size, training.batch_size,
           training.num_tokens_per_train_step]
    where: {job.runs_pipeline_once: false}
    of_layout: true
    instead: runs the pipeline once a step, over all of a data rank's samples, in equal micro-batches
  - {name: training.dtype, unless: [float32, bfloat16]}
  - {name: training.enable_cpu_offload, instead: keeps shards of weights and gradients on the GPUs}
  - name: parallelism.fsdp_defer_gradient_reduction
    when: [pp == 1, num_micro_batches > 1]
    instead: reduces the gradients after each micro-batch
  - name: [parallelism.pipeline_parallel_schedule_csv, parallelism.pipeline_parallel_split_points,
           parallelism.pipeline_parallel_max_outstanding_sends, parallelism.pp_max_unsharded_active_stages,
           experimental.pipeline_parallel_schedule_csv, experimental.pipeline_parallel_split_points,
           experimental.pipeline_parallel_microbatches]
    when: pp > 1
  - {name: parallelism.pp_num_unshard_lookahead_factor, unless: auto, when: pp > 1}
  - {name: [parallelism.disable_loss_parallel, training.disable_loss_parallel], when: tp > 1, instead: splits the logits over `tp`}
  - {name: [parallelism.expert_parallel_comm_backend], unless: [standard, deepep, hybridep], when: ep > 1, instead: has a plain all-to-all or DeepEP}
  - name: [parallelism.fsdp_symm_mem_scope, parallelism.enable_fsdp_symm_mem, "*.enable_compiled_autograd",
           debug.deterministic, training.deterministic, debug.detect_anomaly, debug.batch_invariant,
           debug.spmd_typechecking, fault_tolerance.enable,
           experimental.custom_import, experimental.custom_args_module, job.custom_config_module]
  - {name: [comm.backend, comm.mode, --comm-backend], unless: default}
  - {name: compile.backend, unless: inductor}
  - {name: optimizer.name, unless: [AdamW, Adam], instead: has AdamW}
  - {name: optimizer.implementation, unless: [fused, fused_opt_states_bf16], instead: has a fused optimizer}
  - {name: model.norm_type, unless: [rmsnorm, fused_rmsnorm]}
  - name: "*float8.recipe_name"
    unless: [tensorwise, rowwise, none]
    where: {runtime.matmul_dtype: fp8}
    instead: has one scale for a tensor or for a row
  - {name: "*float8.emulate", where: {runtime.matmul_dtype: fp8}}
no_effect:
  [job.*, metrics.*, profiling.*, profiler.*, checkpoint, checkpoint.*, validation.*, validator.*, comm.*,
   dataloader, dataloader.*, training.dataloader.*, tokenizer, tokenizer.*, lr_scheduler.*, optimizer, optimizer.*,
   memory_estimation.*, fault_tolerance.*, debug.*, dump_folder, hf_assets_path, model.hf_assets_path,
   model.tokenizer_path, model.print_after_conversion, parallelism.save_parallelism_folder,
   training.steps, training.warmup_steps, training.dataset, training.dataset_path, training.seed,
   training.gc_freq, training.gc_debug,
   # A plan's routing is balanced already.
   training.debug_moe_force_load_balance,
   # These tune a converter, which is read or refused itself.
   float8.*, mx.*, quantize.*,
   # These choose between implementations that move the same bytes.
   parallelism.spmd_backend, parallelism.context_parallel_ptrr_mask_key,
   # It is idle without DualPipeV.
   parallelism.pipeline_parallel_expert_parallel_overlap,
   # These change no more than a router's or a layer's last product.
   activation_checkpoint.early_stop, activation_checkpoint.per_op_sac_force_recompute_mm_shapes_by_fqns,
   activation_checkpoint.preserve_rng_state, activation_checkpoint.determinism_check, activation_checkpoint.debug,
   # These are of the mode `memory_budget`, which is refused.
   activation_checkpoint.memory_budget, activation_checkpoint.visualize_memory_budget_pareto]
