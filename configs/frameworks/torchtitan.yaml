# pytorch/torchtitan b5bcd76c.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: ulysses == 1, help: its context parallelism is a ring; write `ring`}
  - {area: mesh, needs: etp == 1, help: it keeps each expert whole; give those ranks to `ep`}
  - area: mesh
    needs: ep | dp_shard * ring * tp
    help: experts are never spread over replicas; lower `ep`, or move ranks from `dp_replicate` to `dp_shard`
  - {area: shape, needs: tp | kv_heads, help: it does not copy KV heads; lower `tp`}
  - area: shape
    when: [ring > 1, tp_sequence_parallel == true]
    needs: ring * 2 * tp | micro_batch_size * seq_len
    help: change `seq_len`, or set `tp_sequence_parallel` to false
  - area: schedule
    when: [schedule == 1f1b]
    needs: num_micro_batches >= pp
    help: PyTorch's 1F1B must fill the pipeline; use `gpipe`, or more micro-batches
offers:
  - zero >= 2 or dp_shard * ring == 1
  - sp_mode == strict
  - offload == none
  - offload_optimizer == false
  - hsdp == false
  - schedule != zero_bubble
