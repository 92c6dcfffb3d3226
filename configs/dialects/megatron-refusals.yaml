# Flags with which Megatron Core 0.21.0 does not start, where the plan that they give does not show it. From
# validate_args, TransformerConfig and PretrainConfigContainer; tests/frameworks/test_megatron.py runs those.
refuses:
  - given: {CUDA_DEVICE_MAX_CONNECTIONS: [null, {not: 1}], --use-megatron-fsdp: false, --use-torch-fsdp2: false, --overlap-moe-expert-parallel-comm: false}
    when: [tp * sp > 1, before_blackwell == true]
    area: mesh
    says: Megatron needs CUDA_DEVICE_MAX_CONNECTIONS=1 for tensor or context parallelism before Blackwell
    help: add `export CUDA_DEVICE_MAX_CONNECTIONS=1` to the script
  - {given: {CUDA_DEVICE_MAX_CONNECTIONS: 1, --use-megatron-fsdp: true}, area: mesh, says: Megatron refuses CUDA_DEVICE_MAX_CONNECTIONS=1 with FSDP, help: remove the variable}
  - {given: {CUDA_DEVICE_MAX_CONNECTIONS: 1, --use-torch-fsdp2: true}, area: mesh, says: Megatron refuses CUDA_DEVICE_MAX_CONNECTIONS=1 with FSDP, help: remove the variable}
  - {given: {--tp-comm-overlap: true}, when: [tp == 1], area: mesh, says: Megatron refuses --tp-comm-overlap without tensor parallelism, help: remove that flag}
  - given: {--cp-comm-type: a2a+p2p, --hierarchical-context-parallel-sizes: false}
    area: mesh
    says: Megatron needs --hierarchical-context-parallel-sizes with a2a+p2p
    help: give the ranks of the all-to-all, then those of the ring
  - given: {--hierarchical-context-parallel-sizes: true, --context-parallel-size: null}
    when: [sp > 1]
    area: mesh
    says: Megatron needs --context-parallel-size with --hierarchical-context-parallel-sizes
    help: give it their product
  - given: {--num-experts: {not: 0}, --disable-bias-linear: false}
    when: [etp > 1]
    area: mesh
    says: Megatron cannot split experts that have biases
    help: add --disable-bias-linear, or --expert-tensor-parallel-size 1

  - {given: {--use-torch-fsdp2: true}, when: [pp * ep > 1], area: mesh, says: Megatron refuses --use-torch-fsdp2 with a pipeline or expert parallelism, help: use --use-distributed-optimizer}
  - {given: {--use-torch-fsdp2: true, --use-distributed-optimizer: true}, area: mesh, says: Megatron refuses --use-torch-fsdp2 with --use-distributed-optimizer, help: remove one}
  - {given: {--use-torch-fsdp2: true, --use-megatron-fsdp: true}, area: mesh, says: Megatron refuses --use-torch-fsdp2 with --use-megatron-fsdp, help: remove one}
  - {given: {--use-torch-fsdp2: true, --no-gradient-accumulation-fusion: false}, area: mesh, says: Megatron needs --no-gradient-accumulation-fusion with --use-torch-fsdp2, help: add it}
  - {given: {--use-torch-fsdp2: true, --untie-embeddings-and-output-weights: false}, area: mesh, says: Megatron refuses --use-torch-fsdp2 with tied embeddings, help: use --use-megatron-fsdp}
  - {given: {--use-torch-fsdp2: true, --fp16: true}, area: mesh, says: Megatron refuses --use-torch-fsdp2 with --fp16, help: use --bf16}
  - {given: {--use-torch-fsdp2: true, --ckpt-format: [torch, fsdp_dtensor]}, area: mesh, says: Megatron refuses this --ckpt-format with --use-torch-fsdp2, help: use torch_dist}
  - {given: {--use-torch-fsdp2: false, --ckpt-format: torch_dcp}, area: mesh, says: Megatron takes --ckpt-format torch_dcp only with --use-torch-fsdp2, help: use torch_dist}
  - {given: {--ckpt-format: torch_dcp}, when: [tp * pp > 1], area: mesh, says: Megatron refuses --ckpt-format torch_dcp with tensor or pipeline parallelism, help: use torch_dist}
  - {given: {--use-megatron-fsdp: true, --ckpt-format: [null, {not: fsdp_dtensor}]}, area: mesh, says: Megatron needs --ckpt-format fsdp_dtensor with --use-megatron-fsdp, help: add it}
  - {given: {--use-megatron-fsdp: false, --ckpt-format: fsdp_dtensor}, area: mesh, says: Megatron takes --ckpt-format fsdp_dtensor only with --use-megatron-fsdp, help: use torch_dist}
  - given: {--use-megatron-fsdp: true, --megatron-fsdp-main-grads-dtype: [null, {not: fp32}]}
    when: [grad_dtype == fp32, dtype != fp32]
    area: mesh
    says: Megatron needs --megatron-fsdp-main-grads-dtype fp32 for fp32 gradients under its FSDP
    help: add that, or --grad-reduce-in-bf16
  - given: {--overlap-param-gather: true, --use-distributed-optimizer: false, --use-megatron-fsdp: false}
    area: mesh
    says: Megatron needs --use-distributed-optimizer with --overlap-param-gather
    help: add the first, or remove the second
  - {given: {--overlap-param-gather: true, --overlap-grad-reduce: false}, area: mesh, says: Megatron needs --overlap-grad-reduce with --overlap-param-gather, help: add it}
  - {given: {--optimizer-cpu-offload: true, --use-precision-aware-optimizer: false}, area: mesh, says: Megatron needs --use-precision-aware-optimizer with --optimizer-cpu-offload, help: add it}

  - {given: {--pipeline-model-parallel-layout: true, --num-layers-per-virtual-pipeline-stage: true}, area: schedule, says: &twice Megatron takes the layers of a stage from one kind of flag only, help: &once keep --pipeline-model-parallel-layout alone}
  - {given: {--pipeline-model-parallel-layout: true, --num-virtual-stages-per-pipeline-rank: true}, area: schedule, says: *twice, help: *once}
  - {given: {--pipeline-model-parallel-layout: true, --decoder-first-pipeline-num-layers: true}, area: schedule, says: *twice, help: *once}
  - {given: {--pipeline-model-parallel-layout: true, --decoder-last-pipeline-num-layers: true}, area: schedule, says: *twice, help: *once}
  - {given: {--pipeline-model-parallel-layout: true, --account-for-embedding-in-pipeline-split: true}, area: schedule, says: *twice, help: *once}
  - {given: {--pipeline-model-parallel-layout: true, --account-for-loss-in-pipeline-split: true}, area: schedule, says: *twice, help: *once}
  - {given: {--num-layers-per-virtual-pipeline-stage: true, --num-virtual-stages-per-pipeline-rank: true}, area: schedule, says: *twice, help: keep --num-virtual-stages-per-pipeline-rank alone}
  - {given: {--num-layers-per-virtual-pipeline-stage: true, --decoder-first-pipeline-num-layers: true}, area: schedule, says: *twice, help: &uneven use --num-virtual-stages-per-pipeline-rank with uneven stages}
  - {given: {--num-layers-per-virtual-pipeline-stage: true, --decoder-last-pipeline-num-layers: true}, area: schedule, says: *twice, help: *uneven}
  - {given: {--decoder-first-pipeline-num-layers: true, --account-for-embedding-in-pipeline-split: true}, area: schedule, says: *twice, help: &ends remove the --account-for flags}
  - {given: {--decoder-first-pipeline-num-layers: true, --account-for-loss-in-pipeline-split: true}, area: schedule, says: *twice, help: *ends}
  - {given: {--decoder-last-pipeline-num-layers: true, --account-for-embedding-in-pipeline-split: true}, area: schedule, says: *twice, help: *ends}
  - {given: {--decoder-last-pipeline-num-layers: true, --account-for-loss-in-pipeline-split: true}, area: schedule, says: *twice, help: *ends}

  - {given: {--checkpoint-activations: true}, area: shape, says: Megatron no longer takes --checkpoint-activations, help: "write --recompute-granularity full --recompute-method uniform --recompute-num-layers 1"}
  - {given: {--recompute-method: false}, when: [recompute == full], area: shape, says: Megatron needs --recompute-method with full recomputation, help: add --recompute-method uniform}
  - {given: {--recompute-num-layers: null}, when: [recompute == full], area: shape, says: Megatron needs --recompute-num-layers with full recomputation, help: add --recompute-num-layers 1}
  - {given: {--recompute-method: true, --moe-layer-recompute: false}, when: [recompute in selective modules], area: shape, says: Megatron refuses --recompute-method with selective recomputation, help: remove it}
  - {given: {--recompute-num-layers: true, --moe-layer-recompute: false}, when: [recompute in selective modules], area: shape, says: Megatron refuses --recompute-num-layers with selective recomputation, help: remove it}
  - {given: {--moe-layer-recompute: true}, when: [recompute == full], area: shape, says: Megatron refuses --moe-layer-recompute with full recomputation, help: remove it}
  - given: {--fp8-format: true, --fp8-recipe: [null, delayed]}
    when: [recomputes_norms == true or recomputes_moe_activation == true]
    area: shape
    says: Megatron cannot recompute layernorm or moe_act under fp8 with delayed scaling
    help: add --fp8-recipe tensorwise

  - {given: {}, when: [family != llama, family != gpt], area: shape, says: the flags of pretrain_gpt.py are known only for the `family` llama or gpt, help: export to swift-megatron}
  - {given: {}, when: [lora == true], area: mesh, says: pretrain_gpt.py has no adapters and would train every weight, help: "remove `workload.lora`, or export to swift-megatron"}
  - {given: {--fp8-format: true, --fp4-format: true}, area: shape, says: Megatron refuses --fp4-format with --fp8-format, help: remove one}
  - {given: {--exp-avg-dtype: {not: fp32}, --use-precision-aware-optimizer: false}, area: shape, says: Megatron needs --use-precision-aware-optimizer with --exp-avg-dtype, help: add it}
  - {given: {--optimizer: [muon, dist_muon], --use-precision-aware-optimizer: true}, area: shape, says: Megatron has --use-precision-aware-optimizer only for Adam, help: keep Muon's state in fp32 and on the GPUs}
  - {given: {--moe-enable-deepep: true, --moe-token-dispatcher-type: [null, {not: flex}]}, area: mesh, says: Megatron needs --moe-token-dispatcher-type flex with --moe-enable-deepep, help: add it}
  - {given: {--overlap-moe-expert-parallel-comm: true}, when: [ep == 1], area: mesh, says: Megatron refuses --overlap-moe-expert-parallel-comm without expert parallelism, help: remove that flag}
  - {given: {--overlap-moe-expert-parallel-comm: true, --fp8-format: true, --fp8-recipe: [null, delayed]}, when: [recompute == full], area: shape, says: Megatron cannot recompute overlapped experts under fp8 with delayed scaling, help: add --fp8-recipe tensorwise}
  - {given: {--cpu-offloading-num-layers: true}, where: {job.offloads_every_layer: true}, area: shape, says: Megatron must keep the activations of one layer on the GPU, help: offload fewer layers than the model has}
  - {given: {--fp16: true, --bf16: true}, area: shape, says: Megatron refuses --fp16 with --bf16, help: remove one}
  - {given: {--main-grads-dtype: bf16, --use-precision-aware-optimizer: false}, area: shape, says: Megatron needs --use-precision-aware-optimizer with --main-grads-dtype bf16, help: use --grad-reduce-in-bf16}
  - {given: {--main-grads-dtype: bf16, --accumulate-allreduce-grads-in-fp32: true, --bf16: true}, area: shape, says: Megatron refuses --main-grads-dtype bf16 with --accumulate-allreduce-grads-in-fp32, help: remove one}
  - {given: {--fp8-param-gather: true, --use-distributed-optimizer: false, --use-megatron-fsdp: false, --use-torch-fsdp2: false}, area: mesh, says: Megatron needs --use-distributed-optimizer or FSDP with --fp8-param-gather, help: add it}
  - {given: {--multi-latent-attention: true, --group-query-attention: true}, area: shape, says: Megatron refuses --group-query-attention with --multi-latent-attention, help: remove the first}
  - {given: {--multi-latent-attention: true, --rope-type: rope, --position-embedding-type: rope, --no-rope-fusion: false}, area: shape, says: Megatron fuses the RoPE of latent attention only for --rope-type yarn, help: use that or --no-rope-fusion}
  - {given: {--max-position-embeddings: null, --use-checkpoint-args: false}, when: [seq_len > 0, layers > 0], area: shape, says: Megatron needs --max-position-embeddings, help: give it the length of a sequence}
  - {given: {--max-position-embeddings: true}, where: {job.exceeds_positions: true, model.rotary: null}, area: shape, says: Megatron refuses a sequence longer than its table of positions, help: raise --max-position-embeddings}
  - given: {--no-position-embedding: true, --position-embedding-type: [null, {not: rope}], --use-rotary-position-embeddings: false}
    area: shape
    says: Megatron takes --no-position-embedding only with rotary positions
    help: write --position-embedding-type
  - given: {--moe-router-topk: 1, --moe-router-score-function: [null, softmax], --moe-router-pre-softmax: false, --moe-router-load-balancing-type: [null, {not: sinkhorn}]}
    area: shape
    says: Megatron needs --moe-router-pre-softmax with one expert a token
    help: add it, since a softmax over one score has no gradient
  - {given: {--moe-router-enable-expert-bias: true, --moe-router-score-function: [null, softmax]}, area: shape, says: Megatron refuses a bias on softmax scores, help: add --moe-router-score-function sigmoid}
  - {given: {--step-batch-size-schedule: true, --global-batch-size: true}, area: shape, says: Megatron refuses --step-batch-size-schedule with --global-batch-size, help: remove one}
