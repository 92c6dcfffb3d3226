# huggingface/nanotron 2411b022: src/nanotron/config.
framework: nanotron
syntax: yaml
like: launcher
include: [nanotron-settings]
signs: [parallelism.dp, parallelism.pp, parallelism.tp, parallelism.pp_engine, tokens.sequence_length]
describes_model: true
settings:
  - {name: CUDA_DEVICE_MAX_CONNECTIONS, value: 1, when: tp > 1}
  - {name: parallelism.dp, is: dp}
  - {name: parallelism.pp, is: pp}
  - {name: parallelism.tp, is: tp}
  - {name: parallelism.context_parallel_size, is: ring}
  - {name: parallelism.expert_parallel_size, is: ep}
  - {name: parallelism.pp_engine, is: schedule, words: {1f1b: 1f1b, afab: gpipe}}
  - {name: parallelism.tp_mode, is: tp_sequence_parallel, words: {REDUCE_SCATTER: true, ALL_REDUCE: false}}
  # Its row layers refuse this with ALL_REDUCE.
  - {name: parallelism.tp_linear_async_communication, value: false, when: tp_sequence_parallel == false, only: write}
  - {name: parallelism.tp_linear_async_communication, is: runtime.overlap_tp_backward}
  - {name: parallelism.recompute_layer, is: recompute, words: {false: none, true: full}}
  - {name: optimizer.zero_stage, is: zero, words: {0: 0, 1: 1}}
  - {name: optimizer.accumulate_grad_in_fp32, value: true}
  - {name: optimizer.accumulate_grad_in_fp32, value: false, sets: {runtime.grad_dtype: bf16}, only: read}
  - {name: tokens.train_steps, is: job.steps}
  - {name: optimizer.clip_grad, is: workload.clip_norm}
  - {name: tokens.micro_batch_size, is: micro_batch_size}
  - {name: tokens.batch_accumulation_per_replica, is: num_micro_batches}
  - {name: tokens.sequence_length, is: workload.seq_len}
  - {name: model.dtype, is: workload.dtype, words: {bfloat16: bf16, float16: fp16, float32: fp32}}
  - {name: model.model_config.is_qwen2_config, value: true, when: qkv_bias == true or experts > 0}
  - {name: model.model_config.is_llama_config, value: true, without: model.model_config.is_qwen2_config}
  - {name: model.model_config.attention_bias, is: model.qkv_bias, with: model.model_config.is_qwen2_config}
  - {name: model.model_config._attn_implementation, value: llama3_ring_attention, when: ring > 1}
  - {name: model.model_config.ring_attn_heads_k_stride, value: 1, when: ring > 1}
  - {name: model.model_config.num_hidden_layers, is: model.layers}
  - {name: model.model_config.hidden_size, is: model.hidden}
  - {name: model.model_config.intermediate_size, is: model.ffn}
  - {name: model.model_config.num_attention_heads, is: model.heads}
  - {name: model.model_config.num_key_value_heads, is: model.kv_heads}
  - {name: model.model_config.vocab_size, is: model.vocab}
  - {name: model.model_config.tie_word_embeddings, is: model.tied_embeddings}
  - {name: model.model_config.rms_norm_eps, is: model.norm_eps}
  - {name: model.model_config.rope_theta, is: model.rope_theta}
  - {name: model.model_config.max_position_embeddings, is: workload.seq_len, with: model.model_config.hidden_size, only: write}
  - {name: model.model_config.moe_config.num_experts, is: model.experts}
  # nn/moe.py: the chosen scores are taken as they are.
  - name: model.model_config.moe_config.num_experts
    sets: {model.routing.normalize: false, model.top_k: 2, model.expert_ffn: 1408}
    only: read
  - {name: model.model_config.moe_config.top_k, is: model.top_k}
  - {name: model.model_config.moe_config.moe_intermediate_size, is: model.expert_ffn}
  - {note: Merge this into your config.}
  - {note: Set optimizer.clip_grad to null., when: clips == false, note: "Gradient clipping is off, since the plan has no workload.clip_norm."}
  - {note: nanotron splits the layers by its own estimate of their cost., when: pp > 1}
defaults:
  {ring: 1, ulysses: 1, zero: 0, tp_sequence_parallel: false, schedule: gpipe, runtime.overlap_tp_backward: false,
   model.family: llama, model.norm_eps: 1.0e-6}
