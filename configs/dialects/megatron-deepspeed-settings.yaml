# What deepspeedai/Megatron-DeepSpeed 4efb479d has beside the flags of Megatron and the keys of DeepSpeed.
not_modelled:
  - {name: --window-size, instead: attends to the whole sequence}
  - {name: --mtp-num-layers, unless: 0, instead: predicts one token}
  - {name: --deepspeed, by_default: false, unless: true, instead: has DeepSpeed's optimizer and pipeline}
  - {name: [--num-experts, --num-experts-switch], unless: 1, instead: has no experts that drop tokens}
  - {name: [--num-layers-per-virtual-pipeline-stage, --enable-zbh1-pipeline], instead: has DeepSpeed's 1F1B}
  - {name: --recompute-num-layers, unless: 1, instead: recomputes one layer at a time}
  - {name: --recompute-method, unless: uniform, instead: recomputes every layer}
  - {name: [--partition-activations, --distribute-checkpointed-activations], when: [tp > 1], instead: saves a layer's input whole on each tp rank}
  - {name: [--checkpoint-in-cpu, --ds-sequence-parallel-fpdt], instead: keeps activations on the GPUs}
  - {name: --remote-device, unless: none, instead: keeps the weights on the GPUs}
  - {name: [--memory-centric-tiled-linear, --split-transformers, --synchronize-each-layer, --cpu_torch_adam], instead: has the usual kernels}
  - {name: [--fp8-e4m3, --fp8-hybrid, --embedding-weights-in-fp32], instead: computes in one type}
  - {name: [--random-ltd, --data-efficiency-curriculum-learning], instead: has samples of one length}
  - {name: [--kd, --mos, --inference, --ds-inference], instead: is one step of pretraining}
  # Later flags of Megatron, and keys of DeepSpeed that are read only from its own JSON
  - {name: [--optimizer, optimizer.type], unless: [adam, adamw], instead: has AdamW}
  - {name: [--fp4-format, --fp8-param-gather, --overlap-moe-expert-parallel-comm, --cpu-offloading-num-layers, bf16.bf16_master_weights_and_grads]}
  - {name: zero_optimization.offload_param.device, unless: none, instead: keeps the weights on the GPUs}
  - {name: --use-distributed-optimizer, instead: shards as DeepSpeed's config says}

no_effect: [
  --kill-switch-file, --universal-checkpoint, --reset-iteration, --aml-data-download-path, --return-data-index,
  --repeated-dataloader, --use-dataset-only, --use-pin-memory, --no-contiguous-buffers-in-local-ddp,
  --accumulate-allreduce-grads-in-fp32, --no-gradient-accumulation-fusion, --ds_fused_adam, --disable-mem-efficient-ln,
  --force-ds-sequence-parallel, --deepspeed-activation-checkpointing, --contigious-checkpointing, --recompute-method,
  # Nothing reads these; DeepSpeed's config says it.
  --zero-reduce-*, --zero-contigious-gradients, --zero-allgather-bucket-size, --scattered-embeddings,
  # Idle without a flag that is refused above
  --moe-*, --disable-moe-*, --create-moe-param-group, --mlp-type, --topk, --expert-interval, --use-tutel,
  --enable-expert-tensor-parallelism, --enable-zbh1-*, --ds-sequence-parallel-fpdt-*, --tile-factor, --*-teacher, --kd-*,
  --no-fp8-wgrad, --partition-activations, --distribute-checkpointed-activations,
]

refuses:
  - given: {--no-pipeline-parallel: false, --zero-stage: [2, 3]}
    when: [pp == 1]
    area: mesh
    says: &engine Megatron-DeepSpeed runs DeepSpeed's pipeline engine even on one stage, and that refuses `zero` 2 and 3
    help: add --no-pipeline-parallel
  - {given: {--no-pipeline-parallel: false, --zero-stage: [null, 0, 1], zero_optimization.stage: [2, 3]}, when: [pp == 1], area: mesh, says: *engine, help: add --no-pipeline-parallel}
  - {given: {--no-pipeline-parallel: true}, when: [pp > 1], area: mesh, says: Megatron-DeepSpeed refuses --no-pipeline-parallel with more than one stage, help: remove that flag}
  - given: {CUDA_DEVICE_MAX_CONNECTIONS: [null, {not: 1}], --sequence-parallel: true}
    when: [tp > 1]
    area: mesh
    says: Megatron-DeepSpeed needs CUDA_DEVICE_MAX_CONNECTIONS=1 with --sequence-parallel
    help: add `export CUDA_DEVICE_MAX_CONNECTIONS=1` to the script
  - {given: {--num-key-value-heads: true}, when: [tp > kv_heads], area: shape, says: Megatron-DeepSpeed does not copy KV heads, help: lower --tensor-model-parallel-size}
  - {given: {--fp16: true, --bf16: true}, area: shape, says: Megatron-DeepSpeed refuses --fp16 with --bf16, help: remove one}
  - {given: {--recompute-method: true}, when: [recompute == selective], area: shape, says: Megatron-DeepSpeed refuses --recompute-method with selective recomputation, help: remove it}
  - {given: {--max-position-embeddings: null}, when: [seq_len > 0, layers > 0], area: shape, says: Megatron-DeepSpeed needs --max-position-embeddings, help: give it the length of a sequence}
