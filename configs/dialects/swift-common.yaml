# What `swift sft` and `megatron sft` of modelscope/ms-swift 3602360a spell alike.
config_files: ["*.yaml", "*.yml", "*.json"]
settings:
  - {name: [NNODES, ENV.NNODES], is: cluster.nodes, omit: 1}
  - {name: [NPROC_PER_NODE, ENV.NPROC_PER_NODE], is: job.processes}
  - {name: [NPROC_PER_NODE, ENV.NPROC_PER_NODE], is: cluster.gpus_per_node, only: read}
  - {name: ENV.CUDA_VISIBLE_DEVICES, is: job.visible_gpus, as: devices, only: read}
  - {name: ENV.PYTORCH_CUDA_ALLOC_CONF, is: runtime.expandable_segments, as: allocator, only: read}
  - {name: [model, model_id_or_path], is: job.model, only: read}
  - {name: max_length, is: workload.seq_len}
  - {name: packing_length, is: workload.seq_len, with: packing, only: read}
  - {name: packing, value: true, when: packs == true, only: write}
  - {name: torch_dtype, is: workload.dtype, words: {bfloat16: bf16, float16: fp16, float32: fp32}}
  - {name: [tuner_type, train_type, sft_type], value: full, sets: {job.adapts: false}, when: lora == false}
  - {name: [tuner_type, train_type, sft_type], value: lora, sets: {job.adapts: true}, when: lora == true}
  - {name: lora_rank, is: workload.lora.rank, where: &adapts {job.adapts: true}}
  - {name: target_modules, is: workload.lora.targets, as: adapted_modules, where: *adapts, when: framework != megatron}
  - {name: modules_to_save, is: workload.lora.also_train, as: adapted_modules, where: *adapts, when: framework != megatron}
  - name: target_modules
    is: workload.lora.targets
    as: each_word
    words: {all-linear: all-linear, linear_qkv: [q_proj, k_proj, v_proj], linear_proj: o_proj, linear_fc1: [gate_proj, up_proj], linear_fc2: down_proj}
    where: &on_megatron {job.adapts: true, job.framework: megatron}
    only: read
  - {name: modules_to_save, is: workload.lora.also_train, as: each_word, words: {word_embeddings: embed_tokens, output_layer: lm_head}, where: *on_megatron}
  - {name: freeze_vit, is: job.freezes_vision, words: {true: true, false: false}, only: read}
  - {note: Add your data and optimizer flags as arguments of this script.}
  - {note: Set NODE_RANK and MASTER_ADDR on each node., when: nodes > 1}
implies:
  - {where: *adapts, sets: {workload.lora.rank: 8}}
not_modelled:
  - {name: [tuner_type, train_type, sft_type], unless: [lora, full], instead: trains every weight or LoRA's}
  - {name: [freeze_llm, freeze_parameters, freeze_parameters_regex, trainable_parameters, trainable_parameters_regex], instead: trains every weight or LoRA's}
  - {name: freeze_parameters_ratio, unless: 0, instead: trains every weight or LoRA's}
  - {name: task_type, unless: causal_lm, instead: trains one model to predict the next token}
no_effect: [
  ENV.*, model_type, model_name, model_author, model_kwargs, use_hf, local_repo_path, init_strategy, new_special_tokens, rope_scaling,
  max_model_len, check_model, adapters, external_plugins, custom_*, "*_dataset", "*_dataset_*", load_from_cache_file, load_*args,
  interleave_prob, stopping_strategy, download_mode, columns, strict, system, truncation_strategy, agent_template, norm_bbox,
  use_chat_template, "*loss_scale", template_backend, response_prefix, "*think*", train_dataloader_shuffle, enable_*_loss, max_epochs,
  add_version, create_checkpoint_symlink, max_shard_size, safe_serialization, merge_lora, callbacks, ignore_args_error, lora_bias,
  lora_dtype, lorap_lr_ratio, init_weights, freeze_aligner, vit_*, max_new_tokens, temperature, acc_strategy,
]
defaults: {workload.dtype: bf16, job.freezes_vision: true}
