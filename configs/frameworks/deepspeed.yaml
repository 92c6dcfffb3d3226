# deepspeedai/DeepSpeed edaa7221.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp, sp]
# With the layers of Megatron-DeepSpeed, which branched off before Megatron overlapped or fused more.
runtime:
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
  - {area: shape, needs: ulysses <= heads, help: every rank must get a head; lower `ulysses`}
offers:
  - dp_replicate == 1
  - etp == 1
  - schedule == 1f1b
  - sp_mode == strict
  - offload == none
  - hsdp == false
  - recompute != selective
  - stage_layers != weighted
  - tp_sequence_parallel == false or tp == 1
