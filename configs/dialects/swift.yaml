# modelscope/ms-swift 3602360a: `swift sft` and `swift pt`, in swift/arguments.
framework: transformers
like: launcher
include: [swift-common, accelerate-launch, trainer, accelerate-sharding, trainer-settings]
include_under: {deepspeed: deepspeed-settings}
programs: [swift sft, swift pt, --tuner_type, tuner_type, --train_type, train_type]
outranks: [transformers, trl, accelerate, deepspeed]
config_files: [fsdp, --config]
presumes: {job.adapts: true}
settings:
  - {text: "swift sft --model @model@"}
  - {name: gradient_checkpointing, value: false, sets: {recompute: none}, when: [framework == transformers, zero == 3], only: write}
  - {name: gradient_checkpointing, is: recompute, words: {true: full, false: none}}
  - {name: quant_bits, is: runtime.weight_dtype, words: {4: nf4, 8: int8}}
  - {name: quant_method, value: bnb, with: quant_bits}
  - {name: attn_impl, is: runtime.attention, words: {sdpa: flash2, eager: standard, flash_attention_3: flash3, flash_attn: flash2, flash_attention_2: flash2}, omit: flash2}
  - {name: experts_impl, is: runtime.expert_kernel, words: {eager: loop, grouped_mm: grouped}, when: experts > 0}
  - {name: optimizer, value: muon, sets: {runtime.optimizer: muon}}
  - {name: sequence_parallel_size, is: ulysses, omit: 1}
  - {name: deepspeed_autotp_size, is: tp, omit: 1, when: framework == deepspeed}
  # swift/config
  - {name: deepspeed, value: zero0, sets: {zero: 0}, when: [framework == deepspeed, zero == 0]}
  - {name: deepspeed, value: zero1, sets: {zero: 1}, when: [framework == deepspeed, zero == 1]}
  - {name: deepspeed, value: zero2, sets: {zero: 2}, when: [framework == deepspeed, zero == 2, offload_optimizer == false]}
  - {name: deepspeed, value: zero2_offload, sets: {zero: 2, offload_optimizer: true}, when: [framework == deepspeed, zero == 2]}
  - name: deepspeed
    value: zero3_offload
    sets: {zero: 3, offload_optimizer: true, offload: layerwise, runtime.overlap_dp: false}
    when: [framework == deepspeed, zero == 3, offload == layerwise]
  - {name: deepspeed, value: zero3, sets: {zero: 3, runtime.overlap_dp: false}, when: [framework == deepspeed, zero == 3]}
  - {name: fsdp, value: fsdp2, sets: {job.fsdp: true, job.fsdp_version: 2, zero: 3, recompute: full}, when: [framework == transformers, zero == 3]}
not_modelled:
  - {name: [CUDA_VISIBLE_DEVICES, ENV.CUDA_VISIBLE_DEVICES], where: {job.has_spare_gpus: true}, unless: [], without: nproc_per_node, instead: "has one process on each GPU, and with fewer in NPROC_PER_NODE ms-swift spreads the layers over them"}
  - {name: quant_method, unless: bnb, instead: has the formats of bitsandbytes}
  - {name: tuner_backend, unless: peft, instead: has the Trainer and the models of transformers}
  - {name: optimizer, unless: [muon, default, lorap, multimodal], instead: has AdamW or Muon}
  - {name: use_galore, instead: has AdamW or Muon}
  - {name: lisa_activated_layers, unless: 0, instead: trains every weight or LoRA's}
  - {name: [zero_hpz_partition_size], instead: gathers weights over all data ranks}
  - {name: fsdp_config.activation_cpu_offload, instead: keeps activations on the GPUs}
  - {name: loss_type, instead: has the model's own loss}
no_effect: [use_logits_to_keep, ds3_gather_for_generation, use_flash_ckpt, extra_eval_args, galore_*, lisa_*, lora_ga_*, _*]
defaults: {micro_batch_size: 1, recompute: full, job.least_batch: 16, job.loads_16_bits: true}
otherwise: {job.world_size: 1}
