# DeepSpeed 0.20.3: deepspeed/runtime/config.py.
framework: deepspeed
syntax: json
like: launcher
include: [deepspeed-settings]
signs: [train_batch_size, train_micro_batch_size_per_gpu, zero_optimization.stage,
        gradient_accumulation_steps, --deepspeed_config, --deepspeed]
config_files: [--deepspeed]
spare_layers: first  # runtime/utils.py, partition_balanced
settings:
  - {name: train_micro_batch_size_per_gpu, is: micro_batch_size}
  - {name: gradient_accumulation_steps, is: num_micro_batches}
  - {name: data_parallel_size, is: dp}
  - {name: sequence_parallel_size, is: ulysses, omit: 1}
  - {name: tensor_parallel.autotp_size, is: tp, omit: 1, when: pp == 1}
  - {name: tensor_parallel.autotp_size, value: 0, sets: {tp: 1}, only: read}
  # It counts every rank as a data rank, before AutoTP has made its groups.
  - {name: train_batch_size, is: workload.global_batch * tp, with: tensor_parallel.autotp_size, only: read}
  - {name: train_batch_size, is: workload.global_batch, without: tensor_parallel.autotp_size}
  - {name: tensor_parallel.tp.tp_size, is: tp, omit: 1, when: pp > 1}
  - {name: expert_parallel.enabled, value: true, when: ep > 1}
  - {name: expert_parallel.autoep_size, is: ep, with: expert_parallel.enabled}
  - {name: expert_parallel.expert_tensor_parallel_size, is: etp, with: expert_parallel.enabled, only: read}
  - {name: expert_parallel.use_grouped_mm, is: runtime.expert_kernel, words: {true: grouped, false: loop}, omit: grouped, with: expert_parallel.enabled}
  - {name: pipeline.stages, is: pp, omit: 1}
  - {name: pipeline.activation_checkpoint_interval, is: recompute, words: {0: none, 1: full}, when: pp > 1}
  # The section only tunes what the model's code turns on, but it is all that the JSON has to show it.
  - name: activation_checkpointing.partition_activations
    is: recompute
    words: {false: full, true: full}
    when: pp == 1
    guess: your model checkpoints every layer
  - {name: pipeline.pipe_partitioned, is: runtime.scatter_pp, omit: true, when: pp > 1}
  - {name: pipeline.grad_partitioned, value: false, when: [pp > 1, scatter_pp == false]}
  # One data rank has nothing to shard, but these two still need a ZeRO optimizer.
  - {name: zero_optimization.stage, value: 1, when: [zero == 0, offload_optimizer == true], only: write}
  - {name: zero_optimization.stage, value: 1, when: [zero == 0, grad_dtype == fp32, dtype != fp32], only: write}
  - {name: zero_optimization.stage, is: zero}
  - {name: zero_optimization.stage, value: 3, sets: {runtime.overlap_dp: true}, only: read}
  - {name: zero_optimization.overlap_comm, is: runtime.overlap_dp}
  - {name: zero_optimization.offload_optimizer.device, is: offload_optimizer, words: {cpu: true, none: false}, omit: false}
  - {name: zero_optimization.cpu_offload, is: offload_optimizer, only: read}
  - {name: zero_optimization.offload_param.device, is: offload, words: {cpu: layerwise, none: none}, omit: none, where: {zero: 3}}
  - {name: optimizer.type, value: Muon, sets: {runtime.optimizer: muon}}
  - {name: bf16.bf16_master_weights_and_grads, value: true, sets: {runtime.master_weights: false}, when: &narrow [dtype == bf16, master_weights == false, optimizer_dtype == bf16, zero > 0]}
  - {name: bf16.bf16_optimizer_states, value: true, sets: {runtime.optimizer_dtype: bf16}, when: *narrow}
  - {name: [bf16.enabled, bfloat16.enabled], value: true, sets: {workload.dtype: bf16}}
  - {name: fp16.enabled, value: true, sets: {workload.dtype: fp16}}
  - {name: data_types.grad_accum_dtype, value: fp32, sets: {runtime.grad_dtype: fp32}, when: [grad_dtype == fp32, dtype != fp32]}
  - {name: gradient_clipping, is: workload.clip_norm}
  - {name: gradient_clipping, value: 0, when: clips == false, note: "Gradient clipping is off, since the plan has no workload.clip_norm."}
  - note: "DeepSpeed takes the pipeline from Python: give PipelineModule the topology PipeModelDataParallelTopology(num_pp=pipeline.stages, num_mp=tp_size, num_dp=data_parallel_size), and partition_method=\"type:YourLayer\", which splits the layers evenly."
    when: pp > 1
  - note: "Checkpoint every layer in your model, as gradient_checkpointing_enable() of transformers does."
    when: [pp == 1, recompute == full]
  - note: "Name AdamW under `optimizer`, or pass DeepSpeedCPUAdam: DeepSpeed refuses to offload another optimizer."
    when: offload_optimizer == true
leaves_to_you:
  [workload.seq_len, workload.lora, workload.hidden_dropout, workload.attention_dropout, workload.masked_labels, workload.video, workload.latent]
defaults:
  {ring: 1, ulysses: 1, zero: 0, tp_sequence_parallel: false, workload.dtype: fp32, workload.clip_norm: 1,
   runtime.overlap_dp: false}
otherwise: {num_micro_batches: 1}
