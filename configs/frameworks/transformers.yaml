# transformers' Trainer with accelerate, and what is built on them: TRL, axolotl, LLaMA-Factory and ms-swift.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
runtime:
  attention: flash2     # scaled_dot_product_attention
  fused_kernels: false
  fp32_logit_copies: 3  # loss/loss_utils.py: the log-softmax, its gradient and the loss's
  ddp_buckets: true
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: pp == 1, help: the Trainer has no pipeline; give those ranks to `dp_shard`}
offers:
  - offload_activations == false
  - sp_mode == strict
  - offload == none
  - hsdp == false
  - recompute in none full
  - recompute_layers == all
