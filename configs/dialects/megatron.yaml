# Megatron Core 0.21.0: megatron/training/arguments.py.
framework: megatron
like: launcher
signs: [pretrain_gpt.py, --tensor-model-parallel-size, --pipeline-model-parallel-size,
        --expert-model-parallel-size, --context-parallel-size, --num-layers, --micro-batch-size,
        --global-batch-size, --use-distributed-optimizer]
describes_model: true
spare_layers: first
settings:
  - {text: "@torchrun@ pretrain_gpt.py"}
  - {name: --tensor-model-parallel-size, is: tp}
  - {name: --pipeline-model-parallel-size, is: pp}
  - {name: --context-parallel-size, is: sp}
  - {name: --cp-comm-type, value: p2p, sets: {ulysses: 1}, only: read}
  - {name: --cp-comm-type, value: a2a, sets: {ring: 1}, when: [ulysses > 1, ring == 1]}
  - {name: --cp-comm-type, value: a2a+p2p, when: [ulysses > 1, ring > 1]}
  - {name: --hierarchical-context-parallel-sizes, each: ulysses ring, when: [ulysses > 1, ring > 1]}
  - {name: --expert-model-parallel-size, is: ep, omit: 1}
  - {name: --expert-tensor-parallel-size, is: etp, when: ep > 1 or etp != tp}
  - name: --use-tp-pp-dp-mapping
    sets: {order: [dp, pp, sp, tp]}
    when: [pp > 1, ranks_inside_pp < ranks_per_stage]
  - {name: --sequence-parallel, sets: {tp_sequence_parallel: true}, when: [tp > 1, tp_sequence_parallel == true]}

  - {name: --pipeline-model-parallel-layout, is: stage_layers, as: megatron_layout}
  - {name: --num-virtual-stages-per-pipeline-rank, is: virtual_stages, omit: 1, without: --pipeline-model-parallel-layout}
  - {name: --num-layers-per-virtual-pipeline-stage, is: job.layers_per_stage, only: read}
  - {name: --decoder-first-pipeline-num-layers, is: job.first_stage_layers, only: read}
  - {name: --decoder-last-pipeline-num-layers, is: job.last_stage_layers, only: read}
  - {name: --account-for-embedding-in-pipeline-split, sets: {job.first_stage_less: 1}, only: read}
  - {name: --account-for-loss-in-pipeline-split, sets: {job.last_stage_less: 1}, only: read}

  - {name: --use-distributed-optimizer, sets: {zero: 1}, when: zero > 0}
  - {name: --use-torch-fsdp2, sets: {zero: 3}, only: read}
  - {name: --use-megatron-fsdp, sets: {zero: 3}, when: zero > 1}
  - name: --data-parallel-sharding-strategy
    is: zero
    words: {no_shard: 0, optim: 1, optim_grads: 2, optim_grads_params: 3}
    with: --use-megatron-fsdp
  - {name: --ckpt-format, value: fsdp_dtensor, with: --use-megatron-fsdp}
  - {name: --optimizer-cpu-offload, sets: {offload_optimizer: true}}
  - {name: --use-precision-aware-optimizer, with: --optimizer-cpu-offload}
  - {name: --recompute-activations, sets: {recompute: selective}, only: read}
  - {name: --recompute-granularity, is: recompute, words: {selective: selective, full: full}}
  - {name: --recompute-method, value: uniform, when: recompute == full}
  - {name: --recompute-num-layers, value: 1, when: recompute == full}

  - {name: --micro-batch-size, is: micro_batch_size}
  - {name: --global-batch-size, is: workload.global_batch}
  - {name: --global-batch-size, is: dp * micro_batch_size * num_micro_batches, only: write}
  - {name: --seq-length, is: workload.seq_len}
  - {name: --decoder-seq-length, is: workload.seq_len, only: read}
  - {name: --bf16, sets: {workload.dtype: bf16}}
  - {name: --fp16, sets: {workload.dtype: fp16}}
  - {name: --clip-grad, is: workload.clip_norm}
  - {name: --overlap-grad-reduce, sets: {runtime.overlap_dp: true}}
  - {name: --overlap-param-gather, with: --overlap-grad-reduce, when: zero == 1}
  - {name: --tp-comm-overlap, sets: {runtime.overlap_tp: true}}
  - {name: --grad-reduce-in-bf16, sets: {runtime.grad_dtype: bf16}}
  - {name: --fp8-format, is: runtime.matmul_dtype, words: {hybrid: fp8, e4m3: fp8}}

  - {name: --swiglu, sets: {model.family: llama}}
  - {name: --quick-geglu, sets: {model.family: llama}, only: read}
  - {name: --normalization, value: RMSNorm, with: --swiglu}
  - {name: --num-layers, is: model.layers}
  - {name: --hidden-size, is: model.hidden}
  - {name: --ffn-hidden-size, is: model.ffn}
  - {name: --num-attention-heads, is: model.heads}
  - {name: --group-query-attention, when: kv_heads < heads}
  - {name: --num-query-groups, is: model.kv_heads, with: --group-query-attention}
  - {name: [--vocab-size, --padded-vocab-size], is: model.vocab}
  - {name: --tokenizer-model, is: job.tokenizer, only: read}
  - {name: --merge-file, sets: {job.usual_vocab: 50257}, only: read}
  - name: --tokenizer-type
    is: job.usual_vocab
    words: {GPT2BPETokenizer: 50257, Llama2Tokenizer: 32000, Llama3Tokenizer: 128256}
    only: read
  - {name: --norm-epsilon, is: model.norm_eps}
  - {name: --untie-embeddings-and-output-weights, sets: {model.tied_embeddings: false}}
  - {name: --disable-bias-linear, sets: {model.out_bias: false, model.mlp_bias: false}}
  - {name: --disable-bias-linear, sets: {model.qkv_bias: false}, only: read}
  - {name: --add-qkv-bias, sets: {model.qkv_bias: true}, with: --disable-bias-linear}
  - {name: --max-position-embeddings, is: model.positions}
  - {name: --max-position-embeddings, is: workload.seq_len, only: write}
  - {name: --position-embedding-type, value: rope, sets: {model.rotary: true}}
  - {name: --position-embedding-type, value: rope, with: --swiglu}
  - {name: --use-rotary-position-embeddings, sets: {model.rotary: true}, only: read}
  - {name: --rotary-base, is: model.rope_theta}
  - {name: --use-rope-scaling, sets: {model.rope_scaling.factor: 8}, only: read}
  - {name: --rope-scaling-factor, is: model.rope_scaling.factor, with: --use-rope-scaling, only: read}
  - {name: --rope-scaling-factor, is: model.rope_scaling.factor, only: write}
  - {name: --use-rope-scaling, with: --rope-scaling-factor}

  - {name: --kv-lora-rank, is: model.latent_attention.kv_rank}
  - {name: --multi-latent-attention, with: --kv-lora-rank}
  - {name: --q-lora-rank, is: model.latent_attention.q_rank}
  - {name: --qk-head-dim, is: job.unrotated_dim}
  - {name: --qk-pos-emb-head-dim, is: model.latent_attention.rope_dim}
  - {name: --v-head-dim, is: model.latent_attention.value_dim}
  - {name: --kv-channels, is: model.head_dim, without: --multi-latent-attention}
  - {name: --qk-layernorm, sets: {model.qk_norm: true}, without: --multi-latent-attention}
  - {name: --qk-layernorm, with: --multi-latent-attention}

  - {name: --num-experts, is: model.experts, when: family == llama}
  - {name: --moe-router-topk, is: model.top_k, with: --num-experts}
  - {name: --moe-ffn-hidden-size, is: model.expert_ffn, with: --num-experts}
  - {name: --moe-shared-expert-intermediate-size, is: model.shared_experts * model.expert_ffn}
  - {name: --moe-layer-freq, is: model.dense_layers, as: layer_pattern, with: --num-experts}
  - {name: --moe-router-pre-softmax, sets: {model.routing.normalize: false}, with: --num-experts}
  - name: --moe-router-score-function
    value: sigmoid
    sets: {model.routing.scoring: sigmoid, model.routing.normalize: true}
  - {name: --moe-router-topk-scaling-factor, is: model.routing.scale, omit: 1}
  - {name: --moe-router-enable-expert-bias, sets: {model.routing.biased: true}}
  - {name: --moe-router-num-groups, is: model.routing.groups, omit: 1}
  - {name: --moe-router-group-topk, is: model.routing.top_groups, with: --moe-router-num-groups}
  - {note: "Add your data, tokenizer and optimizer flags as arguments of this script."}
