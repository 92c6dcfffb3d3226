# PyTorch's DeviceMesh, with the rest written by hand: whatever Meshwright can lower.
orders: [[pp, dp, cfg, sp, tp]]
takes_any_order: true
zero_axes: [dp_shard, sp]
recompute_modules: [core_attention, attention, mlp, mlp_activation, norms, moe, moe_activation, mla_up, moe_up]
