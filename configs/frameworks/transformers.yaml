# transformers' Trainer with accelerate, and what is built on them: TRL, axolotl, LLaMA-Factory and ms-swift.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
runtime:
  cp_exchange: all_gather  # accelerate, TorchContextParallelConfig
  attention: flash2     # scaled_dot_product_attention
  fused_kernels: false
  fp32_logit_copies: 3  # loss/loss_utils.py: the log-softmax, its gradient and the loss's
  ddp_buckets: true
  autocast: true          # accelerate's mixed precision
  fsdp_root: true         # accelerate/utils/fsdp_utils.py wraps the layers, and then the model
  sync_each_batch: false  # trainer.py accumulates under `no_sync`
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: pp == 1, help: the Trainer has no pipeline; give those ranks to `dp_shard`}
  - {area: mesh, needs: ep * etp == 1, help: the Trainer does not spread experts; remove `ep`}
  # accelerate, parallelism_config.py
  - area: mesh
    when: [tp * ring > 1, dp > 1]
    needs: zero * dp_shard > 3
    help: accelerate has `tp` and `ring` beside FSDP, but not beside DDP; use `zero` 3, with two ranks or more in `dp_shard`
  - {area: shape, needs: tp | kv_heads, help: it does not copy KV heads; lower `tp`}
offers:
  # What every tool on it can be told: DDP, or FSDP over all ranks or over those of a node.
  - zero != 1
  - tp == 1
  - ulysses == 1
  - dp_replicate == 1 or dp_replicate == nodes
  - zero == 3 or ring == 1
  - offload_optimizer == false or offload == layerwise
  - offload_activations == false
  - sp_mode == strict
  - offload == none
  - hsdp == false
  - recompute in none full
  - recompute_layers == all
