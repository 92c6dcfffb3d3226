# vLLM 017e9f44. `ring` stands for its prefill context parallelism.
orders: [[dp, cfg, pp, sp, tp]]
zero_axes: [dp_shard, sp]
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: ulysses == 1, help: it has no such axis; write `ring`}
  - area: mesh
    when: [ring > 1]
    needs: dp == 1
    help: it refuses prefill context parallelism beside data parallelism; use one of them
  - area: mesh
    needs: ep == 1 or ep == ranks_per_stage
    help: its expert parallelism is off, or takes every rank of a stage; change `ep`
  - area: mesh
    needs: kind != train
    warns: true
    help: it only serves models, so the groups are its own but the step is not
offers:
  - dp_replicate == 1
  - zero == 0
  - schedule == 1f1b
  - sp_mode == strict
  - offload == none
  - etp == 1
  - recompute == none
  - offload_optimizer == false
