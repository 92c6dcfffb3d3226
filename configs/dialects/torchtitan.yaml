# torchtitan 0.4.0, whose recipes are Python. The TOML files and flags of earlier releases are read too.
framework: torchtitan
syntax: python
like: launcher
signs: [torchtitan.train, run_train.sh, parallelism.data_parallel_shard_degree,
        parallelism.data_parallel_replicate_degree, parallelism.tensor_parallel_degree,
        parallelism.pipeline_parallel_degree, parallelism.context_parallel_degree,
        parallelism.expert_parallel_degree, model.flavor, training.max_context_length,
        training.num_tokens_per_microbatch_per_dp_rank]
spare_layers: first
head: |
  from torchtitan.config import ParallelismConfig, TrainingConfig
  from torchtitan.distributed import activation_remat as remat
classes: {parallelism: ParallelismConfig, training: TrainingConfig}
settings:
  # Its shard axis always shards, so without ZeRO the data ranks are all replicas.
  - {name: parallelism.data_parallel_replicate_degree, is: dp, when: [zero == 0, ring * ep == 1], only: write}
  - {name: parallelism.data_parallel_shard_degree, value: 1, when: [zero == 0, ring * ep == 1], only: write}
  - {name: parallelism.data_parallel_replicate_degree, is: dp_replicate}
  - {name: parallelism.data_parallel_shard_degree, is: dp_shard}
  - {name: parallelism.fsdp_reshard_after_forward, is: zero, words: {always: 3, never: 2}}
  - {name: parallelism.fsdp_reshard_after_forward, value: default, only: read}
  - {name: parallelism.context_parallel_degree, is: ring}
  - {name: parallelism.tensor_parallel_degree, is: tp}
  - {name: parallelism.enable_sequence_parallel, is: tp_sequence_parallel, words: {True: true, False: false}, when: tp > 1}
  - {name: parallelism.no-enable-sequence-parallel, sets: {tp_sequence_parallel: false}, only: read}
  - {name: parallelism.expert_parallel_degree, is: ep}
  - {name: parallelism.pipeline_parallel_degree, is: pp}
  - name: parallelism.pipeline_parallel_schedule
    is: schedule
    words: {1F1B: 1f1b, GPipe: gpipe, Interleaved1F1B: interleaved}
  - name: [parallelism.pipeline_parallel_module_fqns_per_model_part, parallelism.module_fqns_per_model_part]
    is: stage_layers
    as: module_names
  - name: parallelism.pipeline_parallel_layers_per_stage
    is: job.layers_per_stage
    without: parallelism.pipeline_parallel_module_fqns_per_model_part
  - {name: parallelism.pipeline_parallel_first_stage_less_layers, is: job.first_stage_less}
  - {name: parallelism.pipeline_parallel_last_stage_less_layers, is: job.last_stage_less}

  - {name: parallelism.num_pp_microbatches, is: num_micro_batches, when: pp > 1, without: training.num_tokens_per_train_step}
  - {name: parallelism.num_pp_microbatches, is: num_micro_batches, when: pp > 1, only: write}
  - {name: training.max_context_length, is: workload.seq_len}
  - {name: training.num_tokens_per_microbatch_per_dp_rank, is: micro_batch_size * workload.seq_len}
  - {name: training.num_tokens_per_train_step, is: workload.global_batch * workload.seq_len}
  - {name: training.mixed_precision_param, is: workload.dtype, words: {bfloat16: bf16, float32: fp32}}
  - {name: activation_remat, value: None, sets: {recompute: none}, text: activation_remat = None}
  - name: activation_remat
    value: remat.DefaultActivationRematConfig
    sets: {recompute: selective}
    text: activation_remat = remat.DefaultActivationRematConfig()
  - name: activation_remat
    value: remat.FullActivationRematConfig
    sets: {recompute: full}
    text: activation_remat = remat.FullActivationRematConfig()
  - {name: activation_remat, value: DefaultActivationRematConfig, sets: {recompute: selective}, only: read}
  - {name: activation_remat, value: FullActivationRematConfig, sets: {recompute: full}, only: read}
  - name: activation_checkpoint
    is: recompute
    words: {None: none, SelectiveAC.Config: selective, FullAC.Config: full}
    only: read
  - {note: "Put these in the place of your recipe's own settings."}

  - {name: training.data_parallel_replicate_degree, is: dp_replicate, only: read}
  - {name: training.data_parallel_shard_degree, is: dp_shard, only: read}
  - {name: training.tensor_parallel_degree, is: tp, only: read}
  - {name: experimental.context_parallel_degree, is: ring, only: read}
  - {name: experimental.pipeline_parallel_degree, is: pp, only: read}
  - {name: training.seq_len, is: workload.seq_len, only: read}
  - {name: [training.local_batch_size, training.batch_size], is: job.local_batch, only: read}
  - {name: training.global_batch_size, is: workload.global_batch, only: read}
  - {name: parallelism.pipeline_parallel_microbatch_size, is: job.pipeline_batch_size, only: read}
  - {name: training.max_norm, is: workload.clip_norm, only: read}
  - {name: activation_checkpoint.mode, is: recompute, words: {none: none, selective: selective, full: full}, only: read}
  - {name: "activation-checkpoint:none", sets: {recompute: none}, only: read}
  - {name: "activation-checkpoint:selective", sets: {recompute: selective}, only: read}
  - {name: "activation-checkpoint:full", sets: {recompute: full}, only: read}
  - {name: [hf_assets_path, model.name, --config], is: job.model, only: read}
  - {name: model.flavor, is: job.flavor, only: read}
defaults:
  {dp_replicate: 1, ring: 1, ulysses: 1, job.fsdp2: true, job.first_stage_less: 1,
   job.last_stage_less: 1}
