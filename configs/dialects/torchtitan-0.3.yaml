# torchtitan 0.3.0, the last release that takes its settings as flags.
framework: torchtitan
refines: torchtitan
like: launcher
include: [torchtitan-common, torchtitan-earlier, torchtitan-settings]
signs: [torchtitan.train, run_train.sh, parallelism.data_parallel_shard_degree,
        parallelism.data_parallel_replicate_degree, parallelism.tensor_parallel_degree,
        parallelism.pipeline_parallel_degree, parallelism.context_parallel_degree,
        parallelism.expert_parallel_degree]
selective_is_per_op: true
# run_train.sh sets the allocator's option, and torchrun alone does not.
by_program: {torchtitan.train: {runtime.expandable_segments: false}}
spare_layers: first
settings:
  - {text: '@torchrun@ -m torchtitan.train'}
  - {text: '--module "${MODULE:?}" --config "${CONFIG:?}"'}
  # What its own recipes set, in models/*/config_registry.py. The flags override them.
  - name: [--config, CONFIG]
    value: llama3_8b
    sets: {model.from: llama3-8b, workload.seq_len: 8192, job.local_batch: 1}
    only: read
  - name: [--config, CONFIG]
    value: llama3_70b
    sets: {model.from: llama3-70b, workload.seq_len: 8192, job.local_batch: 8, tp: 8, recompute: full}
    only: read
  - name: [--config, CONFIG]
    value: qwen3_32b
    sets: {model.from: qwen3-32b, workload.seq_len: 4096, job.local_batch: 2, recompute: full}
    only: read
  - name: [--config, CONFIG]
    value: deepseek_v3_671b
    sets: {model.from: deepseek-v3, workload.seq_len: 4096, job.local_batch: 4, ep: 2, schedule: interleaved}
    only: read
  - {name: parallelism.pipeline_parallel_layers_per_stage, is: job.layers_per_stage}
  - name: parallelism.no-enable-sequence-parallel
    sets: {tp_sequence_parallel: false}
    when: [tp > 1, tp_sequence_parallel == false]
  - {name: training.disable_cuda_graphs, sets: {runtime.compile_regions: false}, when: compile_regions == false}
  - {name: compile.enable, when: fused_kernels == true or overlap_tp == true, only: write}
  - {name: [compile.enable_async_tensor_parallel, parallelism.enable_async_tensor_parallel], sets: {runtime.overlap_tp: true}}
  - {name: "activation-checkpoint:none", sets: {recompute: none}}
  - {name: "activation-checkpoint:selective", sets: {recompute: per_op}}
  - {name: "activation-checkpoint:full", sets: {recompute: full}}
not_modelled:
  - name: [--config, CONFIG]
    unless: [llama3_8b, llama3_70b, qwen3_32b, deepseek_v3_671b]
    instead: has torchtitan's defaults in the place of that recipe's settings, which its own file gives
  - name: [--module, MODULE]
    unless: [llama3, qwen3, deepseek_v3]
    instead: has none of that module's settings, which its own file gives
  - {name: ["activation-checkpoint:*", --override, "override.*"]}
no_effect: [--output-dir, --resume-step, --print-config]
refuses:
  # trainer.py, _validate_cuda_graphs
  - given: {--config: [llama3_8b, llama3_70b, qwen3_32b], training.disable_cuda_graphs: false}
    when: pp > 1
    says: torchtitan 0.3 has no CUDA graphs under a pipeline
    help: add `--training.disable_cuda_graphs`
  - given: {compile.enable_async_tensor_parallel: true, compile.enable: false}
    says: torchtitan's asynchronous `tp` needs a compiled model
    help: add `--compile.enable`
defaults: {recompute: per_op}
