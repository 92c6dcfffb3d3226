# Megatron Core 0.21.0: megatron/training/arguments.py.
framework: megatron
like: launcher
include: [megatron-settings, megatron-refusals]
signs: [pretrain_gpt.py, --tensor-model-parallel-size, --pipeline-model-parallel-size,
        --expert-model-parallel-size, --context-parallel-size, --num-layers, --micro-batch-size,
        --global-batch-size, --use-distributed-optimizer]
describes_model: true
spare_layers: refused
settings:
  # It orders the collectives of tp and sp before the kernels that they run beside, and FSDP forbids it.
  - name: CUDA_DEVICE_MAX_CONNECTIONS
    value: 1
    when: [tp * sp > 1, before_blackwell == true, zero <= 1]
  - {text: "@torchrun@ pretrain_gpt.py"}
  - {name: --tensor-model-parallel-size, is: tp}
  - {name: --pipeline-model-parallel-size, is: pp}
  - {name: --context-parallel-size, is: sp}
  - {name: --cp-comm-type, value: p2p, sets: {ulysses: 1}, only: read}
  - {name: --cp-comm-type, value: a2a, sets: {ring: 1}, when: [ulysses > 1, ring == 1]}
  - {name: --cp-comm-type, value: a2a+p2p, when: [ulysses > 1, ring > 1]}
  - {name: --cp-comm-type, is: runtime.cp_exchange, words: {all_gather: all_gather, allgather: all_gather}, when: ring > 1}
  - {name: --hierarchical-context-parallel-sizes, each: ulysses ring, when: [ulysses > 1, ring > 1], with: --cp-comm-type}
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

  - {name: --use-distributed-optimizer, sets: {zero: 1}, when: zero > 0 or gathers_in_fp8 == true}
  - {name: --use-torch-fsdp2, sets: {zero: 3, runtime.overlap_dp: true}, only: read}
  - {name: [--use-megatron-fsdp, --use-custom-fsdp], sets: {zero: 3, runtime.overlap_dp: true}, when: zero > 1}
  - name: --data-parallel-sharding-strategy
    is: zero
    words: {no_shard: 0, optim: 1, optim_grads: 2, optim_grads_params: 3}
    with: --use-megatron-fsdp
  - {name: --ckpt-format, value: fsdp_dtensor, with: --use-megatron-fsdp}
  - {name: --optimizer-cpu-offload, sets: {offload_optimizer: true}}
  - {name: --optimizer, is: runtime.optimizer, words: {adam: adamw, muon: muon, dist_muon: muon}, omit: adamw}
  - {name: --exp-avg-dtype, is: runtime.optimizer_dtype, words: &states {bf16: bf16, fp16: bf16, fp8: int8}}
  - {name: --exp-avg-sq-dtype, is: runtime.optimizer_dtype, words: *states, only: write}
  - {name: --use-precision-aware-optimizer, when: offload_optimizer == true or optimizer_dtype != fp32}
  - {name: --cpu-offloading-num-layers, is: job.offloaded_layers}

  # Of the entries that set `recompute`, the last that applies decides, as in validate_args.
  - {name: --recompute-granularity, value: selective, sets: {recompute: selective}, when: recompute in selective modules}
  - {name: --recompute-activations, sets: {recompute: selective}, only: read}
  - name: --recompute-modules
    is: recompute
    as: each_word
    words: &modules {core_attn: core_attention, mlp: mlp, layernorm: norms, moe: moe, moe_act: moe_activation, mla_up_proj: mla_up}
    when: recompute == modules
    with: --recompute-granularity
  - {name: --recompute-modules, is: recompute, as: each_word, words: *modules, with: --recompute-activations, only: read}
  - {name: --moe-layer-recompute, sets: {recompute: [core_attention, moe]}, without: --recompute-modules, only: read}
  - {name: --recompute-granularity, value: full, sets: {recompute: full}, without: --recompute-activations}
  - {name: [--checkpoint-activations, --activations-checkpoint-method], sets: {recompute: full}, only: read}
  - {name: --recompute-method, value: uniform, when: [recompute == full, recompute_layers == all]}
  - {name: --recompute-method, value: block, when: [recompute == full, recompute_layers == some]}
  - {name: --recompute-num-layers, value: 1, when: [recompute == full, recompute_layers == all]}
  - {name: --recompute-num-layers, is: job.recomputed_layers, with: --recompute-method=block}

  - {name: --micro-batch-size, is: micro_batch_size}
  - {name: --global-batch-size, is: workload.global_batch}
  - {name: --global-batch-size, is: dp * micro_batch_size * num_micro_batches, only: write}
  - {name: --seq-length, is: workload.seq_len}
  - {name: --decoder-seq-length, is: workload.seq_len, only: read}
  - {name: --train-iters, is: job.steps}
  - {name: --train-samples, is: job.samples, only: read}
  - {name: --dataloader-inter-document-masking, when: packs == true}
  - {name: --bf16, sets: {workload.dtype: bf16}}
  - {name: --fp16, sets: {workload.dtype: fp16}}
  - {name: --clip-grad, is: workload.clip_norm}
  - {name: --clip-grad, value: 0, when: clips == false, note: "Gradient clipping is off, since the plan has no workload.clip_norm."}
  - {name: --hidden-dropout, is: workload.hidden_dropout}
  - {name: --attention-dropout, is: workload.attention_dropout}

  - {name: --overlap-grad-reduce, sets: {runtime.overlap_dp: true}}
  - {name: --overlap-param-gather, with: --overlap-grad-reduce, when: zero == 1}
  - {name: --tp-comm-overlap, when: [tp > 1, overlap_tp == true]}
  - {name: --tp-comm-overlap, sets: {runtime.overlap_tp: true}, only: read}
  - {name: --no-overlap-p2p-communication, sets: {runtime.overlap_pp: false}}
  - {name: --no-gradient-accumulation-fusion, sets: {runtime.fused_accumulation: false}}
  - {name: --fp16, sets: {runtime.grad_dtype: fp16}, only: read}
  - {name: --accumulate-allreduce-grads-in-fp32, sets: {runtime.grad_dtype: fp32}, when: [dtype == fp16, grad_dtype == fp32]}
  - {name: --grad-reduce-in-bf16, sets: {runtime.grad_dtype: bf16}, with: --bf16}
  - {name: --main-grads-dtype, value: bf16, sets: {runtime.grad_dtype: bf16}, with: --bf16, only: read}
  - {name: --megatron-fsdp-main-grads-dtype, value: fp32, when: [zero > 1, grad_dtype == fp32]}
  - {name: --megatron-fsdp-main-grads-dtype, value: fp32, sets: {runtime.grad_dtype: fp32}, with: --use-megatron-fsdp, only: read}
  - {name: --fp8-format, is: runtime.matmul_dtype, words: {hybrid: fp8, e4m3: fp8}}
  - {name: --fp8-recipe, value: tensorwise, with: --fp8-format, when: [matmul_dtype == fp8, recomputes_norms == true or recomputes_moe_activation == true or overlap_ep == true]}
  - {name: --fp8-format, value: e4m3, when: matmul_dtype in fp8_blockwise mxfp8, only: write}
  - {name: --fp8-recipe, is: runtime.matmul_dtype, words: {delayed: fp8, tensorwise: fp8, blockwise: fp8_blockwise, mxfp8: mxfp8}, omit: fp8, with: --fp8-format}
  - {name: --fp8-param-gather, sets: {runtime.gather_dtype: fp8}, with: --fp8-format, without: --use-torch-fsdp2}
  - {name: --fp4-format, value: e2m1, sets: {runtime.matmul_dtype: nvfp4}}
  - {name: --attention-backend, value: unfused, sets: {runtime.attention: standard}}
  - {name: --attention-backend, value: local, sets: {runtime.attention: standard}, only: read}
  - {name: --transformer-impl, value: local, sets: {runtime.attention: standard}, only: read}
  - {name: --attention-backend, value: flash, sets: {runtime.attention: flash2}, only: write}
  - {name: --flash-attention-version, value: 2, sets: {runtime.attention: flash2}, with: --attention-backend=flash}
  - {name: --cross-entropy-fusion-impl, value: te, sets: {runtime.fp32_logit_copies: 0}, only: write}
  - {name: --cross-entropy-loss-fusion, with: --cross-entropy-fusion-impl}
  - name: --cross-entropy-fusion-impl
    is: runtime.fp32_logit_copies
    words: {native: 1, te: 0, liger: 0}
    with: --cross-entropy-loss-fusion
    only: read

  - {name: --swiglu, sets: {model.family: llama}}
  - {name: --quick-geglu, sets: {model.family: llama}, only: read}
  - {name: --normalization, value: RMSNorm, with: --swiglu}
  - {name: --num-layers, is: model.layers}
  - {name: --hidden-size, is: model.hidden}
  - {name: --ffn-hidden-size, is: model.ffn}
  - {name: --num-attention-heads, is: model.heads}
  - {name: --group-query-attention, sets: {model.kv_heads: 1}, when: kv_heads < heads}
  - {name: --num-query-groups, is: model.kv_heads, with: --group-query-attention}
  - {name: --vocab-size, is: model.vocab}
  - {name: --padded-vocab-size, is: model.vocab, only: read}
  - {name: --make-vocab-size-divisible-by, is: job.vocab_multiple, without: --padded-vocab-size, only: read}
  - {name: --tokenizer-model, is: job.tokenizer, only: read}
  - {name: --merge-file, sets: {job.usual_vocab: 50257}, only: read}
  - {name: --tokenizer-type, value: GPT2BPETokenizer, sets: {job.usual_vocab: 50257}, only: read}
  - {name: --tokenizer-type, value: Llama2Tokenizer, sets: {job.usual_vocab: 32000}, only: read}
  - {name: --tokenizer-type, value: Llama3Tokenizer, sets: {job.usual_vocab: 128256}, only: read}
  - {name: [--norm-epsilon, --layernorm-epsilon], is: model.norm_eps}
  - {name: --untie-embeddings-and-output-weights, sets: {model.tied_embeddings: false}}
  - {name: --disable-bias-linear, sets: {model.out_bias: false, model.mlp_bias: false}}
  - {name: --disable-bias-linear, sets: {model.qkv_bias: false}, only: read}
  - {name: --add-qkv-bias, sets: {model.qkv_bias: true}, with: --disable-bias-linear}
  - {name: --max-position-embeddings, is: job.max_positions, only: read}
  - {name: --max-position-embeddings, is: model.positions}
  - {name: --max-position-embeddings, is: workload.seq_len, only: write}
  - {name: --position-embedding-type, value: rope, sets: {model.rotary: true}}
  - {name: --position-embedding-type, value: rope, with: --swiglu}
  - {name: --use-rotary-position-embeddings, sets: {model.rotary: true}, only: read}
  - {name: --rotary-base, is: model.rope_theta}
  - {name: --rotary-percent, is: model.rotary_fraction, omit: 1}
  - {name: --window-size, is: model.sliding_window, as: left_window, with: --swiglu}
  - {name: --window-attn-skip-freq, is: model.global_layers, as: window_pattern, with: --window-size}
  - {name: --mtp-num-layers, is: model.mtp_layers, with: --swiglu}
  - {name: --use-rope-scaling, sets: {model.rope_scaling.factor: 8}, only: read}
  - {name: --rope-scaling-factor, is: model.rope_scaling.factor, with: --use-rope-scaling, only: read}
  - {name: --rope-scaling-factor, is: model.rope_scaling.factor, when: latent_attention == false, only: write}
  - {name: --use-rope-scaling, with: --rope-scaling-factor}

  - name: --multi-latent-attention
    sets:
      {model.latent_attention.kv_rank: 32, job.unrotated_dim: 128, model.latent_attention.rope_dim: 64,
       model.latent_attention.value_dim: 128}
    when: latent_attention == true
  - {name: --kv-lora-rank, is: model.latent_attention.kv_rank, with: --multi-latent-attention}
  - {name: --q-lora-rank, is: model.latent_attention.q_rank, with: --multi-latent-attention}
  - {name: --qk-head-dim, is: job.unrotated_dim, with: --multi-latent-attention}
  - {name: --qk-pos-emb-head-dim, is: model.latent_attention.rope_dim, with: --multi-latent-attention}
  - {name: --v-head-dim, is: model.latent_attention.value_dim, with: --multi-latent-attention}
  # Latent attention has YaRN, which a factor of 1 turns off.
  - {name: --rotary-scaling-factor, is: model.rope_scaling.factor, with: --multi-latent-attention, only: write}
  - {name: --rotary-scaling-factor, is: model.rope_scaling.factor, with: --multi-latent-attention, without: --rope-type=rope, omit: 1, only: read}
  - {name: --rotary-scaling-factor, where: {model.rope_scaling.factor: null}, sets: {job.yarn: false}, only: read}
  - name: --rotary-scaling-factor
    where: {job.yarn: null}
    with: --multi-latent-attention
    sets: {model.rope_scaling.rope_type: yarn, model.rope_scaling.original_max_position_embeddings: 4096, model.rope_scaling.mscale: 1}
    only: read
  - {name: --original-max-position-embeddings, is: model.rope_scaling.original_max_position_embeddings, where: &scaled {model.rope_scaling.rope_type: yarn}, with: --rotary-scaling-factor}
  - {name: --mscale, is: model.rope_scaling.mscale, where: *scaled, with: --rotary-scaling-factor, only: read}
  - {name: --mscale, is: model.rope_scaling.mscale_all_dim, with: --rotary-scaling-factor, only: write}
  - {name: --mscale-all-dim, is: model.rope_scaling.mscale_all_dim, where: *scaled, with: --rotary-scaling-factor}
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
  # Releases before 0.21 loop over the experts unless told otherwise.
  - {name: --moe-grouped-gemm, sets: {runtime.expert_kernel: grouped}, with: --num-experts}
  - {name: [--no-moe-grouped-gemm, --disable-moe-grouped-gemm], sets: {runtime.expert_kernel: loop}, with: --num-experts}
  - {name: --moe-token-dispatcher-type, value: flex, sets: {runtime.ep_dispatch: deepep}, with: --num-experts, when: [ep_dispatch == deepep, ep * tp > 1]}
  - {name: --moe-token-dispatcher-type, value: alltoall, with: --num-experts}
  # Only HybridEP spans an NVLink domain of several nodes.
  - {name: --moe-flex-dispatcher-backend, value: hybridep, with: --moe-token-dispatcher-type=flex, when: nvlink_domain > gpus_per_node, only: write}
  - {name: --moe-router-dtype, value: fp32, with: --moe-token-dispatcher-type=flex, only: write}
  - {name: --overlap-moe-expert-parallel-comm, sets: {runtime.overlap_ep: true}, when: [overlap_ep == true, ep > 1]}
  - {name: --moe-permute-fusion, with: --num-experts, when: fused_kernels == true}

  # A plan turns its fused kernels off together, so one of each pair alone is not modelled.
  - {name: --no-bias-swiglu-fusion, with: --swiglu, when: fused_kernels == false}
  - {name: --no-rope-fusion, sets: {runtime.fused_kernels: false}, with: --no-bias-swiglu-fusion}
  - {name: --no-bias-gelu-fusion, without: --swiglu, when: fused_kernels == false}
  - {name: --no-bias-dropout-fusion, sets: {runtime.fused_kernels: false}, with: --no-bias-gelu-fusion, without: --swiglu}
  - {note: "Add your data, tokenizer and optimizer flags as arguments of this script."}
leaves_to_you: [workload.document_len]
defaults:
  {sp: 1, ulysses: 1, zero: 0, tp_sequence_parallel: false, workload.dtype: fp32, workload.clip_norm: 1,
   workload.hidden_dropout: 0.1, workload.attention_dropout: 0.1, runtime.overlap_dp: false,
   model.family: gpt, model.tied_embeddings: true, model.qkv_bias: true, model.out_bias: true,
   model.mlp_bias: true}
otherwise: {num_micro_batches: 1}
