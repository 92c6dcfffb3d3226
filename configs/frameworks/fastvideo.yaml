# hao-ai-lab/FastVideo 2f3d4074. Only its HSDP grid shards weights.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: []
sp_mode: pad
rules:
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
offers:
  - dp_replicate == 1
  - ep == 1
  - zero in 0 3
  - sp_mode == pad
  - recompute != selective
  - offload == none or kind == denoise
  - offload != layerwise_allgather
  - offload_optimizer == false
  - micro_batch_size == 1 or kind == train
