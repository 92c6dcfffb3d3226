# What the Trainer of transformers 5.9.0 and its earlier releases, PEFT and the tools on them spell alike, and no key of a
# plan follows.
leaves_to_you: [workload.hidden_dropout, workload.attention_dropout, workload.masked_labels, workload.image, workload.images]
not_modelled:
  - {name: auto_find_batch_size, instead: has the batch that is written}
  - {name: full_determinism, instead: takes the fastest kernels}
  - {name: [no_cuda, use_mps_device, use_ipex], instead: runs on GPUs}
  - {name: ddp_backend, unless: nccl, instead: has NCCL's collectives}
  - {name: label_smoothing_factor, unless: 0, instead: has the model's own loss}
  - {name: torch_empty_cache_steps, unless: 0, instead: keeps the allocator's cache from step to step}
  - {name: accelerator_config.split_batches, instead: gives each rank a whole micro-batch}
  - {name: [device_map, max_memory, max_memory.*, gpu_memory_limit], instead: has one process on each GPU}
  - {name: [use_dora, peft_use_dora], instead: has plain LoRA}
  - {name: [lora_target_parameters, target_parameters, target_regex], instead: takes the adapted modules by their names}
  - name: [beta, num_generations, reward_funcs, reward_model, reward_model_name_or_path, max_completion_length, teacher_model_name_or_path,
           teacher_model, rlhf_type, ref_model]
    instead: trains one model to predict the next token
no_effect: [
  # Data. Samples are taken to have the full length, which packing comes near and padding may stay far below.
  dataset, datasets, dataset_*, data_*, dataloader_*, eval_dataset*, train_file, validation_*, val_*, streaming*, template,
  chat_template*, max_samples, max_*_samples, preprocessing_*, overwrite_*, remove_unused_columns, label_names, group_by_length,
  length_column_name, train_sampling_strategy, shuffle_*, packing, packing_*, padding_*, pad_*, lazy_*, ignore_data_skip,
  tokenizer_*, use_fast_tokenizer, keep_linebreaks, accelerator_config, accelerator_config.*, image_*, video_*, max_pixels, min_pixels,
  # The length of a run, and the optimizer's constants
  num_train_epochs, learning_rate, lr_*, "*_lr", warmup_*, weight_decay, adam_*, optim_args, optim_target_modules,
  average_tokens_across_devices, neftune_noise_alpha, router_aux_loss_coef, seed, lora_alpha, use_rslora, loraplus_*,
  # Evaluation, logs and checkpoints
  do_train, do_eval, do_predict, eval_*, evaluation_strategy, per_device_eval_batch_size, "*_full_eval", predict_with_generate,
  prediction_loss_only, batch_eval_metrics, include_*, metric_for_best_model, greater_is_better, load_best_model_at_end,
  early_stop*, log_*, logging_*, report_to, run_name, project, disable_tqdm, skip_memory_metrics, trackio_*, wandb_*, swanlab_*,
  use_swanlab, output_dir, save_*, resume_*, restore_callback_states_from_checkpoint, enable_jit_checkpoint, push_to_hub*, hub_*,
  # Where the weights come from
  trust_remote_code, cache_dir, model_revision, token, low_cpu_mem_usage, use_cache,
  # The same work
  tf32, ddp_*, local_rank, gradient_checkpointing_kwargs, gradient_checkpointing_kwargs.*, half_precision_backend, bnb_*,
  use_bnb_nested_quant, lora_dropout,
]
refuses:
  - given: {lora_dropout: {not: 0}}
    when: lora == true
    area: shape
    says: a plan has no dropout before its adapters, which takes a little more time and memory
    help: nothing is needed, unless memory is tight
    warns: true
  - given: {packing: true}
    when: packs == false
    area: shape
    says: &packed packed documents may attend only within themselves, but the file does not say how long they are
    help: &length write `--set workload.document_len=N`, or attention is costed over whole samples
    warns: true
  - {given: {sample_packing: true}, when: packs == false, area: shape, says: *packed, help: *length, warns: true}
  - {given: {fp16: [true], bf16: [true]}, area: shape, says: the Trainer refuses fp16 with bf16, help: turn one off}
  # trainer.py
  - given: {gradient_checkpointing: [true], fsdp_config.activation_checkpointing: true}
    where: {job.fsdp: true}
    area: shape
    says: &twice the Trainer refuses gradient_checkpointing with FSDP's activation_checkpointing
    help: turn one off
  - {given: {gradient_checkpointing: [true], fsdp_config.fsdp_activation_checkpointing: true}, where: {job.fsdp: true}, area: shape, says: *twice, help: turn one off}
