# modelscope/ms-swift 3602360a: `megatron sft` and `megatron pt`, in swift/megatron/arguments. They train with Megatron Core.
framework: megatron
like: launcher
include: [swift-common, mcore-model, mcore-optimizer, trainer-settings]
programs: [megatron sft, megatron pt, --tuner_type micro_batch_size, --train_type micro_batch_size, --max_length global_batch_size,
           max_length global_batch_size]
outranks: [swift, megatron]
config_files: [--config]
spare_layers: refused
presumes: {recompute: selective}
settings:
  - {text: "megatron sft --model @model@"}
  - {name: CUDA_VISIBLE_DEVICES, is: job.visible_gpus, as: devices, only: read}
  - {name: [load, mcore_model], is: job.model, only: read}
  - {name: micro_batch_size, is: micro_batch_size}
  - {name: global_batch_size, is: workload.global_batch}
  - {name: train_iters, is: job.steps}
  - {name: fp16, value: true, sets: {workload.dtype: fp16}, only: read}
  - {name: use_distributed_optimizer, is: zero, words: {true: 1, false: 0}, when: dp * sp > 1}
  - {name: use_megatron_fsdp, value: true, sets: {zero: 3, runtime.overlap_dp: true}, when: zero > 1}
  - {name: data_parallel_sharding_strategy, is: zero, words: {no_shard: 0, optim: 1, optim_grads: 2, optim_grads_params: 3}, with: use_megatron_fsdp}
  - {name: overlap_grad_reduce, value: true, sets: {runtime.overlap_dp: true}}
  - {name: overlap_param_gather, value: true, with: overlap_grad_reduce, when: zero == 1}
implies:
  - {where: {job.has_vision: true, job.freezes_vision: true}, sets: {workload.frozen: [vision]}}
not_modelled:
  - {name: [megatron_extra_kwargs, microbatch_group_size_per_vp_stage, sequence_packing_scheduler]}
no_effect: [
  bf16, finetune, save, no_save_*, no_load_*, "*load_safetensors", async_save, "*ckpt*", distrib_optim_*, mcore_adapter, adapter_load,
  manual_gc*, num_workers, data_sharding, mlp_padding_free, tensorboard_*, align_*, nccl_comm_warmup, bridge_backend, use_flash_attn,
  accumulate_allreduce_grads_in_fp32, language_model_only, linear_decoupled_in_proj,
]
defaults: {micro_batch_size: 1, workload.global_batch: 16, zero: 1, etp: 1, runtime.overlap_dp: false}
