# A script on the Trainer of transformers 5.9.0, whose flags are TrainingArguments and its own.
framework: transformers
like: launcher
include: [accelerate-launch, trainer-model, trainer, trainer-fsdp, accelerate-sharding, trainer-settings]
include_under: {deepspeed: deepspeed-settings}
programs: [--per_device_train_batch_size, --per-device-train-batch-size, per_device_train_batch_size,
           --model_name_or_path output_dir, model_name_or_path output_dir]
outranks: [accelerate, deepspeed, nemo-automodel, megatron]
config_files: [--config, "*.yaml", "*.yml", "*.json"]
leaves_to_you: [workload.seq_len, workload.lora, runtime.weight_dtype, runtime.attention]
settings:
  - {text: '@torchrun@ "${SCRIPT:?}"'}
  - {text: "--model_name_or_path @model@"}
  - {note: "The length of a sample and any adapters are your script's to set. Add its other flags as arguments of this one."}
not_modelled:
  - {name: [lora_r, lora_rank], where: {job.adapts: null}, unless: 0, instead: "has adapters only with `--use_peft`, or with `--set workload.lora.rank=N`"}
refuses:
  - given: {}
    where: {job.adapts: true, workload.lora.rank: null}
    area: shape
    says: the script's adapters have a rank that this file does not tell, so the plan trains every weight
    help: write `--set workload.lora.rank=N`
    warns: true
defaults: {micro_batch_size: 8}
otherwise: {num_micro_batches: 1}
