# vLLM 0.36.0, with the groups of 017e9f44. `ring` stands for its prefill context parallelism.
orders: [[dp, cfg, pp, sp, tp]]
zero_axes: [dp_shard, sp]
runtime: {fused_projections: true, compile_regions: true}
rules:
  - {area: mesh, needs: diffusion == false, help: it serves language models; name `vllm-omni` for this family}
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: ulysses == 1, help: it has no such axis; write `ring`}
  - area: mesh
    when: [ring > 1]
    needs: dp == 1
    help: it refuses prefill context parallelism beside data parallelism; use one of them
  - area: mesh
    when: [ring > 1]
    needs: latent_attention == true
    help: it has prefill context parallelism only for latent attention; give those ranks to `tp`
  - {area: shape, needs: tp | vocab_64, help: "it pads the vocabulary to a multiple of 64 and no further; change `tp`, or give those ranks to `pp`"}
  - area: shape
    when: [experts > 0, ep == 1]
    needs: ranks_per_stage | expert_ffn
    help: without expert parallelism it splits each expert over all ranks of a stage; set `ep` to their number
  - area: mesh
    needs: ep == 1 or ep == ranks_per_stage
    help: its expert parallelism is off, or takes every rank of a stage; change `ep`
  - area: mesh
    when: [kind == generate, experts > 0, ranks_per_stage | expert_ffn or ep > 1]
    needs: ep * etp == ranks_per_stage
    help: its experts lie over all ranks of a stage; remove `etp`, or set `ep` to their number and `etp` to 1
