# accelerate 1.13.0, commands/launch.py: how many ranks it starts, and in which types. A flag has the name of the
# config's key without its section. The Trainer's own settings are read after these, and win.
config_files: [--config_file]
section_files:
  deepspeed: deepspeed
  deepspeed_config_file: deepspeed
  deepspeed_config.deepspeed_config_file: deepspeed
  fsdp_config: fsdp_config
  accelerator_config: accelerator_config
asks_for_deepspeed: [deepspeed, "deepspeed.*", use_deepspeed, distributed_type=DEEPSPEED]
by_program: {accelerate: {job.launched: true}}
settings:
  - {name: CUDA_VISIBLE_DEVICES, is: job.visible_gpus, as: devices, only: read}
  - {name: gpu_ids, is: job.visible_gpus, as: devices, omit: all, only: read}
  - {name: num_machines, is: cluster.nodes, only: read}
  - {name: num_processes, is: job.world_size, only: read}
  # DeepSpeed's launcher
  - {name: --include, is: job.visible_gpus, as: devices, only: read}
  - {name: --num_nodes, is: cluster.nodes, only: read}
  - {name: [--num_gpus, --num_accelerators], is: cluster.gpus_per_node, only: read}

  - {name: mixed_precision, is: workload.dtype, words: {bf16: bf16, fp16: fp16, fp8: bf16}, omit: "no", only: read}
  - {name: mixed_precision, value: fp8, sets: {runtime.matmul_dtype: fp8}, only: read}
  - {name: [fp8_config.enable_fsdp_float8_all_gather, fp8_enable_fsdp_float8_all_gather], where: {runtime.matmul_dtype: fp8}, sets: {runtime.gather_dtype: fp8}, only: read}
  - {name: [dynamo_config.dynamo_backend, dynamo_backend], value: inductor, sets: {runtime.compile: true}, only: read}
  - {name: deepspeed_config.gradient_accumulation_steps, is: num_micro_batches, only: read}
  - {name: [deepspeed_config.gradient_clipping, gradient_clipping], is: workload.clip_norm, only: read}
not_modelled:
  - {name: distributed_type, unless: ["NO", MULTI_GPU, FSDP, DEEPSPEED], instead: "runs on GPUs under DDP, FSDP or DeepSpeed"}
  - {name: [cpu, use_cpu, tpu, use_megatron_lm], instead: "runs on GPUs under DDP, FSDP or DeepSpeed"}
  - {name: compute_environment, unless: LOCAL_MACHINE}
  - {name: [dynamo_config.dynamo_backend, dynamo_backend, torch_compile_backend], unless: [inductor, "no"], instead: compiles with Inductor}
  - {name: [dynamo_config.dynamo_mode, dynamo_mode, torch_compile_mode], unless: [default, max-autotune-no-cudagraphs], instead: launches each kernel}
  - {name: [fp8_config.backend, fp8_backend], unless: [te, ao, torchao, auto], instead: keeps the optimizer's state as it is under fp8}
  - {name: [fp8_config.use_mxfp8_block_scaling], instead: has one scale a tensor}
refuses:
  - given: {distributed_type: null, use_deepspeed: null, use_fsdp: null, multi_gpu: null}
    where: {job.launched: true}
    says: accelerate takes the default config of the machine that starts it, which is not read
    help: name that file with `--config_file`
    warns: true
no_effect: [
  debug, quiet, multi_gpu, machine_rank, main_process_*, main_training_function, rdzv_*, same_network, enable_cpu_affinity,
  num_cpu_threads_per_process, tee, log_dir, role, max_restarts, monitor_interval, module, no_python, mpirun_*, tpu_*,
  downcast_bf16, ipex_config.*, megatron_lm_*, dynamo_*, fp8_config.*, fp8_*, mixed_precision, gpu_ids,
  deepspeed_config.zero3_*, zero3_*, deepspeed_config.deepspeed_*, deepspeed_*_filter, deepspeed_hostfile,
  deepspeed_multinode_launcher, deepspeed_moe_layer_cls_names, "*offload_*_nvme_path", deepspeed_config.seq_parallel_*,
  hostfile, exclude, launcher*, no_local_rank, ssh_port, no_ssh*, force_multi,
]
