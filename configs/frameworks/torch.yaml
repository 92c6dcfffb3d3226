# PyTorch's DeviceMesh, with the rest written by hand: whatever Meshwright can lower.
orders: [[pp, dp, cfg, sp, tp]]
takes_any_order: true
zero_axes: [dp_shard, sp]
recompute_modules: [core_attention, attention, mlp, mlp_activation, norms, moe, moe_activation, mla_up, moe_up]
rules:
  - area: schedule
    when: [overlap_ep == true, ep > 1]
    needs: num_micro_batches > 1
    help: the experts' traffic runs beside another micro-batch; lower `micro_batch_size`, or turn `runtime.overlap_ep` off
