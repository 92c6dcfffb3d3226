# Lightning-AI/pytorch-lightning 7f0c3436, with its ModelParallelStrategy.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
rules:
  - area: mesh
    needs: pp * cfg * sp == 1
    help: its mesh has only a data and a tensor axis; give those ranks to `dp` or `tp`
offers:
  - dp_replicate == 1
  - ep == 1
  - etp == 1
  - zero != 1
  - offload == none
  - offload_optimizer == false
  - hsdp == false
