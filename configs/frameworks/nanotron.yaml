# huggingface/nanotron 2411b022.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
runtime:
  lazy_gradients: false  # they lie in buffers that are made at the start
  # parallel/tensor_parallel/functional.py: the column layer, and _ShardedCrossEntropy
  overlap_tp_backward: true
  fp32_logit_copies: 2
  recompute_whole_layer: true
  fused_projections: true
  ddp_buckets: true  # beside its own fp32 accumulator
  # It has a switch for `regather_tp`, on by default. But the memory of its published runs grows with
  # `tp` by just the size of the gathered inputs, so that is left off, which is the safe side.
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: ulysses == 1, help: its context parallelism is a ring; write `ring`}
  - area: mesh
    needs: ep == 1
    help: its check of the world size leaves out `ep` and its grid does not, so no size passes both; remove `ep`
  - area: mesh
    when: [qkv_bias == false]
    needs: ring == 1
    help: its Llama never uses the context group, so each slice of a sequence would attend only to itself; give those ranks to `dp`
  - area: mesh
    when: [dp > 1, grad_dtype == fp32]
    needs: zero == 0
    help: its hook for fp32 gradients cannot reduce-scatter, and raises in the first backward pass; use `zero` 0
  - area: mesh
    when: [ring > 1]
    needs: zero == 0
    help: only its DDP path reduces gradients over the ring; use `zero` 0
  - area: mesh
    when: [world_size > gpus_per_node]
    needs: gpus_per_node | world_size
    help: it takes whole nodes only; change the number of GPUs
  - {area: mesh, needs: lora == false, help: it has no adapters and would train every weight; remove `workload.lora`}
  - {area: shape, needs: family == llama, help: &models its models are Llama and Qwen2; name another framework}
  - {area: shape, needs: latent_attention == false, help: *models}
  - {area: shape, needs: qk_norm == false, help: *models}
  - {area: shape, needs: heads * head_dim == hidden, help: *models}
  - {area: shape, needs: tp | kv_heads, help: it does not copy KV heads; lower `tp`}
  - area: schedule
    when: [schedule == 1f1b]
    needs: num_micro_batches >= later_stages
    help: its 1F1B wants at least pp − 1 micro-batches; use `gpipe`, or more of them
offers:
  - offload_activations == false
  - dp_replicate == 1
  - etp == 1
  # Without fp32 gradients, which `zero` 1 needs, it keeps no fp32 weights either.
  - zero == 0
  # Its overlap of the backward collectives needs REDUCE_SCATTER.
  - tp_sequence_parallel == true or tp == 1
  - schedule in gpipe 1f1b
  - sp_mode == strict
  - offload == none
  - offload_optimizer == false
  - hsdp == false
  - recompute in none full
  - recompute_layers == all
  - stage_layers != weighted
