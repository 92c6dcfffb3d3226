# How the Trainer's `fsdp` is written. accelerate-sharding.yaml reads it.
settings:
  - {name: fsdp, value: full_shard auto_wrap offload, sets: {zero: 3}, when: [framework == transformers, zero == 3, offload == layerwise], only: write}
  - {name: fsdp, value: hybrid_shard auto_wrap, sets: {zero: 3}, when: [framework == transformers, zero == 3, dp_replicate > 1], only: write}
  - {name: fsdp, value: hybrid_shard_zero2 auto_wrap, sets: {zero: 2}, when: [framework == transformers, zero == 2, dp_replicate > 1], only: write}
  - {name: fsdp, value: full_shard auto_wrap, sets: {zero: 3}, when: [framework == transformers, zero == 3], only: write}
  - {name: fsdp, value: shard_grad_op auto_wrap, sets: {zero: 2}, when: [framework == transformers, zero == 2], only: write}
