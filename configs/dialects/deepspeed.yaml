# DeepSpeed 0.20.3: deepspeed/runtime/config.py.
framework: deepspeed
syntax: json
like: launcher
signs: [train_batch_size, train_micro_batch_size_per_gpu, zero_optimization.stage,
        gradient_accumulation_steps]
settings:
  - {name: train_batch_size, is: workload.global_batch}
  - {name: train_micro_batch_size_per_gpu, is: micro_batch_size}
  - {name: gradient_accumulation_steps, is: num_micro_batches}
  - {name: data_parallel_size, is: dp}
  - {name: sequence_parallel_size, is: ulysses, omit: 1}
  - {name: tensor_parallel.autotp_size, is: tp, omit: 1, when: pp == 1}
  - {name: tensor_parallel.autotp_size, value: 0, sets: {tp: 1}, only: read}
  - {name: tensor_parallel.tp.tp_size, is: tp, omit: 1, when: pp > 1}
  - {name: expert_parallel.autoep_size, is: ep, omit: 1}
  - {name: expert_parallel.enabled, value: true, with: expert_parallel.autoep_size}
  - {name: pipeline.stages, is: pp, omit: 1}
  - {name: pipeline.activation_checkpoint_interval, is: recompute, words: {0: none, 1: full}, when: pp > 1}
  # The section only tunes what the model's code turns on, but it is all that the JSON has to show it.
  - name: activation_checkpointing.partition_activations
    is: recompute
    words: {false: full, true: full}
    when: pp == 1
    guess: your model checkpoints every layer
  - {name: zero_optimization.stage, is: zero}
  - {name: zero_optimization.overlap_comm, is: runtime.overlap_dp, when: zero > 0}
  - {name: zero_optimization.offload_optimizer.device, is: offload_optimizer, words: {cpu: true, none: false}, omit: false}
  - {name: zero_optimization.cpu_offload, is: offload_optimizer, only: read}
  - {name: [bf16.enabled, bfloat16.enabled], value: true, sets: {workload.dtype: bf16}}
  - {name: fp16.enabled, value: true, sets: {workload.dtype: fp16}}
  - {name: gradient_clipping, is: workload.clip_norm}
  - note: "DeepSpeed takes the pipeline from Python: give PipelineModule the topology PipeModelDataParallelTopology(num_pp=pipeline.stages, num_mp=tp_size, num_dp=data_parallel_size), and partition_method=\"type:YourLayer\", which splits the layers evenly."
    when: pp > 1
  - note: "Checkpoint every layer in your model, as gradient_checkpointing_enable() of transformers does."
    when: [pp == 1, recompute == full]
not_modelled:
  - {name: zero_optimization.offload_param.device, unless: none, instead: keeps the weights on the GPUs}
  - {name: zero_optimization.zero_hpz_partition_size, unless: 1, instead: gathers weights over all data ranks}
  - {name: zero_optimization.mics_shard_size, unless: -1, instead: shards over all data ranks}
defaults: {ring: 1, ulysses: 1, zero: 0, tp_sequence_parallel: false, workload.dtype: fp32}
otherwise: {num_micro_batches: 1}
