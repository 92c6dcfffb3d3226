# The settings of NeMo Automodel that give no key of a plan.
not_modelled:
  - name: [recipe, recipe._target_]
    unless: [TrainFinetuneRecipeForNextTokenPrediction, BenchmarkingRecipeForNextTokenPrediction, TrainDiffusionRecipe,
             nemo_automodel.recipes.llm.train_ft.TrainFinetuneRecipeForNextTokenPrediction,
             nemo_automodel.recipes.llm.benchmark.BenchmarkingRecipeForNextTokenPrediction,
             nemo_automodel.recipes.diffusion.train.TrainDiffusionRecipe]
    instead: trains one model, to predict the next token or to denoise
  # Further models and losses, and generation.
  - name: [teacher_model.pretrained_model_name_or_path, teacher_model._target_, dllm.mode, recipe_args.target_model_name_or_path,
           inference.num_inference_steps, "mining.*", model.stage, ema.decay, neftune.noise_alpha,
           "freeze_config.freeze_*", data.dataloader.train_text_encoder, data.dataloader.dynamic_batch_size]
  - name: [step_scheduler.global_batch_size, step_scheduler.local_batch_size]
    where: {job.runs_pipeline_once: false}
    of_layout: true
    instead: runs the pipeline once a step, over all of a data rank's samples, in equal micro-batches
  - name: [distributed.defer_fsdp_grad_sync, fsdp.defer_fsdp_grad_sync, model.backend.enable_fsdp_optimizations]
    where: {pp: 1}
    when: [num_micro_batches > 1, zero > 1]
    instead: reduces and shards the gradients after each micro-batch
  - name: [model.torch_dtype, model.dtype]
    unless: [float32, fp32, torch.float32, auto]
    where: {workload.lora.rank: null}
    without: optimizer.master_weights
    instead: keeps master weights and the optimizer's state in fp32
  - name: [model.torch_dtype, model.dtype]
    unless: [bf16, bfloat16, torch.bfloat16, auto]
    where: {workload.lora.rank: {not: 0}, workload.dtype: [bf16, null]}
    instead: keeps frozen weights in 16 bits
  - name: [distributed.offload_policy._target_, distributed.offload_policy.pin_memory, fsdp.cpu_offload]
    instead: keeps shards of weights and gradients on the GPUs
  - name: [distributed.tp_plan, "distributed.tp_plan.*"]
    when: tp > 1
  - name: [distributed.pipeline.pp_schedule_csv, "distributed.moe.mp_policy.*", distributed.moe.lm_head_precision,
           distributed.nccl_ub, distributed.fsdp_double_buffer, distributed.keep_fp8_transpose_cache,
           distributed.report_nan_in_param_grad, distributed.disable_bucketing]
  - {name: [distributed.overlap_grad_reduce, distributed.overlap_param_gather], unless: true}
  - {name: distributed.activation_checkpointing_scope, unless: [all, language, default, auto]}
  - {name: distributed.mp_policy.output_dtype, unless: [none, bfloat16, bf16, torch.bfloat16], where: {workload.dtype: bf16}, instead: has activations in `dtype`}
  - {name: distributed.fsdp2_backward_prefetch_depth, unless: [1, 2], with: distributed.enable_fsdp2_prefetch}
  - {name: distributed.fsdp2_forward_prefetch_depth, unless: 1, with: distributed.enable_fsdp2_prefetch}
  - {name: fsdp.fsdp2_backward_prefetch_depth, unless: [1, 2]}
  - {name: fsdp.fsdp2_forward_prefetch_depth, unless: 1}
  - {name: model.backend.dispatcher, unless: [torch, deepep, hybridep, uccl_ep], when: ep > 1, instead: has a plain all-to-all or DeepEP}
  - name: [model.backend.shared_expert_overlap, "model.backend.cuda_graph.*"]
  - {name: model.backend.attn, unless: [te, sdpa]}
  - {name: model.backend.sparse_attn, unless: generic}
  - {name: model.attention_backend, unless: [flash, native, flash_varlen]}
  - {name: [model.num_nextn_predict_layers, model.config.num_nextn_predict_layers, model.text_config.num_mtp_modules], unless: 0}
  - name: ["model.config.num_*", "model.config.n_*", "model.config.*_size", "model.config.*_dim", "model.config.*_rank",
           "model.config.*layer*", "model.config_overrides.*", model.num_hidden_layers, "model.n_*", model.vocab_size]
    unless: 0
    instead: has the sizes of the checkpoint or of `--set model=PATH`, with nothing overridden
  - {name: [qat.enabled, peft.use_dora, peft.moe_rank_scaling, peft.exclude_modules, "domain_mixture.*"]}
  - {name: peft.dropout, unless: 0}
  - {name: peft.expert_weight_format, unless: unquantized}
  - {name: fp8.recipe_name, unless: [tensorwise, rowwise], with: fp8.enabled, instead: has one scale for a tensor or for a row}
  - {name: model.transformer_engine_fp8_recipe, unless: [delayed, current], with: model.transformer_engine_fp8}
  - {name: fp8.emulate, with: fp8.enabled}
  - name: optimizer._target_
    unless: [torch.optim.Adam, torch.optim.AdamW, torch.optim.adam.Adam, torch.optim.adamw.AdamW,
             transformer_engine.pytorch.optimizers.fused_adam.FusedAdam, transformer_engine.pytorch.optimizers.FusedAdam]
    instead: has AdamW
  - {name: optimizer.master_weight_dtype, unless: &wide [float32, torch.float32], instead: keeps master weights in fp32}
  - {name: [optimizer.exp_avg_dtype, optimizer.exp_avg_sq_dtype], where: {runtime.optimizer_dtype: null}, unless: *wide, instead: &alike keeps both moments in fp32 or in bf16}
  - {name: optimizer.exp_avg_sq_dtype, where: {runtime.optimizer_dtype: bf16}, with: optimizer.exp_avg_dtype, by_default: float32, unless: [bfloat16, torch.bfloat16], instead: *alike}
  - {name: optimizer.amsgrad}
