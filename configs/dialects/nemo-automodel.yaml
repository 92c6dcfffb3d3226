# NeMo Automodel 0.7.0. Its recipes for diffusion models call the section `fsdp`.
framework: nemo-automodel
syntax: yaml
like: launcher
include: [nemo-automodel-settings]
programs: [automodel, nemo_automodel.cli.app]
signs: [distributed.strategy, distributed.tp_size, distributed.dp_size, distributed.cp_size, distributed.ep_size,
        fsdp.dp_size, step_scheduler.global_batch_size, step_scheduler.local_batch_size,
        dist_env.backend, inference.max_samples]
config_files: [--config, -c, "*.yaml", "*.yml"]
leaves_to_you: [workload.seq_len, workload.video]
takes_overrides: true
spare_layers: first
settings:
  - {name: fsdp.dp_size, is: dp, when: diffusion == true}
  - {name: fsdp.dp_replicate_size, is: dp_replicate, omit: 1, when: [diffusion == true, zero > 0]}
  - {name: fsdp.cp_size, is: sp, when: diffusion == true}
  - {name: fsdp.cp_size, sets: {ring: 1}, only: read}
  - {name: fsdp.cp_ring_degree, is: ring, when: diffusion == true}
  - {name: fsdp.cp_ulysses_degree, is: ulysses, when: diffusion == true}
  - {name: fsdp.tp_size, is: tp, when: diffusion == true}
  - {name: fsdp.pp_size, is: pp, when: diffusion == true}
  - {name: [fsdp.tp_size, fsdp.dp_size, fsdp.cp_size], sets: {recompute: full}, only: read}
  # Wan's blocks are recomputed whole, whichever policy is named.
  - name: [fsdp.activation_checkpointing, ddp.activation_checkpointing]
    is: recompute
    words: {false: none, true: full, full: full, selective: full}
    when: diffusion == true
  - {name: fsdp.reduce_dtype, is: runtime.grad_dtype, words: {float32: fp32, bfloat16: bf16}, when: diffusion == true}
  - {name: fsdp.defer_fsdp_grad_sync, value: false, when: diffusion == true}
  - {name: [ddp.backend, ddp.activation_checkpointing, ddp.find_unused_parameters], sets: {zero: 0}, only: read}

  - name: distributed.strategy
    value: ddp
    sets: {zero: 0}
    when: [zero == 0, dp == world_size, dp > 1, ep == 1]
    without: fsdp.tp_size
  - {name: distributed.strategy, value: fsdp2, without: fsdp.tp_size}
  - {name: distributed.strategy, is: zero, words: {megatron_fsdp: 3, megatron-fsdp: 3, mfsdp: 3}, only: read}
  - {name: distributed.zero_dp_strategy, is: zero, only: read}
  - {name: distributed.dp_size, is: dp, without: fsdp.tp_size}
  - {name: distributed.dp_replicate_size, is: dp_replicate, omit: 1, when: zero > 0, without: fsdp.tp_size}
  - {name: distributed.cp_size, is: ring, without: fsdp.tp_size}
  - {name: distributed.tp_size, is: tp, without: fsdp.tp_size}
  - {name: distributed.pp_size, is: pp, without: fsdp.tp_size}
  - {name: distributed.ep_size, is: ep, without: fsdp.tp_size}
  - {name: distributed.sequence_parallel, is: tp_sequence_parallel, when: tp > 1, without: fsdp.tp_size}
  - {name: distributed.moe.reshard_after_forward, is: job.experts_reshard, only: read}
  - name: distributed.reshard_after_forward
    is: zero
    words: {true: 3, false: 2}
    when: pp == 1
    where: {pp: [1, null]}
    without: fsdp.tp_size
  - {name: distributed.defer_fsdp_grad_sync, value: false, when: [zero > 0, pp == 1, num_micro_batches > 1], without: fsdp.tp_size}
  - name: distributed.activation_checkpointing
    is: recompute
    words: {false: none, selective: selective, true: full, full: full, none: none, "off": none, "no": none,
            disabled: none, "on": full, "yes": full, enabled: full}
    without: fsdp.tp_size
  - {name: distributed.activation_checkpointing, value: selective, when: recompute == per_op, without: fsdp.tp_size, only: write}
  - {name: distributed.enable_async_tensor_parallel, is: runtime.overlap_tp, omit: false, when: tp > 1}
  - {name: distributed.enable_compile, value: true, when: [overlap_tp == true, tp > 1], only: write}
  - name: distributed.pipeline.pp_schedule
    is: schedule
    words: {1f1b: 1f1b, gpipe: gpipe, interleaved1f1b: interleaved, zbvzerobubble: zero_bubble_v}
  - {name: distributed.pipeline.pp_microbatch_size, is: job.pipeline_batch_size}
  - {name: distributed.pipeline.module_fqns_per_model_part, is: stage_layers, as: hub_module_names, when: [family != nemotron_h, encoders == 0]}
  - {name: distributed.pipeline.layers_per_stage, is: job.layers_per_stage, without: distributed.pipeline.module_fqns_per_model_part}
  - {name: distributed.pipeline.round_virtual_stages_to_pp_multiple, value: up, when: virtual_stages > 1}
  - {name: distributed.pipeline.round_virtual_stages_to_pp_multiple, value: down, sets: {job.rounds_down: true}, only: read}
  # Its own classes with experts run a part of themselves, and the patches are for transformers'.
  - {name: distributed.pipeline.patch_inner_model, value: false, when: [pp > 1, ep > 1], only: write}
  - {name: distributed.pipeline.patch_causal_lm_model, value: false, when: [pp > 1, ep > 1], only: write}

  # The optimizer works on the weights as they are stored, so a plan's master weights need fp32.
  - {name: model.torch_dtype, value: float32, when: [lora == false, zero > 0 or dp == 1 or dp != world_size], only: write}
  - {name: model.torch_dtype, value: float32, when: dtype == fp32, only: write}
  - name: model.compute_dtype
    is: workload.dtype
    words: &types {bfloat16: bf16, float32: fp32, float16: fp16, bf16: bf16, fp32: fp32, torch.bfloat16: bf16, torch.float32: fp32}
    when: diffusion == true
  - name: distributed.mp_policy.param_dtype
    is: workload.dtype
    words: *types
    when: [zero > 0 or dp == 1 or dp != world_size]
    without: fsdp.tp_size
  - {name: distributed.mp_policy.reduce_dtype, is: runtime.grad_dtype, words: *types, with: distributed.mp_policy.param_dtype}
  # Its own dense classes recompute module by module, which saves four tensors a layer for one,
  # and their ring needs Transformer Engine.
  - {name: model.force_hf, value: true, when: [family == llama, experts == 0, recompute == full or ring > 1], only: write}
  - {name: model.backend._target_, value: nemo_automodel.components.models.common.BackendConfig, when: &own_experts [experts > 0, diffusion == false, family != gpt, family != llama4, family != llama or qk_norm == true or latent_attention == true or shared_experts > 0], only: write}
  - {name: model.backend.attn, value: te, when: ring > 1, with: model.backend._target_, only: write}
  - {name: model.backend.dispatcher, is: runtime.ep_dispatch, words: {torch: all_to_all, deepep: deepep, hybridep: deepep, uccl_ep: deepep}, when: *own_experts}
  - {name: model.backend.enable_deepep, sets: {runtime.ep_dispatch: deepep}, only: read}
  - name: model.backend.experts
    is: runtime.expert_kernel
    words: {torch_mm: grouped, torch: loop, gmm: grouped, te: grouped}
    when: *own_experts
  - name: model.attn_implementation
    is: runtime.attention
    words: {eager: standard, flash_attention_2: flash2, flash_attention_3: flash3}
    only: read
  - {name: model.attn_implementation, value: te, only: read}
  - {name: model.attn_implementation, value: sdpa, only: read}
  - name: loss_fn._target_
    is: runtime.fp32_logit_copies
    words:
      nemo_automodel.components.loss.masked_ce.MaskedCrossEntropy: 2
      nemo_automodel.components.loss.te_parallel_ce.TEParallelCrossEntropy: 0
      nemo_automodel.components.loss.linear_ce.FusedLinearCrossEntropy: 0
      nemo_automodel.components.loss.chunked_ce.ChunkedCrossEntropy: 0
    when: diffusion == false
  - {name: loss_fn.fp32_upcast, value: false, sets: {runtime.fp32_logit_copies: 0}, only: read}
  - {name: [compile.enabled, distributed.enable_compile, fsdp.enable_compile], sets: {runtime.fused_kernels: true}, only: read}
  - {name: fp8.enabled, value: true, sets: {runtime.matmul_dtype: fp8}, when: [matmul_dtype in fp8 fp8_rowwise, diffusion == false]}
  - {name: fp8.recipe_name, is: runtime.matmul_dtype, words: {tensorwise: fp8, rowwise: fp8_rowwise}, with: fp8.enabled}
  - {name: fp8.enable_fsdp_float8_all_gather, value: true, sets: {runtime.gather_dtype: fp8}, with: fp8.enabled, where: {runtime.matmul_dtype: fp8}}
  - {name: model.backend.te_fp8.recipe, is: runtime.matmul_dtype, words: {current: fp8, delayed: fp8, block: fp8_blockwise, mxfp8: mxfp8}, only: read}
  - {name: model.transformer_engine_fp8, sets: {runtime.matmul_dtype: fp8}, only: read}

  - {name: quantization.load_in_8bit, value: true, sets: {runtime.weight_dtype: int8}, when: [lora == true, weight_dtype == int8]}
  - {name: quantization.load_in_4bit, value: true, sets: {runtime.weight_dtype: nf4}, when: [lora == true, weight_dtype == nf4]}
  - {name: optimizer.exp_avg_dtype, is: runtime.optimizer_dtype, words: {bfloat16: bf16, torch.bfloat16: bf16}, only: read}
  - {name: step_scheduler.max_steps, is: job.steps}
  - {name: step_scheduler.global_batch_size, is: workload.global_batch}
  - {name: step_scheduler.local_batch_size, is: job.local_batch}
  - {name: clip_grad_norm.max_norm, is: workload.clip_norm}
  - {name: peft._target_, value: nemo_automodel.components._peft.lora.PeftConfig, sets: {workload.lora.rank: 8}, when: lora == true}
  - {name: peft.dim, is: workload.lora.rank}
  - name: peft.target_modules
    is: workload.lora.targets
    as: each_word
    words: {"*.q_proj": q_proj, "*.k_proj": k_proj, "*.v_proj": v_proj, "*.o_proj": o_proj, "*.gate_proj": gate_proj,
            "*.up_proj": up_proj, "*.down_proj": down_proj, "*q_proj": q_proj, "*k_proj": k_proj, "*v_proj": v_proj,
            "*o_proj": o_proj, "*gate_proj": gate_proj, "*up_proj": up_proj, "*down_proj": down_proj,
            q_proj: q_proj, k_proj: k_proj, v_proj: v_proj, o_proj: o_proj, gate_proj: gate_proj, up_proj: up_proj,
            down_proj: down_proj, "*.to_q": to_q, "*.to_k": to_k, "*.to_v": to_v, "*.to_out.0": to_out.0}
  - {name: peft.target_modules, value: "*_proj", when: [lora == true, family == llama]}
  - {name: peft.target_modules, value: "*", only: read}
  - {name: peft.match_all_linear, value: true, when: lora == true, without: peft.target_modules}
  - {name: model.model_type, value: wan, when: [lora == true, family == wan], only: write}
  - {name: [dataset.seq_len, dataset.seq_length], is: workload.seq_len, only: read}
  - {name: packed_sequence.packed_sequence_size, is: workload.seq_len, omit: 0, only: read}
  - {name: [slurm.nodes, benchmark.num_nodes, skypilot.num_nodes], is: cluster.nodes, only: read}
  - {name: slurm.ntasks_per_node, is: cluster.gpus_per_node, only: read}
  - {name: [model.pretrained_model_name_or_path, model.config.pretrained_model_name_or_path], is: job.model, only: read}
  - {note: Merge this into your recipe.}
defaults:
  {dp_replicate: 1, ring: 1, ulysses: 1, schedule: 1f1b, tp_sequence_parallel: false, workload.clip_norm: 1.0,
   job.fsdp2: true, job.experts_reshard: false}
