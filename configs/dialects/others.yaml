# Frameworks that `import` does not read, and the programs and settings that give each away. They share
# names with those that it does, and would otherwise be taken for them. A sign of several words needs all
# of them, `*` is a wildcard, `!` marks a setting that must not be there, and the first framework with a
# sign is named.
others:
  axolotl: [axolotl, "axolotl.cli.*", base_model sequence_len, base_model micro_batch_size, base_model datasets]
  LLaMA-Factory: [llamafactory-cli, lmf, finetuning_type, cutoff_len]
  ms-swift: [swift --model, megatron sft, megatron pt, megatron rlhf, train_type, tuner_type]
  SGLang: [sglang, "sglang.*", mem_fraction_static]
  TRL: [trl]
  OpenRLHF: ["openrlhf.*"]
  verl: ["verl.*", "actor_rollout_ref.*"]
  slime: [actor_num_nodes, rollout_num_gpus, rollout_num_gpus_per_engine]
  NeMo RL: [policy.model_name]
  NeMo: ["exp_manager.name !model.pretrained_llm", "exp_manager.exp_dir !model.pretrained_llm", megatron_gpt_pretraining.py, nemo llm]
  Megatron-Bridge: [setup_experiment.py, run_recipe.py, model.tensor_model_parallel_size]
  Megatron's models other than GPT:
    [pretrain_bert.py, pretrain_t5.py, pretrain_vlm.py, pretrain_mamba.py, pretrain_hybrid.py, pretrain_retro.py,
     pretrain_ict.py, pretrain_mimo.py, "pretrain_vision_*.py"]
  Megatron's reinforcement learning: [train_rl.py]
  Megatron's inference: ["run_*text_generation*.py", generate_samples_gpt.py, "gpt_*_inference*.py"]
  GPT-NeoX: [deepy.py, pipe_parallel_size]
  torchtune: [tune run, "*._component_"]
  LLM Foundry: [composer, global_train_batch_size]
  Colossal-AI: [colossalai]
  DeepSpeed-Chat: [per_device_train_batch_size zero_stage]
  the Trainer of transformers: [per_device_train_batch_size, model_name_or_path output_dir]
  accelerate: [accelerate launch, distributed_type, compute_environment]
  TensorRT-LLM: ["trtllm-*"]
  LMDeploy: [lmdeploy]
  Text Generation Inference: [text-generation-launcher]
  Aphrodite: [aphrodite]
  LightX2V: ["lightx2v.*"]
  Wan's own code: [dit_fsdp, t5_fsdp, ulysses_size]
  HunyuanVideo's own code: [sample_video.py]