no_effect:
  [ci.*, "_*", seed, rng.*, nvtx, dist_env.*, checkpoint.*, wandb.*, mlflow.*, comet.*, slurm.*, skypilot.*, benchmark.*,
   moe_metrics.*, performance.*, prewarm.*, tool_call_eval.*, embedding_row_repair.*, lr_scheduler.*, optimizer.*,
   step_scheduler.*, clip_grad_norm.*, dataset.*, dataloader.*, data.*, validation_*, tokenizer.*, processor.*,
   packed_sequence.*, flow_matching.*, loss_fn.*,
   # Where the weights come from.
   model._target_, model.trust_remote_code, model.cache_dir, model.token, model.revision, model.local_files_only,
   model.load_base_model, model.mode, model.model_type, model.pipeline_spec.*, model.use_cache,
   model.output_hidden_states, model.router_aux_loss_coef, model.mtp_loss_scaling_factor, model.backend._target_,
   model.backend.enable_hf_state_dict_adapter, model.config._target_, model.config.name_or_path,
   model.config.trust_remote_code, model.config.use_cache, model.config.output_hidden_states, model.text_config.use_cache,
   # A plan's routing is balanced already, and a router's product is small.
   model.backend.fake_*, model.backend.benchmark_static_routing, model.backend.gate_precision,
   distributed.moe.ignore_router_for_ac,
   # These choose between kernels for one op, which `runtime.fused_kernels` covers as a whole.
   model.force_hf, model.use_liger_kernel, model.use_sdpa_patching, model.backend.linear, model.backend.rms_norm,
   model.backend.rope, model.backend.rope_fusion, model.backend.compile_*, model.transformer_engine_linear,
   peft.use_triton, peft.use_memory_efficient_lora,
   # These tune a feature that is read or refused itself.
   compile.*, fp8.*, quantization.*, qat.*, model.backend.dispatcher_*, model.backend.mok.*, model.backend.te_fp8.*,
   model.backend.te_grouped_tensor, model.transformer_engine_fp8_*, peft.alpha, peft.lora_A_init, peft.lora_dtype,
   peft.dropout_position, peft.match_all_linear, distributed.multimodal.*, teacher_*, kd_*, dllm.*, recipe_args.*,
   inference.*, output.*, vae.*,
   # How modules are wrapped and buffers are kept.
   distributed._target_, distributed.patch_is_packed_sequence, distributed.autocast_dtype, distributed.enable_fsdp2_prefetch,
   distributed.mp_policy._target_, distributed.mp_policy.cast_forward_inputs, distributed.moe.wrap_outer_model,
   distributed.pipeline.patch_*, distributed.pipeline.dtype, distributed.pipeline.scale_grads_in_schedule,
   distributed.pipeline.pp_seq_len, distributed.pipeline.pp_batch_size, distributed.pipeline.pp_recv_buffer_pool*,
   distributed.broadcast_buffers, distributed.find_unused_parameters, distributed.static_graph, distributed.bucket_cap_mb,
   distributed.gradient_as_bucket_view, distributed.megatron_fsdp_unit_modules, distributed.init_fsdp_with_meta_device,
   distributed.check_for_nan_in_grad, distributed.average_in_collective, distributed.calculate_per_token_loss,
   fsdp.backend, fsdp.use_hf_tp_plan, fsdp.enable_fsdp2_prefetch, fsdp.sequence_parallel, fsdp.reshard_after_forward,
   # Its recipes no longer read these.
   autopipeline.*, parallelizer.*, distributed_config.*]
