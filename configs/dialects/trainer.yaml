# transformers 5.9.0, TrainingArguments. A name without dashes is a flag as well as a key.
settings:
  - {name: per_device_train_batch_size, is: micro_batch_size}
  - {name: gradient_accumulation_steps, is: num_micro_batches}
  - {name: max_steps, is: job.steps}
  - {name: bf16, value: true, sets: {workload.dtype: bf16}}
  - {name: fp16, value: true, sets: {workload.dtype: fp16}}
  - {name: max_grad_norm, is: workload.clip_norm}
  - {name: max_grad_norm, value: 0, when: clips == false, note: "Gradient clipping is off, since the plan has no workload.clip_norm."}
  - name: optim
    is: runtime.optimizer_dtype
    words: {adamw_8bit: int8, adamw_bnb_8bit: int8, adamw_torch_8bit: int8, paged_adamw_8bit: int8}
  # Liger's loss takes vocab / hidden pieces, which is 32 for Llama 3 8B.
  - {name: use_liger_kernel, value: true, sets: {runtime.fused_kernels: true, runtime.fp32_logit_copies: 0, runtime.loss_chunks: 32}, when: fused_kernels == true, without: enable_liger_kernel}
  - {name: torch_compile, value: true, sets: {runtime.compile: true}}
  - {name: [torch_compile_backend, torch_compile_mode], sets: {runtime.compile: true}, only: read}
  - {name: model_name_or_path, is: job.model, only: read}
not_modelled:
  - name: optim
    unless: [adamw_torch, adamw_torch_fused, adamw_hf, adamw_apex_fused, paged_adamw_32bit, adamw_8bit, adamw_bnb_8bit,
             adamw_torch_8bit, paged_adamw_8bit]
    instead: has AdamW with its state in 32 or 8 bits
  - {name: [liger_kernel_config, liger_kernel_config.*], instead: has all of Liger's kernels or none}
  - {name: parallelism_config, instead: takes these sizes from accelerate's config}
defaults: {workload.clip_norm: 1}
