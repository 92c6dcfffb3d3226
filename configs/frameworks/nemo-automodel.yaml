# NVIDIA-NeMo/Automodel 36044ad3, with its FSDP2 strategy.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
shards_experts_over_replicas: true
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: etp == 1, help: it keeps each expert whole; give those ranks to `ep`}
  - area: mesh
    when: [dp_replicate > 1]
    needs: dp_shard > 1
    help: its FSDP2 strategy refuses replicas alone; move ranks to `dp_shard`
  - {area: shape, needs: tp | kv_heads, help: it does not copy KV heads; lower `tp`}
  - area: schedule
    needs: num_micro_batches >= pp
    help: it wants a micro-batch for every stage; lower `micro_batch_size` or `pp`
offers:
  - ulysses == 1 or family in wan magi2
  - zero >= 2 or dp_shard * sp == 1
  - sp_mode == strict
  - offload == none
  - offload_optimizer == false
  - hsdp == false
  - schedule != zero_bubble
  - pp == 1 or family in llama gpt
