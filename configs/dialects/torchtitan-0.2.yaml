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
# run_train.sh sets the allocator's option, and torchrun alone does not.
by_program: {torchtitan.train: {runtime.expandable_segments: false}}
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
  - {name: model.converters, value: [float8], when: matmul_dtype in fp8 fp8_rowwise, only: write}
  - {name: model.converters, value: [quantize.linear.mx], when: matmul_dtype == mxfp8, only: write}
  - {name: quantize.linear.float8.recipe_name, value: rowwise, when: matmul_dtype == fp8_rowwise, only: write}
  - {name: quantize.linear.float8.enable_fsdp_float8_all_gather, value: true, when: [matmul_dtype == fp8, gathers_in_fp8 == true], only: write}
  - {name: parallelism.expert_parallel_comm_backend, value: deepep, when: [ep_dispatch == deepep, ep > 1], only: write}
  - {name: optimizer.early_step_in_backward, value: true, when: optimizer_in_backward == true, only: write}
  - {name: parallelism.pipeline_parallel_expert_parallel_overlap, is: runtime.overlap_ep, with: parallelism.pipeline_parallel_schedule=DualPipeV, only: read}
  - {name: parallelism.pipeline_parallel_expert_parallel_overlap, value: false, when: [schedule == dualpipe_v, ep > 1, overlap_ep == false], only: write}
  - {name: parallelism.pipeline_parallel_expert_parallel_overlap, value: true, when: [schedule == dualpipe_v, ep > 1], only: write}
implies:
  - {where: {schedule: dualpipe_v}, sets: {runtime.overlap_ep: true}}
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
defaults: {recompute: full, recompute_layers: 0.5, runtime.fp32_logit_copies: 2, runtime.loss_chunks: 1, workload.seq_len: 2048, job.local_batch: 8}