refuses:
  # components/distributed/mesh_utils.py
  - given: {distributed.strategy: ddp}
    when: tp * pp * ring * ep * dp_replicate > 1
    says: NeMo Automodel's `ddp` strategy has only `dp_size`
    help: write `strategy` as `fsdp2`
  - given: {distributed.strategy: &megatron_fsdp [megatron_fsdp, megatron-fsdp, mfsdp]}
    when: pp * ep * dp_replicate > 1
    says: NeMo Automodel's `megatron_fsdp` strategy has no pipeline, no `ep_size` and no replicas
    help: write `strategy` as `fsdp2`
  # recipes/_dist_utils.py and components/distributed/config.py
  - given: {distributed.strategy: *megatron_fsdp, distributed.activation_checkpointing: selective}
    says: NeMo Automodel's `megatron_fsdp` strategy has no selective checkpointing
    help: write `strategy` as `fsdp2`
  - given: {distributed.strategy: &not_fsdp2 [ddp, megatron_fsdp, megatron-fsdp, mfsdp], distributed.sequence_parallel: {not: none}}
    says: only NeMo Automodel's `fsdp2` strategy knows `sequence_parallel`
    help: take it out
  - given: {distributed.strategy: *not_fsdp2, distributed.reshard_after_forward: {not: none}}
    says: only NeMo Automodel's `fsdp2` strategy knows `reshard_after_forward`
    help: take it out
  - given: {distributed.strategy: *not_fsdp2, distributed.defer_fsdp_grad_sync: {not: none}}
    says: only NeMo Automodel's `fsdp2` strategy knows `defer_fsdp_grad_sync`
    help: take it out
  - given: {distributed.strategy: *not_fsdp2, distributed.enable_async_tensor_parallel: {not: none}}
    says: only NeMo Automodel's `fsdp2` strategy knows `enable_async_tensor_parallel`
    help: take it out
  - given: {distributed.pipeline.pp_schedule: null, distributed.pipeline.pp_microbatch_size: null,
            distributed.pipeline.layers_per_stage: null, distributed.pipeline.module_fqns_per_model_part: null}
    when: pp > 1
    area: schedule
    says: NeMo Automodel needs a `pipeline` section where `pp_size` is above 1
    help: give `distributed.pipeline.pp_schedule`
  # components/distributed/pipelining/functional.py, calculate_virtual_stages
  - given: {distributed.pipeline.layers_per_stage: true, distributed.pipeline.round_virtual_stages_to_pp_multiple: false}
    where: {job.stages_are_uneven: true}
    area: shape
    says: NeMo Automodel needs `layers_per_stage` to give each rank as many stages
    help: change it, or write `round_virtual_stages_to_pp_multiple` as `up`
  - given: {distributed.pipeline.layers_per_stage: true}
    when: [pp > 1, schedule == interleaved, virtual_stages == 1]
    area: schedule
    says: NeMo Automodel's `interleaved1f1b` needs two stages or more on each rank
    help: lower `layers_per_stage`, or use `1f1b`
  # recipes/llm/train_ft.py
  - given: {qat.enabled: true, peft._target_: true}
    says: NeMo Automodel has no quantization-aware training of adapters
    help: take out `qat` or `peft`
  # Its defaults, where they take more memory than a plan's.
  - given: {distributed.defer_fsdp_grad_sync: null, fsdp.defer_fsdp_grad_sync: null, distributed.strategy: fsdp2}
    when: [pp == 1, ep == 1, num_micro_batches > 1, zero > 1, lora == false]
    says: NeMo Automodel keeps whole gradients between micro-batches by default, which is 4 bytes a parameter more than is predicted
    help: write `distributed.defer_fsdp_grad_sync` as false
    warns: true
  - given: {distributed.activation_checkpointing: true, model.force_hf: false}
    when: [recompute == full, family == llama, experts == 0]
    says: NeMo Automodel's own Llama and Qwen recompute module by module, and save four tensors a layer where one is predicted
    help: write `model.force_hf` as true
    warns: true
