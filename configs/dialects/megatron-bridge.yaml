# NVIDIA-NeMo/Megatron-Bridge 067f987d: a recipe in Python, its ConfigContainer as YAML, or the overrides of run_recipe.py.
framework: megatron
syntax: yaml
only: read
like: launcher
include_under: {model: mcore-model, optimizer: mcore-optimizer}
programs: [run_recipe.py, setup_experiment.py, model.tensor_model_parallel_size, model.pipeline_model_parallel_size,
           recipe._pretrain_common, recipe._sft_common, recipe._peft_common, model.hf_model_id, train.global_batch_size train.micro_batch_size]
config_files: [--config_file]
takes_assignments: true
spare_layers: refused
settings:
  # recipes/common.py
  - name: recipe._pretrain_common
    sets: {workload.global_batch: 32, micro_batch_size: 2, workload.seq_len: 4096, job.steps: 300000, runtime.overlap_dp: true,
           runtime.expandable_segments: true}
  - {name: recipe._sft_common, sets: {workload.global_batch: 128, micro_batch_size: 1, workload.seq_len: 2048, runtime.expandable_segments: true}}
  - name: recipe._peft_common
    sets: {workload.global_batch: 128, micro_batch_size: 1, workload.seq_len: 2048, workload.lora.rank: 32, runtime.expandable_segments: true}
  - {name: [recipe.LoRA, peft._target_], sets: {workload.lora.rank: 32}}
  - {name: peft.dim, is: workload.lora.rank}
  - name: peft.target_modules
    is: workload.lora.targets
    as: each_word
    words: {linear_qkv: [q_proj, k_proj, v_proj], linear_proj: o_proj, linear_fc1: [gate_proj, up_proj], linear_fc2: down_proj}

  - {name: model.hf_model_id, is: job.model}
  - {name: [model.seq_length, dataset.seq_length, dataset.sequence_length], is: workload.seq_len}
  - {name: train.global_batch_size, is: workload.global_batch}
  - {name: train.micro_batch_size, is: micro_batch_size}
  - {name: train.train_iters, is: job.steps}
  - {name: model.num_layers, is: model.layers}
  - {name: model.hidden_size, is: model.hidden}
  - {name: model.num_moe_experts, is: model.experts}
  - {name: model.hidden_dropout, is: workload.hidden_dropout}
  - {name: model.attention_dropout, is: workload.attention_dropout}
  - {name: env_vars.PYTORCH_CUDA_ALLOC_CONF, is: runtime.expandable_segments, as: allocator}
  # scripts/training/run_recipe.py
  - {name: [--global_batch_size, -gb], is: workload.global_batch}
  - {name: [--micro_batch_size, -mb], is: micro_batch_size}
  - {name: [--seq_length, -sl], is: workload.seq_len}
  - {name: [--max_steps, -ms], is: job.steps}
  - {name: [-tp, --tensor_model_parallel_size], is: tp}
  - {name: [-pp, --pipeline_model_parallel_size], is: pp}
  - {name: [-cp, --context_parallel_size], is: sp}
  - {name: [-vp, --virtual_pipeline_model_parallel_size], is: virtual_stages}
  - {name: [-ep, --expert_model_parallel_size], is: ep}
  - {name: [-etp, --expert_tensor_parallel_size], is: etp}
  - {name: --mode, value: lora, sets: {workload.lora.rank: 32}, where: {workload.lora.rank: null}}

  # Either of the two turns it on.
  - {name: optimizer.use_distributed_optimizer, is: zero, words: {true: 1, false: 0}, without: ddp.use_distributed_optimizer}
  - {name: [ddp.use_megatron_fsdp, dist.use_megatron_fsdp, dist.use_torch_fsdp2], sets: {zero: 3, job.megatron_fsdp: true}}
  - {name: ddp.data_parallel_sharding_strategy, is: zero, words: {no_shard: 0, optim: 1, optim_grads: 2, optim_grads_params: 3}, where: {job.megatron_fsdp: true}}
  - {name: ddp.overlap_grad_reduce, is: runtime.overlap_dp}
  # training/comm_overlap.py: this section, if it is there, overrides the others.
  - {name: "comm_overlap.*", sets: {runtime.overlap_dp: true}}
  - {name: comm_overlap.overlap_grad_reduce, is: runtime.overlap_dp}
  - {name: comm_overlap.tp_comm_overlap, sets: {job.overlaps_tp: true}}
  - {name: comm_overlap.overlap_moe_expert_parallel_comm, sets: {job.overlaps_ep: true}}
  - {name: recipe.apply_flex_dispatcher_backend, sets: {job.flex: true}, with: model.moe_flex_dispatcher_backend}
  - {name: recipe.apply_flex_dispatcher_backend}
  - {name: recipe.distributed_muon_with_cosine_annealing, sets: {runtime.optimizer: muon}}

  # training/mixed_precision.py
  - {name: mixed_precision, value: bf16_mixed}
  - {name: mixed_precision, value: fp16_mixed, sets: {workload.dtype: fp16, runtime.grad_dtype: fp16}}
  - {name: mixed_precision, value: bf16_with_fp8_delayed_scaling_mixed, sets: &fp8 {runtime.matmul_dtype: fp8, runtime.gather_dtype: fp8}}
  - {name: mixed_precision, value: bf16_with_fp8_current_scaling_mixed, sets: *fp8}
  - {name: mixed_precision, value: bf16_with_fp8_subchannel_scaling_mixed, sets: {runtime.matmul_dtype: fp8_blockwise}}
  - {name: mixed_precision, value: bf16_with_mxfp8_mixed, sets: {runtime.matmul_dtype: mxfp8, runtime.gather_dtype: fp8}}
  - {name: mixed_precision, value: bf16_with_nvfp4_mixed, sets: {runtime.matmul_dtype: nvfp4}}
  - {name: mixed_precision.fp16, sets: {workload.dtype: fp16}}
  - {name: mixed_precision.fp8, is: runtime.matmul_dtype, words: {hybrid: fp8, e4m3: fp8}}
  - {name: mixed_precision.fp8_recipe, is: runtime.matmul_dtype, words: {tensorwise: fp8, delayed: fp8, blockwise: fp8_blockwise, mxfp8: mxfp8}, where: &in_fp8 {runtime.matmul_dtype: [fp8, fp8_blockwise, mxfp8]}}
  - {name: mixed_precision.fp8_param_gather, is: runtime.gather_dtype, words: {true: fp8, false: bf16}, where: *in_fp8}
  - {name: mixed_precision.fp4, sets: {runtime.matmul_dtype: nvfp4}}
  - {name: mixed_precision.grad_reduce_in_fp32, value: false, sets: {runtime.grad_dtype: bf16}}
