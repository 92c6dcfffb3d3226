# deepspeedai/Megatron-DeepSpeed 4efb479d: megatron/arguments.py. It has Megatron's flags of 2023, and DeepSpeed
# takes the step. Where a flag and DeepSpeed's config say the same thing, the config decides, so it comes last.
framework: deepspeed
like: launcher
include: [megatron-deepspeed-settings, megatron-settings, deepspeed-settings]
refines: megatron
signs: [--deepspeed, --deepspeed_config, --zero-stage, --no-pipeline-parallel, --ds-sequence-parallel-size,
        --deepspeed-activation-checkpointing]
describes_model: true
spare_layers: first
settings:
  - {name: CUDA_DEVICE_MAX_CONNECTIONS, value: 1, when: [tp > 1, tp_sequence_parallel == true]}
  - {text: "@torchrun@ pretrain_gpt.py"}
  - {name: --deepspeed}
  - {text: '--deepspeed_config "${CONFIG:?}"'}
  - {name: --tensor-model-parallel-size, is: tp}
  - {name: --pipeline-model-parallel-size, is: pp}
  - {name: --no-pipeline-parallel, when: pp == 1}
  - {name: --ds-sequence-parallel-size, is: ulysses, omit: 1}
  - {name: --sequence-parallel, sets: {tp_sequence_parallel: true}, when: [tp > 1, tp_sequence_parallel == true]}
  - {name: --zero-stage, is: zero}
  - {name: --cpu-optimizer, sets: {offload_optimizer: true}}
  - {name: --recompute-activations, sets: {recompute: selective}, only: read}
  - {name: --recompute-granularity, is: recompute, words: {selective: selective, full: full}, when: recompute == selective}
  - {name: --checkpoint-activations, sets: {recompute: full}}

  - {name: --micro-batch-size, is: micro_batch_size}
  - {name: --global-batch-size, is: workload.global_batch}
  - {name: --global-batch-size, is: dp * micro_batch_size * num_micro_batches, only: write}
  - {name: --seq-length, is: workload.seq_len}
  - {name: --train-iters, is: job.steps}
  - {name: --train-samples, is: job.samples, only: read}
  - {name: --train-tokens, is: workload.tokens, only: read}
  - {name: --bf16, sets: {workload.dtype: bf16}}
  - {name: --fp16, sets: {workload.dtype: fp16}}
  - {name: --clip-grad, is: workload.clip_norm}
  - {name: --clip-grad, value: 0, when: clips == false, note: "Gradient clipping is off, since the plan has no workload.clip_norm."}
  - {name: --hidden-dropout, is: workload.hidden_dropout}
  - {name: --attention-dropout, is: workload.attention_dropout}
  - {name: --use-flash-attn-v2, sets: {runtime.attention: flash2}, when: attention != standard}
  - {name: [--use-flash-attn, --use-flash-attn-v1, --use-flash-attn-triton, --use-flash-attn-builder], sets: {runtime.attention: flash2}, only: read}

  - {name: --swiglu, sets: {model.family: llama}}
  - {name: --rotary-percent, is: model.rotary_fraction, omit: 1}
  - {name: --normalization, value: rmsnorm, with: --swiglu}
  - {name: --num-layers, is: model.layers}
  - {name: --hidden-size, is: model.hidden}
  - {name: --ffn-hidden-size, is: model.ffn}
  - {name: --num-attention-heads, is: model.heads}
  - {name: --num-key-value-heads, is: model.kv_heads}
  - {name: --kv-channels, is: model.head_dim}
  - {name: --vocab-size, is: model.vocab}
  - {name: --tokenizer-model, is: job.tokenizer, only: read}
  - {name: --merge-file, sets: {job.usual_vocab: 50257}, only: read}
  - {name: --layernorm-epsilon, is: model.norm_eps}
  - {name: --untie-embeddings-and-output-weights, sets: {model.tied_embeddings: false}}
  - {name: --disable-bias-linear, sets: {model.qkv_bias: false, model.out_bias: false, model.mlp_bias: false}}
  - {name: --max-position-embeddings, is: model.positions}
  - {name: --max-position-embeddings, is: workload.seq_len, only: write}
  - {name: --use-rotary-position-embeddings, sets: {model.rotary: true}}
  - {name: --use-rotary-position-embeddings, with: --swiglu}
  - {name: --rotary-position-embeddings-theta, is: model.rope_theta}
  - {name: --no-bias-dropout-fusion, sets: {runtime.fused_kernels: false}, with: --no-bias-gelu-fusion, without: --swiglu, only: read}
  - {name: --no-bias-gelu-fusion, only: read}

  - {name: train_batch_size, is: workload.global_batch, only: read}
  - {name: train_micro_batch_size_per_gpu, is: micro_batch_size, only: read}
  - {name: gradient_accumulation_steps, is: num_micro_batches, only: read}
  - {name: gradient_clipping, is: workload.clip_norm, only: read}
  - {name: zero_optimization.stage, is: zero, only: read}
  - {name: zero_optimization.offload_optimizer.device, is: offload_optimizer, words: {cpu: true, none: false}, only: read}
  - {name: zero_optimization.cpu_offload, is: offload_optimizer, only: read}
  - {name: data_types.grad_accum_dtype, value: fp32, sets: {runtime.grad_dtype: fp32}, only: read}
  - {name: pipeline.pipe_partitioned, is: runtime.scatter_pp, only: read}
  # The pipeline engine, which runs even with one stage, reduces gradients after the last micro-batch.
  - {name: --zero-stage, value: 3, sets: {runtime.overlap_dp: true}, with: --no-pipeline-parallel, only: read}
  - {name: zero_optimization.overlap_comm, is: runtime.overlap_dp, with: --no-pipeline-parallel, only: read}
  - note: "Set CONFIG to what `meshwright export --to deepspeed` writes, without its keys data_parallel_size and tensor_parallel. Add your data, tokenizer and optimizer flags as arguments of this script."
defaults:
  {ring: 1, ulysses: 1, zero: 0, tp_sequence_parallel: false, workload.dtype: fp32, workload.clip_norm: 1,
   workload.hidden_dropout: 0.1, workload.attention_dropout: 0.1, runtime.attention: standard, runtime.overlap_dp: false,
   model.family: gpt, model.tied_embeddings: true, model.qkv_bias: true, model.out_bias: true, model.mlp_bias: true}
otherwise: {num_micro_batches: 1}
