# Lightning 2.6.6, with its ModelParallelStrategy.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
rules:
  - area: mesh
    needs: pp * cfg * sp == 1
    help: its mesh has only a data and a tensor axis; give those ranks to `dp` or `tp`
offers:
  - offload_activations == false
  - dp_replicate == 1
  - ep == 1
  - etp == 1
  - zero >= 2 or dp == 1
  - recompute in none selective full
  - recompute_layers == all
  - offload == none
  - offload_optimizer == false
  - hsdp == false
