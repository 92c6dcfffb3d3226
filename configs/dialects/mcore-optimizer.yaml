# The fields of Megatron Core's OptimizerConfig, which ms-swift takes as flags and Megatron-Bridge as keys.
settings:
  - {name: clip_grad, is: workload.clip_norm}
  - {name: clip_grad, value: 0, when: clips == false, note: "Gradient clipping is off, since the plan has no workload.clip_norm."}
  - {name: optimizer, is: runtime.optimizer, words: {adam: adamw, dist_muon: muon, muon: muon}, omit: adamw}
  - {name: optimizer_cpu_offload, value: true, sets: {offload_optimizer: true}}
  - {name: main_grads_dtype, is: runtime.grad_dtype, words: {bf16: bf16, fp32: fp32, torch.bfloat16: bf16}, omit: fp32}
  - {name: exp_avg_dtype, is: runtime.optimizer_dtype, words: &states {bf16: bf16, fp8: int8, fp16: bf16, torch.bfloat16: bf16, torch.float16: bf16, torch.uint8: int8}}
  - {name: exp_avg_sq_dtype, is: runtime.optimizer_dtype, words: *states, only: write}
  - {name: use_precision_aware_optimizer, value: true, when: offload_optimizer == true or optimizer_dtype != fp32 or grad_dtype == bf16}
not_modelled:
  - {name: exp_avg_sq_dtype, where: {runtime.optimizer_dtype: null}, unless: [fp32, torch.float32], instead: &alike keeps both moments in one type}
  - {name: exp_avg_sq_dtype, where: {runtime.optimizer_dtype: bf16}, by_default: fp32, unless: [bf16, fp16, torch.bfloat16, torch.float16], instead: *alike}
  - {name: exp_avg_sq_dtype, where: {runtime.optimizer_dtype: int8}, by_default: fp32, unless: [fp8, torch.uint8], instead: *alike}
  - {name: main_params_dtype, unless: [fp32, torch.float32], instead: keeps master weights in fp32}
  - {name: optimizer_offload_fraction, with: optimizer_cpu_offload, unless: 1, instead: offloads all of the optimizer}
  - {name: [overlap_param_gather_with_optimizer_step, optimizer_cuda_graph], instead: has the default optimizer step}
no_effect: [exp_avg_dtype, main_grads_dtype, lr, min_lr, adam_*, sgd_*, muon_*, "*weight_decay*", apply_wd_to_qk_layernorm, "*loss_scale*"]
