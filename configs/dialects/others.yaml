# Frameworks that `import` does not read, and the programs and settings that give each away. They share
# names with those that it does, and would otherwise be taken for them. A sign of several words needs all
# of them, `*` is a wildcard, `!` marks a setting that must not be there, and the first framework with a
# sign is named.
others:
  SGLang: [sglang, "sglang.*", mem_fraction_static]
  TRL's trainers other than SFT:
    [trl dpo, trl grpo, trl kto, trl reward, trl rloo, trl vllm-serve, dpo.py, grpo.py, kto.py, orpo.py, ppo.py, rloo.py]
  ms-swift's commands other than `sft` and `pt`:
    [swift rlhf, swift infer, swift deploy, swift export, swift eval, swift rollout, swift sample, megatron rlhf, megatron export]
  LLaMA-Factory's commands other than `train`: [llamafactory-cli chat, llamafactory-cli api, llamafactory-cli export, llamafactory-cli eval]
  axolotl's commands other than `train`: [axolotl inference, axolotl preprocess, axolotl merge-lora, axolotl evaluate]
  OpenRLHF: ["openrlhf.*"]
  verl: ["verl.*", "actor_rollout_ref.*"]
  slime: [actor_num_nodes, rollout_num_gpus, rollout_num_gpus_per_engine]
  NeMo RL: [policy.model_name]
  NeMo: ["exp_manager.name !model.pretrained_llm", "exp_manager.exp_dir !model.pretrained_llm", megatron_gpt_pretraining.py, nemo llm]
  Megatron's models other than GPT:
    [pretrain_bert.py, pretrain_t5.py, pretrain_vlm.py, pretrain_mamba.py, pretrain_hybrid.py, pretrain_retro.py,
     pretrain_ict.py, pretrain_mimo.py, "pretrain_vision_*.py"]
  Megatron's reinforcement learning: [train_rl.py]
  Megatron's inference: ["run_*text_generation*.py", generate_samples_gpt.py, "gpt_*_inference*.py"]
  GPT-NeoX: [deepy.py, pipe_parallel_size]
  torchtune: [tune run, "*._component_"]
  LLM Foundry: [composer, global_train_batch_size]
  Colossal-AI: [colossalai]
  DeepSpeed-Chat: ["per_device_train_batch_size zero_stage !use_deepspeed"]
  TensorRT-LLM: ["trtllm-*"]
  LMDeploy: [lmdeploy]
  Text Generation Inference: [text-generation-launcher]
  Aphrodite: [aphrodite]
  LightX2V: ["lightx2v.*"]
  Wan's own code: [dit_fsdp, t5_fsdp, ulysses_size]
  HunyuanVideo's own code: [sample_video.py]
