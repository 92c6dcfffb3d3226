# The settings that every release of torchtitan spells alike.
settings:
  # Its shard axis always shards, so without ZeRO the data ranks are all replicas.
  - {name: parallelism.data_parallel_replicate_degree, is: dp, when: [zero == 0, sp * ep == 1], only: write}
  - {name: parallelism.data_parallel_shard_degree, value: 1, when: [zero == 0, sp * ep == 1], only: write}
  - {name: parallelism.data_parallel_replicate_degree, is: dp_replicate}
  - {name: parallelism.data_parallel_shard_degree, is: dp_shard}
  - {name: parallelism.tensor_parallel_degree, is: tp}
  - {name: parallelism.expert_parallel_degree, is: ep}
  - {name: parallelism.pipeline_parallel_degree, is: pp}
  # Under a pipeline, weights stay whole whichever policy is named.
  - {name: parallelism.fsdp_reshard_after_forward, is: zero, words: {always: 3, never: 2}, when: pp == 1, where: {pp: [1, null]}}
  - {name: parallelism.fsdp_reshard_after_forward, value: default, only: read}
  - name: parallelism.pipeline_parallel_schedule
    is: schedule
    words: {1F1B: 1f1b, GPipe: gpipe, Interleaved1F1B: interleaved, ZBVZeroBubble: zero_bubble_v, DualPipeV: dualpipe_v}
  - {name: parallelism.pipeline_parallel_first_stage_less_layers, is: job.first_stage_less}
  - {name: parallelism.pipeline_parallel_last_stage_less_layers, is: job.last_stage_less}
  - {name: training.mixed_precision_param, is: workload.dtype, words: {bfloat16: bf16, float32: fp32}}
  - {name: training.mixed_precision_reduce, is: runtime.grad_dtype, words: {bfloat16: bf16, float32: fp32}}
  - {name: training.steps, is: job.steps}
  - name: training.dtype
    value: bfloat16
    sets: {runtime.master_weights: false, runtime.optimizer_dtype: bf16, runtime.grad_dtype: bf16}
    when: [dtype == bf16, master_weights == false]
refuses:
  # distributed/pipeline_parallel.py, _get_pipeline_metadata
  - given: {parallelism.pipeline_parallel_layers_per_stage: true}
    where: {job.stages_are_uneven: true}
    area: shape
    says: torchtitan needs `pipeline_parallel_layers_per_stage` to give each rank as many stages
    help: the embedding and the head count as layers too, by `pipeline_parallel_first_stage_less_layers` and its twin
  - given: {parallelism.pipeline_parallel_layers_per_stage: true}
    when: [pp > 1, schedule == interleaved, virtual_stages == 1]
    area: schedule
    says: torchtitan's `Interleaved1F1B` needs two stages or more on each rank
    help: lower `pipeline_parallel_layers_per_stage`, or use `1F1B`
defaults:
  {dp_replicate: 1, ulysses: 1, ring: 1, schedule: 1f1b, workload.clip_norm: 1.0, job.fsdp2: true,
   job.first_stage_less: 1, job.last_stage_less: 1}
