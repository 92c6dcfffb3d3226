# The settings that torchtitan's TOML files and flags share, from before 0.4.
settings:
  - {name: parallelism.context_parallel_degree, is: ring}
  - {name: [training.seq_len, training.max_context_length], is: workload.seq_len}
  - {name: [training.local_batch_size, training.batch_size], is: job.local_batch}
  - {name: training.global_batch_size, is: workload.global_batch}
  - {name: training.max_norm, is: workload.clip_norm}
  - {name: parallelism.pipeline_parallel_microbatch_size, is: job.pipeline_batch_size}
  - {name: model.name, is: job.model, only: read}
  - {name: model.flavor, is: job.flavor, only: read}
  - {name: model.flavor, value: 671B, sets: {model.from: deepseek-v3}, only: read}

  # Compiling fuses the norms, RoPE and the activation, and the loss.
  - {name: [compile.enable, training.compile], sets: {runtime.fused_kernels: true, runtime.fp32_logit_copies: 0}, only: read}
  - {name: compile.components, value: loss, sets: {runtime.fused_kernels: false}, only: read}
  - {name: compile.components, value: model, only: read}
  - name: [model.converters, model.converter]
    is: runtime.matmul_dtype
    words: {float8: fp8, quantize.linear.float8: fp8, quantize.dense.float8: fp8, mx: mxfp8, quantize.linear.mx: mxfp8, quantize.dense.mx: mxfp8}
    omit: []
    only: read
  - {name: float8.enable_float8_linear, sets: {runtime.matmul_dtype: fp8}, only: read}
  - name: [quantize.linear.float8.recipe_name, quantize.dense.float8.recipe_name, float8.recipe_name]
    is: runtime.matmul_dtype
    words: {rowwise: fp8_rowwise}
    where: {runtime.matmul_dtype: fp8}
    only: read
  - name: [quantize.linear.float8.enable_fsdp_float8_all_gather, quantize.dense.float8.enable_fsdp_float8_all_gather, float8.enable_fsdp_float8_all_gather]
    sets: {runtime.gather_dtype: fp8}
    where: {runtime.matmul_dtype: fp8}
    only: read
  - {name: parallelism.expert_parallel_comm_backend, is: runtime.ep_dispatch, words: {standard: all_to_all, deepep: deepep, hybridep: deepep}, only: read}
  - {name: [parallelism.context_parallel_rotate_method, experimental.context_parallel_rotate_method], is: runtime.cp_exchange, words: {allgather: all_gather, alltoall: p2p}, omit: all_gather, when: ring > 1}
  - {name: optimizer.implementation, value: fused_opt_states_bf16, sets: {runtime.optimizer_dtype: bf16}, only: read}
  # It then clips nothing.
  - {name: optimizer.early_step_in_backward, sets: {runtime.optimizer_in_backward: true, workload.clip_norm: 0}, only: read}

  # Before 0.1.
  - {name: training.data_parallel_replicate_degree, is: dp_replicate, only: read}
  - {name: [training.data_parallel_shard_degree, training.data_parallel_degree], is: dp_shard, only: read}
  - {name: training.tensor_parallel_degree, is: tp, only: read}
  - {name: experimental.context_parallel_degree, is: ring, only: read}
  - {name: [experimental.pipeline_parallel_degree, training.pipeline_parallel_degree], is: pp, only: read}
  - name: experimental.pipeline_parallel_schedule
    is: schedule
    words: {1F1B: 1f1b, GPipe: gpipe, Interleaved1F1B: interleaved}
    only: read
  - {name: experimental.enable_async_tensor_parallel, is: runtime.overlap_tp, only: read}
  # Between 0.3 and 0.4.
  - {name: parallelism.num_pp_microbatches, is: job.pipeline_micro_batches, only: read}
  - {name: training.num_tokens_per_microbatch_per_dp_rank, is: micro_batch_size * workload.seq_len, only: read}
  - {name: training.num_tokens_per_train_step, is: workload.global_batch * workload.seq_len, only: read}
not_modelled:
  - {name: parallelism.context_parallel_load_balancer, unless: [headtail, ptrr], when: ring > 1}
  - name: parallelism.tensor_parallel_degree
    unless: 1
    where: {ep: 1}
    with: parallelism.expert_parallel_degree
    when: experts > 0
    instead: keeps each expert whole, and without `ep` this release splits them over `tp`
defaults: {runtime.fused_accumulation: false, runtime.fused_projections: false, runtime.fused_kernels: false}
