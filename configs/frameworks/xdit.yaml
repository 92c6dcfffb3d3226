# xdit-project/xDiT 175e0bfe, with feifeibear/long-context-attention 56118e0d. What it offers for a
# model is what that model's runner declares, in xfuser/model_executor/models/runner_models.
orders: [[dp, cfg, pp, sp, tp]]
zero_axes: [dp_shard, sp]
rules:
  - {area: mesh, needs: family == wan, help: it has no runner for this family; name another framework}
  - {area: mesh, when: [family == wan], needs: kind == denoise, help: "it only samples; write `kind: denoise`, or name a framework that trains"}
  - {area: mesh, needs: cfg <= 2, help: give the other ranks to `sp` or `dp`}
  - area: mesh
    when: [sp > 1]
    needs: tp == 1
    help: it cuts its ring and Ulysses groups from consecutive ranks, which are then the `tp` groups, and attention mixes different heads without an error; use `tp` or `sp`, not both
  - {area: mesh, needs: zero == 0 or hsdp == true, help: it shards weights only over a grid of consecutive ranks; write `hsdp`}
  - {area: shape, needs: ulysses | heads, help: it does not pad heads; move ranks to `ring`}

  # xFuserWan21T2VModel.
  - area: mesh
    when: [family == wan]
    needs: tp == 1
    help: its runner for Wan raises on tensor parallelism; give those ranks to `ulysses` or `ring`
  - area: mesh
    when: [family == wan]
    needs: pp == 1
    help: its runner for Wan raises on PipeFusion; give those ranks to `ulysses` or `ring`
  - area: mesh
    when: [family == wan]
    needs: cfg == 1
    help: its runner for Wan takes the flag, but both halves then compute both branches; give those ranks to `ulysses` or `ring`
  - area: shape
    when: [family == wan]
    needs: sp | seq_len
    help: it pads the tokens, and attention does not mask the padding; change `sp` or the video
  - {area: mesh, when: [family == wan], needs: dtype == bf16, help: its runner for Wan loads bf16 alone; remove `dtype`}
  - area: mesh
    when: [family == wan]
    needs: hidden == 5120
    warns: true
    help: of Wan2.1's text-to-video models only the 14B has a runner; another needs your own script around `xFuserWanTransformer3DWrapper`
offers:
  - dp_replicate == 1
  - zero in 0 3
  - sp_mode == strict
  - offload == none
