# hao-ai-lab/FastVideo 2f3d4074. Only its HSDP grid shards weights.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: []
sp_mode: pad
selective: per_op
rules:
  - {area: mesh, needs: family == wan, help: it has no pipeline for this family; name another framework}
  - {area: mesh, needs: dtype == bf16, help: its transformer computes in bf16 whatever `--mixed-precision` says; remove `dtype`}
  - area: mesh
    needs: tp == 1
    help: its `tp` groups lie over the same ranks as `sp` and serve the text encoder; give those ranks to `ulysses`
  - area: mesh
    needs: pp * cfg * ring == 1
    help: its mesh has only `dp` and `ulysses`; give those ranks to one of them
  - area: mesh
    needs: zero == 0 or hsdp == true
    help: it shards weights only over its HSDP grid; write `hsdp`
  - {area: shape, needs: ulysses | heads, help: it pads tokens but not heads; change `ulysses`}
  - area: mesh
    when: [kind == denoise]
    needs: dp_shard * dp_replicate == 1
    warns: true
    help: it sends each request to all its workers, so every `dp` rank makes the same video; give those ranks to `ulysses`
offers:
  - dp_shard == 1 or kind == train
  - dp_replicate == 1
  - ep == 1
  - zero in 0 3
  - sp_mode == pad
  - recompute in none full per_op
  - recompute_layers == all
  - offload == none or kind == denoise
  - offload != layerwise_allgather
  - offload_optimizer == false
  - micro_batch_size == 1 or kind == train