implies:
  - {where: {job.overlaps_tp: true}, sets: {runtime.overlap_tp: true}, overrides: true}
  - {where: {job.overlaps_ep: true}, sets: {runtime.overlap_ep: true}, overrides: true}
  - {where: {job.flex: true}, sets: {runtime.ep_dispatch: deepep}, overrides: true}
not_modelled:
  - {name: ["recipe.*", --recipe, --model_recipe_name], instead: &elsewhere "has none of what that recipe or function sets, which its own file gives"}
  - {name: --model, with: --mode, instead: *elsewhere}
  - name: mixed_precision
    unless: [bf16_mixed, fp16_mixed, bf16_with_fp8_delayed_scaling_mixed, bf16_with_fp8_current_scaling_mixed,
             bf16_with_fp8_subchannel_scaling_mixed, bf16_with_mxfp8_mixed, bf16_with_nvfp4_mixed]
  - {name: peft._target_, unless: megatron.bridge.peft.lora.LoRA, instead: has plain LoRA}
  - {name: --mode, unless: [pretrain, sft, lora], instead: trains every weight or LoRA's}
  - {name: [mixed_precision.fp8_dot_product_attention, mixed_precision.fp8_multi_head_attention], instead: has attention in 16 bits}
  - {name: comm_overlap.delay_wgrad_compute, where: {job.overlaps_ep: null}, instead: computes the weights' gradients with the inputs'}
  - {name: comm_overlap.defer_embedding_wgrad_compute, instead: computes the weights' gradients with the inputs'}
  - {name: ddp.num_distributed_optimizer_instances, unless: 1, instead: shards over all data ranks}
  - {name: [ddp.nccl_ub, ddp.fsdp_double_buffer, dist.use_sharp], instead: has NCCL's plain collectives}
  - {name: [dist.use_tp_pp_dp_mapping], instead: puts `pp` outermost}
  - {name: ["model.freeze_*", --deterministic, train.skip_train]}
no_effect: [
  _target_, "*._target_", model, optimizer, scheduler, ddp, dataset, peft, comm_overlap, env_vars, env_vars.*, scheduler.*, dataset.*,
  tokenizer.*, checkpoint.*, logger.*, validation.*, rng.*, dist.*, profiling.*, rerun_state_machine.*, ft.*, straggler.*,
  nvrx_straggler.*, inprocess_restart.*, tensor_inspect.*, train.*, ddp.*, comm_overlap.*, mixed_precision.*, peft.*,
  model.revision, model.load_weights, model.trust_remote_code, model.params_dtype, model.vocab_size, model.position_embedding_type,
  model._*, model.moe_a2a_overlap, --step-func, --dataset, --lr, --min_lr, --warmup_iters, --pretrained_checkpoint, --*_dir, --save_interval,
]
refuses:
  - given: {mixed_precision: bf16_with_fp8_current_scaling_mixed}
    area: shape
    says: &ends the first and the last layers stay in bf16, but a plan has all of them in fp8
    help: nothing is needed
    warns: true
  - {given: {mixed_precision.first_last_layers_bf16: true}, area: shape, says: *ends, help: nothing is needed, warns: true}
defaults: {zero: 1, workload.dtype: bf16, runtime.overlap_dp: false}
otherwise: {num_micro_batches: 1}
