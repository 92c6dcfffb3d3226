# The flags of Megatron Core 0.21.0, and of earlier releases, that no key of a plan follows.
# tests/frameworks/test_megatron.py holds these lists against the parser's.
not_modelled:
  # Another model
  - name: [--hybrid-layer-pattern, --hybrid-override-pattern, --is-hybrid-model, --hybrid-attention-ratio,
           --hybrid-mlp-ratio, --experimental-attention-variant, --linear-attention-freq, --heterogeneous-layers-*]
    instead: has the same attention and an MLP in every layer
  - name: [--encoder-num-layers, --decoder-num-layers, --encoder-seq-length, --encoder-*-model-parallel-size,
           --pipeline-model-parallel-split-rank, --bert-no-binary-head, --vision-model-type, --vision-pretraining,
           --img-h, --retro-add-retriever]
    instead: has one decoder and no encoder
  - {name: --yaml-cfg, instead: is read from the flags alone}
  - {name: --spec, unless: local, instead: has the layers of pretrain_gpt.py}
  - {name: [--use-checkpoint-args, --use-mp-args-from-checkpoint-args], instead: does not read a checkpoint's settings}
  - {name: --normalization, where: {model.family: gpt}, unless: LayerNorm, instead: has LayerNorm where the MLP has no gate}
  - name: --normalization
    where: {model.family: llama}
    by_default: LayerNorm
    unless: RMSNorm
    instead: has RMSNorm where the MLP has a gate
  - name: --position-embedding-type
    where: {model.family: llama, model.rotary: null}
    by_default: learned_absolute
    instead: has rotary positions where the MLP has a gate
  - {name: --position-embedding-type, unless: [learned_absolute, rope, yarn], instead: has learned or rotary positions}
  - {name: --no-rope-freq, instead: rotates in every layer}
  - {name: --quick-geglu, instead: has SwiGLU}
  - {name: --squared-relu, instead: has GELU}
  - {name: --window-size, without: --swiglu, instead: attends to the whole sequence where the MLP has no gate}
  - {name: --softmax-type, unless: vanilla, instead: has plain attention}
  - {name: [--attn-logit-softcapping, --qk-l2-norm, --export-qk-l2-norm, --qk-clip, --attention-output-gate], instead: has plain attention}
  - {name: [--apply-residual-connection-post-layernorm, --enable-mhc-connections, --wide-residual], instead: has one plain residual stream}
  - {name: --mtp-num-layers, without: --swiglu, unless: 0, instead: predicts one token where the MLP has no gate}
  - {name: [--mtp-hybrid-override-pattern, --mtp-use-repeated-layer], instead: has a plain layer of its own for each further token}
  - {name: --num-experts, where: {model.family: gpt}, unless: [0, 1], instead: has gated experts with three matrices each}
  - {name: --moe-latent-size, instead: gives the experts the whole width}
  - {name: [--moe-shortcut-connection, --moe-apply-probs-on-input, --export-moe-apply-probs-on-input], instead: has a plain layer of experts}
  - {name: --moe-num-hash-layers, unless: 0, instead: routes by scores}
  - {name: --moe-router-score-function, unless: [softmax, sigmoid], instead: scores by softmax or a sigmoid}
  - {name: --moe-router-topk-limited-devices, instead: takes its groups from --moe-router-num-groups}
  - name: [--moe-expert-capacity-factor, --moe-expert-rank-capacity-factor, --moe-pad-expert-input-to-capacity, --moe-token-dropping]
    instead: drops and pads no token
  - {name: --moe-router-force-biased, instead: takes the routing to be balanced}

  # Another step
  - name: [--perform-rl-step, --rl-rollout-only, --skip-train, --inference-dynamic-batching, --use-legacy-static-engine,
           --flash-decode, --num-tokens-to-generate, --logits-save-dir, --logits-load-dir, --export-kd-*, --export-quant-cfg, --task]
    instead: is one step of pretraining
  - {name: [--freeze-all-layers, --freeze-base-model-for-mtp], instead: trains every weight}
  - name: [--sft, --use-varlen-dataset, --dataloader-inter-document-masking, --sequence-packing-scheduler]
    where: {workload.document_len: null}
    instead: needs the mean length of a document, as in `--set workload.document_len=1000`
  - {name: [--dynamic-context-parallel, --hybrid-context-parallel], instead: splits every sample over the same ranks}
  - {name: --step-batch-size-schedule, without: --global-batch-size, instead: takes its batch from --global-batch-size}
  - {name: --optimizer, unless: [adam, muon, dist_muon], instead: has AdamW or Muon}

  # Other types
  - {name: [--te-precision-config-file, --kitchen-config-file, --kitchen-recipe-number, --use-kitchen-attention], instead: has one type for the matrices of all layers}
  - {name: --fp4-param-gather, instead: keeps and gathers the weights in 16 or 8 bits}
  - {name: --fp4-recipe, with: --fp4-format, unless: nvfp4}
  - {name: --fp8-recipe, with: --fp8-format, unless: [delayed, tensorwise, blockwise, mxfp8]}
  - name: [--no-fp8-wgrad, --disable-fp8-wgrad, --fp8-output-proj, --first-last-layers-bf16, --keep-fp8-transpose-cache, --cross-entropy-mxfp8-grad]
    with: --fp8-format
    instead: multiplies in fp8 in all layers and nowhere else
  - {name: --first-last-layers-bf16, with: --fp4-format, instead: multiplies in fp4 in all layers}
  - {name: [--main-params-dtype, --megatron-fsdp-main-params-dtype], unless: fp32, instead: keeps master weights in fp32}
  - {name: --exp-avg-dtype, unless: [fp32, bf16, fp16, fp8]}
  - {name: --exp-avg-sq-dtype, where: {runtime.optimizer_dtype: [null, fp32]}, unless: fp32, instead: &alike keeps both moments in one type}
  - {name: --exp-avg-sq-dtype, where: {runtime.optimizer_dtype: bf16}, with: --exp-avg-dtype, by_default: fp32, unless: [bf16, fp16], instead: *alike}
  - {name: --exp-avg-sq-dtype, where: {runtime.optimizer_dtype: int8}, with: --exp-avg-dtype, by_default: fp32, unless: fp8, instead: *alike}
  - {name: --megatron-fsdp-grad-comm-dtype, where: {runtime.grad_dtype: [null, fp32]}, unless: [auto, fp32], instead: keeps and sends gradients in one type}
  - {name: --megatron-fsdp-grad-comm-dtype, where: {runtime.grad_dtype: [bf16, fp16]}, unless: [auto, bf16, fp16], instead: keeps and sends gradients in one type}
  - {name: [--moe-dispatch-fwd-dtype, --moe-combine-bwd-dtype], unless: bf16, instead: sends tokens in 16 bits}
  - {name: [--fp32-residual-connection, --fp16-lm-cross-entropy, --output-logit-dtype], instead: has 16-bit activations and an fp32 loss}
  - name: [--ddp-reduce-scatter-with-fp32-accumulation, --ddp-param-name-patterns-for-fp32-local-accumulation]
    instead: keeps and sums gradients in one type

  # Other memory
  - {name: --recompute-num-layers, with: --recompute-method=uniform, unless: 1, instead: recomputes one layer at a time}
  - {name: --activations-checkpoint-method, unless: uniform, instead: recomputes every layer}
  - {name: [--activations-checkpoint-num-layers, --checkpoint-num-layers], unless: 1, instead: recomputes one layer at a time}
  - {name: --moe-layer-recompute, with: --recompute-modules, instead: recomputes the modules that are listed}
  - {name: --distribute-saved-activations, instead: saves a layer's input whole on each tp rank}
  - {name: [--fine-grained-activation-offloading, --moe-paged-stash], instead: offloads all that a layer saves or nothing}
  - {name: --mlp-chunks-for-training, unless: 1, instead: gives the MLP all tokens at once}
  - {name: --optimizer-offload-fraction, with: --optimizer-cpu-offload, unless: 1, instead: offloads all of the optimizer}
  - name: [--num-distributed-optimizer-instances, --expert-num-distributed-optimizer-instances]
    unless: 1
    instead: shards over all data ranks
  - name: [--expert-data-parallel-sharding-strategy, --enable-full-sharding-in-hsdp, --torch-fsdp2-no-reshard-after-forward,
           --fsdp-double-buffer, --megatron-fsdp-max-pool-double-buffer, --megatron-fsdp-enable-fine-grained-param-gather]
    instead: shards and gathers every layer alike
  - name: [--tensor-parallel-num-weight-shards, --tensor-parallel-num-sequence-shards, --expert-tensor-parallel-num-weight-shards]
    instead: splits weights over `tp` alone
  - {name: --empty-unused-memory-level, unless: 0, instead: keeps the allocator's cache from step to step}

  # Other kernels
  - {name: [--cuda-graph-impl, --enable-cuda-graph, --external-cuda-graph, --optimizer-cuda-graph], unless: [none, false], instead: launches each kernel}
  - {name: [--deterministic-mode, --batch-invariant-mode, --disable-jit-fuser], instead: takes the fastest kernels}
  - {name: --transformer-impl, unless: [transformer_engine, local], instead: has the layers for training}
  - {name: --use-legacy-models, instead: has Megatron Core's layers}
  - {name: --no-masked-softmax-fusion, where: {runtime.attention: standard}, instead: masks and normalises the scores in one kernel}
  - {name: --no-bias-swiglu-fusion, with: --swiglu, without: --no-rope-fusion, instead: fuses both SwiGLU and RoPE or neither}
  - {name: --no-rope-fusion, where: {model.rotary: true, runtime.fused_kernels: null}, instead: fuses both SwiGLU and RoPE or neither}
  - {name: --no-bias-gelu-fusion, where: {model.family: gpt, model.mlp_bias: true}, without: --no-bias-dropout-fusion, instead: fuses all biases or none}
  - {name: --no-bias-dropout-fusion, where: {model.out_bias: true, runtime.fused_kernels: null}, instead: fuses all biases or none}
  - name: [--use-transformer-engine-op-fuser, --moe-megakernel-backend, --moe-use-legacy-grouped-gemm]
    instead: runs a kernel for each op of an MLP

  # Other communication
  - {name: --cp-comm-type, when: [sp > 1], unless: [p2p, a2a, a2a+p2p, allgather, all_gather], instead: exchanges keys and values in one way in all layers}
  - {name: --attention-cp-layout, when: [sp > 1], unless: zigzag, instead: balances a causal mask over the ring}
  - {name: --moe-token-dispatcher-type, with: --num-experts, unless: [alltoall, flex], instead: sends each token only to its experts}
  - {name: --moe-flex-dispatcher-backend, with: --moe-token-dispatcher-type=flex, unless: [deepep, deepepv2, hybridep]}
  - name: [--moe-virtual-expert-load-balance, --moe-extended-tp]
    instead: sends tokens by all-to-all
  - name: [--moe-shared-expert-overlap, --overlap-dispatch-backward-with-experts-wgrad]
    instead: runs only another micro-batch beside the experts' traffic
  - {name: --defer-embedding-wgrad-compute, instead: &together computes the weights' gradients with the inputs'}
  # With that flag it is a part of the overlap.
  - {name: --delay-wgrad-compute, without: --overlap-moe-expert-parallel-comm, instead: *together}
  - {name: --microbatch-group-size-per-virtual-pipeline-stage, instead: interleaves runs of `pp` micro-batches}
  - {name: --standalone-embedding-stage, instead: has layers on the first stage}
  - name: [--no-tp-comm-*, --disable-tp-comm-*]
    with: --tp-comm-overlap
    instead: overlaps all collectives of tp or none
  - name: [--overlap-param-gather-with-optimizer-step, --overlap-cpu-optimizer-d2h-h2d, --no-pin-cpu-grads, --no-pin-cpu-params,
           --use-torch-optimizer-for-cpu-offload]
    instead: has the default optimizer step
  - {name: [--use-sharp, --use-nccl-ub, --symmetric-ar-type, --fake-process-group], instead: has NCCL's plain collectives}
  - {name: [--distributed-backend, --pipeline-model-parallel-comm-backend], unless: nccl, instead: has NCCL's collectives}

no_effect: [
  # Data and tokenizers. The default padding adds under 1% to a vocabulary.
  --data-*, --*-data-path, --per-*-path, --dataloader-*, --split, --mock-data, --num-workers, --no-mmap-bin-files,
  --mmap-warmup, --no-data-sharding, --disable-data-sharding, --*-pin-memory, --*-persistent-workers, --reset-position-ids,
  --reset-attention-mask, --eod-mask-loss, --no-create-attention-mask-in-dataloader, --num-dataset-builder-threads,
  --object-storage-cache-path, --s3-cache-path, --mid-level-dataset-surplus, --allow-ambiguous-pad-tokens, --fim-*,
  --phase-transition-iterations, --sample-rate, --mask-*, --short-seq-prob, --renormalize-blend-weights, --vocab-*,
  --merge-file, --tokenizer-*, --*-tokenizer-*, --tiktoken-*, --trust-remote-code, --chat-template, --use-gigatoken,
  --legacy-tokenizer, --make-vocab-size-divisible-by, --*-pad-vocab-size, --max-position-embeddings,
  # The length of a run. A plan is a step at the full batch.
  --train-*, --max-steps, --exit-*, --iterations-to-skip, --rampup-batch-size, --step-batch-size-schedule,
  --decrease-batch-size-if-needed, --eval-*, --start-eval-at-iter, --*-validation, --*validation-set*, --test-mode,
  # The optimizer's and the loss's constants
  --lr, --lr-*, --min-lr, --decoupled-*, --step-lr-*, --*-opt-param-scheduler, --*weight-decay*, --apply-wd-to-qk-layernorm,
  --embedding-min-norm, --optimizer, --adam-*, --sgd-momentum, --*loss-scale*, --hysteresis, --calculate-per-token-loss,
  --moe-aux-loss-coeff, --moe-z-loss-coeff, --moe-router-load-balancing-type, --moe-router-bias-update-rate,
  --moe-router-quantile-*, --moe-router-qb-num-bins, --moe-input-jitter-eps, --fp8-margin, --fp8-interval, --fp8-amax-*,
  # Initialisation
  --seed, --*init-method*, --init-model-with-meta-device, --*-initialization, --*-rng-tracker, --use-mup, --mup-*,
  --moe-use-upcycling, --moe-upcycling-granularity,
  # The same kernels with other constants
  --apply-layernorm-1p, --apply-query-key-layer-scaling, --no-query-key-layer-scaling, --openai-gelu, --onnx-safe,
  --glu-linear-offset, --activation-func-*, --rotary-*, --rope-*, --yarn-*, --no-yarn-*, --mscale, --mscale-all-dim,
  --original-max-position-embeddings, --attention-latent-norm-epsilon, --no-position-embedding,
  # Small tensors: the router's scores, a gate of one column, and norms that are fused either way
  --moe-router-dtype, --moe-router-fusion, --*-moe-router-aux-loss-fusion, --moe-router-padding-*, --moe-shared-expert-gate,
  --no-persist-layer-norm, --rmsnorm-impl, --fused-residual-rmsnorm, --*-clone-scatter-output-in-embedding,
  # What a plan takes for granted
  --use-mcore-models, --use-flash-attn, --attention-backend, --flash-attention-version, --attention-softmax-in-fp32,
  --transformer-impl, --spec, --moe-router-force-load-balancing, --enable-experimental, --DDP-impl, --megatron-fsdp-version,
  --no-async-tensor-model-parallel-allreduce, --*-scatter-gather-tensors-in-pipeline, --disable-bf16-reduced-precision-matmul,
  # Other kernels or messages for the same work, which the cost model does not tell apart
  --use-te-activation-func, --use-grouped-gemm-for-*, --moe-use-grouped-tensor, --moe-single-grouped-*, --moe-*-interleave-size,
  --mla-down-proj-fusion, --triton-autotune-*, --ddp-*, --*-align-grad-reduce, --*-align-param-gather, --no-delay-grad-reduce,
  --delay-param-gather, --no-gradient-reduce-div-fusion, --suggested-communication-unit-size, --no-megatron-fsdp-padded-shards,
  --tp-comm-*, --use-ring-exchange-p2p, --overlap-p2p-communication*, --high-priority-*, --nccl-communicator-config-path,
  --create-separate-param-all-gather-groups, --manual-gc*, --*-manual-gc-eval,
  # Checkpoints
  --save, --save-*, --load, --load-*, --no-save-*, --no-load-*, --disable-save-*, --*persistent-*, --finetune,
  --pretrained-checkpoint, --*ckpt*, --async-*, --*-strict-fsdp-dtensor-load, --distrib-optim-*, --replication*, --verify-integrity,
  --*-msc,
  # Logs, profiles and checks
  --log-*, --no-log-*, --disable-log-*, --logging-level, --tensorboard-*, --wandb-*, --*one-logger*, --app-tag-*, --otel-*,
  --timing-*, --no-barrier-with-level-1-timing, --tensor-metrics, --profile, --profile-*, --*pytorch-profiler*, --record-*,
  --memory-snapshot-path, --nvtx-ranges, --*straggler*, --*flight-recorder-*, --config-logger-dir, --dump-*, --moe-per-layer-logging,
  --moe-routing-trace-*, --moe-enable-routing-replay, --run-workload-inspector-server, --check-*, --no-check-*, --disable-check-*,
  --skip-sync-grad-norm-across-mp, --gpu-sniff-test-interval, --spiky-loss-factor, --rerun-mode, --result-rejected-*,
  # Starting and restarting
  --distributed-timeout-*, --local-rank, --lazy-mpu-init, --external-gpu-device-mapping, --disable-gloo-process-groups,
  --inprocess-*, --adlr-*, --enable-ft-package, --calc-ft-timeouts, --ft-*, --error-injection-*, --fault-injector-*,
  # Idle without a flag that is read or refused above
  --mtp-*, --keep-mtp-in-bf16, --*dsa-*, --csa-*, --gdn-*, --gdp-*, --linear-*, --mamba-*, --disable-mamba-*, --*mhc*, --wide-residual-*,
  --residual-stream-*, --output-projection-*, --mrope-section, --relative-attention-*, --qk-clip-*, --use-fused-weighted-squared-relu,
  --muon-*, --moe-router-skip-muon, --lion-*, --layer-wise-*, --*gtp-*, --fp4-*, --fp8-quantizer-factory, --num-layers-at-*, --kitchen-*,
  --reuse-grad-buf-*, --*cuda-graph*, --batch-invariant-*, --moe-ep-invariant-combine, --moe-training-matches-inference,
  --moe-shortcut-*, --moe-megakernel-*, --moe-flex-*, --moe-enable-deepep, --moe-deepep-*, --moe-*hybridep*, --moe-ncclep-*, --moe-paged-stash-*,
  --moe-token-drop-policy, --moe-use-norm-before-up-proj, --ep-overlap-*, --wgrad-deferral-limit, --cpu-offloading-*,
  --offload-modules, --min-offloaded-tensor-size, --delta-offload-*, --activation-offload-fraction, --fine-grained-offloading-*,
  --*outer-*, --hfsdp-*, --fsdp-manual-registration, --fsdp-db-*, --disable-symmetric-registration, --sharp-enabled-group,
  --max-seq*, --min-dynamic-context-parallel-size, --pad-packed-seq-alignment, --sft-*, --varlen-*, --logits-*, --rl-*, --no-rl-*,
  --grpo-*, --langrl-*, --refit-*, --retro-*, --img-w, --num-c*, --patch-dim, --*class*-fraction, --head-lr-mult, --vision-*, --swin-*,
  --iter-per-epoch, --dino-*, --*bert-embed*,
  # Of its inference server
  --inference-*, --no-inference-*, --max-tokens-to-oom, --*-prefill, --cache-mla-latents, --num-speculative-tokens,
  --use-same-sampling-seed-*, --host, --coordinator-host, --disagg-*,
]
