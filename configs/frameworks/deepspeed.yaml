# DeepSpeed 0.20.3.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp, sp]
overlaps_only_zero: true  # runtime/engine.py, allreduce_gradients; runtime/pipe/engine.py, _exec_reduce_grads
selective: [core_attention]  # Megatron-DeepSpeed, model/transformer.py
# With the layers of Megatron-DeepSpeed, which branched off before Megatron overlapped or fused more.
runtime:
  lazy_gradients: false  # they lie in buffers that are made at the start
  recompute_whole_layer: true
  scatter_pp: true  # runtime/pipe/engine.py, is_pipe_partitioned
  fused_projections: true
  fp32_logit_copies: 1
  grad_dtype: bf16  # runtime/engine.py, get_data_types: the model's own type
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: ring == 1, help: its sequence parallelism is Ulysses; write `ulysses`}
  - area: mesh
    when: [ulysses > 1]
    needs: pp * tp == 1
    help: its Ulysses mesh has only a data and a sequence axis; use either that, or `pp` and `tp`
  - area: mesh
    when: [pp > 1]
    needs: zero <= 1
    help: its pipeline engine cannot shard gradients; use `zero` 1, or no pipeline
  # On one data rank a plan's `zero` is 0 whatever the stage.
  - area: mesh
    when: [offload_optimizer == true, fsdp > 1]
    needs: zero > 0
    help: only its ZeRO optimizers move their state to the host; use `zero` 1 or more
  - area: mesh
    when: [grad_dtype == fp32, dtype != fp32, fsdp > 1]
    needs: zero > 0
    help: only its ZeRO optimizers keep gradients in another type than the weights'; use `zero` 1 or more
  # module_inject/auto_ep_folding.py, and _validate_zero3_moe_compatibility in runtime/engine.py
  - area: mesh
    when: [ep > 1, zero == 3]
    needs: ulysses == 1
    help: its AutoEP refuses Ulysses under ZeRO 3; use `zero` 2, or give those ranks to `dp`
  - area: mesh
    when: [ep > 1, tp > 1]
    needs: tp_sequence_parallel == false
    help: its AutoTP does not split the tokens, which a plan with experts needs; give those ranks to `dp`
  - {area: mesh, needs: etp == 1, help: its AutoEP does not split an expert; remove `etp`}
  - {area: shape, needs: ulysses <= heads, help: every rank must get a head; lower `ulysses`}
  - {area: mesh, when: [offload == layerwise, fsdp > 1], needs: zero == 3, help: only ZeRO 3 keeps weights on the host; use that}
  - {area: schedule, when: [ep > 1], needs: overlap_ep == false, help: it runs no micro-batch beside another's experts; turn `runtime.overlap_ep` off}
offers:
  # The Trainer's models, which `fused_projections: false` tells, have no pipeline, and its tools set no more than ZeRO.
  - pp == 1 or fused_projections == true
  - tp == 1 or fused_projections == true
  - ep == 1 or fused_projections == true
  - zero != 1 or fused_projections == true  # LLaMA-Factory ships no config for it
  - offload_activations == false
  - dp_replicate == 1
  - schedule == 1f1b
  - sp_mode == strict
  - offload == none
  - hsdp == false
  - recompute in none full
  - recompute_layers == all
  # It takes no list of layers, and gives spare ones to other stages than a plan does.
  - stage_layers != weighted
  - pp | layers
  - tp_sequence_parallel == false or tp == 1
  # AutoTP does not copy KV heads: the ranks beyond them would hold no attention.
  - tp | kv_heads