not_modelled:
  - name: [--hybrid-layer-pattern, --hybrid-override-pattern, --is-hybrid-model]
    instead: has attention and an MLP in every layer
  - {name: [--encoder-num-layers, --vision-model-type, --img-h], instead: has one decoder and no encoder}
  - {name: --normalization, where: {model.family: gpt}, unless: LayerNorm, instead: has LayerNorm where the MLP has no gate}
  - name: --normalization
    where: {model.family: llama}
    by_default: LayerNorm
    unless: RMSNorm
    instead: has RMSNorm where the MLP has a gate
  - name: --position-embedding-type
    where: {model.family: llama, model.rotary: null}
    by_default: learned_absolute
    instead: has plain rotary positions where the MLP has a gate
  - {name: --quick-geglu, instead: has SwiGLU at the same cost}
  - {name: --num-experts, where: {model.family: gpt}, instead: has gated experts with three matrices each}
  - {name: --window-size, instead: attends to the whole sequence}
  - {name: --mtp-num-layers, unless: 0, instead: predicts one token}
  - {name: --moe-latent-size, instead: gives the experts the whole width}
  - {name: --recompute-method, unless: uniform, instead: recomputes every layer}
  - {name: --num-distributed-optimizer-instances, unless: 1, instead: shards over all data ranks}
  - {name: --cpu-offloading-num-layers, unless: 0, instead: keeps activations on the GPUs}
defaults:
  {sp: 1, ulysses: 1, zero: 0, tp_sequence_parallel: false, workload.dtype: fp32,
   runtime.overlap_dp: false, model.family: gpt, model.tied_embeddings: true, model.qkv_bias: true,
   model.out_bias: true, model.mlp_bias: true}
otherwise: {num_micro_batches: 1}
