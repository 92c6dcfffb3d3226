# torchtitan 0.2.2, the last release that takes a TOML file, and those before it.
framework: torchtitan
syntax: toml
refines: torchtitan
like: launcher
include: [torchtitan-common, torchtitan-earlier, torchtitan-settings]
signs: [job.config_file, CONFIG_FILE, run_llama_train.sh, job.dump_folder, model.name, model.flavor,
        activation_checkpoint.mode, activation_checkpoint.selective_ac_option]
config_files: [--job.config-file, CONFIG_FILE]
takes_overrides: true
selective_is_per_op: true
spare_layers: first
settings:
  # `selective` recomputes every n-th layer, unless its option is `op`. Other modes ignore the option.
  - {name: activation_checkpoint.mode, value: selective, sets: {recompute: per_op}, only: write}
  - {name: activation_checkpoint.mode, value: selective, when: [recompute == full, recompute_layers == some], only: write}
  - {name: activation_checkpoint.selective_ac_option, value: op, sets: {recompute: per_op, recompute_layers: 1}}
  - name: activation_checkpoint.selective_ac_option
    is: recompute_layers
    words: {1: 1, 2: 0.5, 3: 1/3, 4: 0.25, 5: 0.2, 6: 1/6, 8: 0.125}
    only: read
  - {name: activation_checkpoint.mode, value: selective, only: read}
  - {name: activation_checkpoint.mode, value: full, sets: {recompute: full, recompute_layers: 1}}
  - {name: activation_checkpoint.mode, value: none, sets: {recompute: none, recompute_layers: 1}}
  - {name: parallelism.module_fqns_per_model_part, is: stage_layers, as: output_module_names}
  - name: parallelism.pipeline_parallel_layers_per_stage
    is: job.layers_per_stage
    without: parallelism.module_fqns_per_model_part
  - {name: parallelism.expert_tensor_parallel_degree, is: etp, omit: 1}
  - {name: parallelism.enable_async_tensor_parallel, is: runtime.overlap_tp, omit: false}
  - {name: compile.enable, value: true, when: fused_kernels == true or overlap_tp == true, only: write}
  - {name: model.converters, value: [float8], when: matmul_dtype == fp8, only: write}
not_modelled:
  - {name: activation_checkpoint.mode, unless: [none, selective, full]}
refuses:
  - given: {}
    where: {dp_shard: 1}
    when: [dp_replicate > 1, dp_shard * ring == 1, dp_replicate != world_size]
    says: before 0.3, torchtitan's DDP goes with no other axis
    help: move ranks from `data_parallel_replicate_degree` to `data_parallel_shard_degree`
  - given: {}
    where: {dp_shard: 1}
    when: [dp * ring == 1, world_size > 1, dtype == bf16]
    says: before 0.3, torchtitan computes in fp32 under `tp` or `pp` without FSDP
    help: give two ranks or more to `data_parallel_shard_degree`, or write `--set workload.dtype=fp32`
    warns: true
  - given: {parallelism.enable_async_tensor_parallel: true, compile.enable: false, training.compile: false}
    when: tp > 1
    says: torchtitan's asynchronous `tp` needs a compiled model
    help: set `compile.enable`
defaults: {recompute: full, recompute_layers: 0.5, runtime.fp32_logit_copies: 2, workload.seq_len: 2048, job.local_batch: 8}
