# torchtitan 0.4.0. Its earlier releases are told by `fused_accumulation: false`, which `import`
# gives them: 0.4 is the first to add gradients in place, and the first with Ulysses and regions.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
# distributed/activation_remat.py, DefaultActivationRematConfig
selective: [norms, mlp_activation, moe_activation, moe_up]
zero_in_pipeline: 1  # torch/distributed/pipelining/stage.py keeps weights and gradients whole for the step
runtime:
  cp_exchange: all_gather    # models/common/attention/cp_attention.py
  expandable_segments: true  # run_train.sh
  fused_projections: true   # wqkv and w13
  fused_accumulation: true  # models/common/linear/linear.py, inplace_wgrad_accum
  fused_rms_norm: true      # torch.nn.RMSNorm
  loss_chunks: 8            # components/loss.py, ChunkedLossWrapper
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - area: shape
    when: [diffusion == false]
    needs: family in llama gpt gpt_oss llama4 qwen3_next
    help: it has no model of this family; name another framework
  - area: mesh
    when: [family in gpt_oss llama4 qwen3_next]
    needs: sp == 1
    help: its context parallelism is modelled only for plain and latent attention; give those ranks to `dp`
  - area: mesh
    needs: ulysses == 1 or ring == 1
    help: it has one context axis; give all its ranks to `ulysses` or to `ring`
  - area: mesh
    when: [fused_accumulation == true]
    needs: etp == 1
    help: it keeps each expert whole; give those ranks to `ep`
  - {area: mesh, needs: etp == 1 or etp == tp, help: it splits an expert over the ranks of `tp` or not at all}
  # distributed/parallelism_context.py
  - area: mesh
    needs: ep | dp_shard * sp * tp
    help: experts are never spread over replicas; lower `ep`, or move ranks from `dp_replicate` to `dp_shard`
  # config/validation.py
  - area: mesh
    when: [experts > 0, fused_accumulation == true]
    needs: ep >= tp
    help: its experts take the ranks of `tp` first; raise `ep`, or lower `tp`
  - area: mesh
    when: [tied_embeddings == true]
    needs: pp == 1
    help: it cannot tie weights across stages; give those ranks to `dp`
  - area: mesh
    when: [compile_regions == true]
    needs: ep == 1
    help: its dispatcher waits for the host, which a CUDA graph cannot; set `runtime.compile_regions` to false, which is its `disable_cuda_graphs`
  - {area: shape, needs: tp * ulysses | kv_heads, when: [ulysses > 1], help: it does not copy KV heads; lower `ulysses` or `tp`}
  - {area: shape, needs: tp | kv_heads, help: it does not copy KV heads; lower `tp`}
  - area: shape
    when: [ring > 1, tp_sequence_parallel == true, fused_accumulation == false]
    needs: ring * 2 * tp | seq_len
    help: change `seq_len`, or lower `ring` or `tp`
  # config/transform/async_tensor_parallel.py and relations.py
  - area: mesh
    when: [overlap_tp == true, tp > 1]
    needs: tp_sequence_parallel == true
    help: its asynchronous `tp` overlaps the collectives of sequence parallelism; turn that on, or `runtime.overlap_tp` off
  - area: mesh
    when: [overlap_tp == true, lora == true, fused_accumulation == true]
    needs: tp == 1
    help: its asynchronous layers would skip the adapters; set `runtime.overlap_tp` to false
  # models/common/lora.py
  - area: shape
    when: [experts > 0, lora == true, fused_accumulation == true]
    needs: lora_rank_divides_by_8 == true
    help: its adapters of experts are grouped products; change `workload.lora.rank`
  # torch/distributed/pipelining/schedules.py
  - area: schedule
    when: [schedule == 1f1b]
    needs: num_micro_batches >= pp
    help: PyTorch's 1F1B must fill the pipeline; use `gpipe`, or more micro-batches
  - area: schedule
    when: [schedule == gpipe]
    needs: virtual_stages == 1
    help: PyTorch's GPipe runs one stage on a rank; use `interleaved`
  - area: schedule
    when: [overlap_ep == true, ep > 1]
    needs: num_micro_batches > 1
    help: the experts' traffic runs beside another micro-batch; lower `micro_batch_size`, or turn `runtime.overlap_ep` off
  - area: schedule
    when: [overlap_ep == true, ep > 1]
    needs: schedule == dualpipe_v
    help: it overlaps experts only under DualPipeV; write that schedule, or turn `runtime.overlap_ep` off
  - area: mesh
    when: [optimizer_in_backward == true]
    needs: pp * ep == 1
    help: it steps in the backward pass only without a pipeline and expert parallelism; turn `runtime.optimizer_in_backward` off
offers:
  - offload_activations == false
  # FSDP2 always shards. PyTorch's pipelines keep its weights and gradients whole for the step.
  - zero >= 2 or pp > 1 or dp_shard * sp == 1
  - zero == 1 or pp == 1 or dp_shard * sp == 1
  - zero != 1 or pp > 1
  - recompute != modules
  - recompute_layers == all
  - recompute != per_op or fused_accumulation == false
  - recompute != selective or fused_accumulation == true
  - ulysses == 1 or fused_accumulation == true
  - tp_sequence_parallel == true or tp == 1 or fused_accumulation == true
  # Up to 0.2 only FSDP2 and plain DDP compute in bf16.
  - dp_shard * sp > 1 or dp == world_size or fused_accumulation == true
  - ep >= tp or experts == 0
  - etp == 1
  - ring == 1 or cp_exchange == all_gather or fused_accumulation == false
  - sp_mode == strict
  - offload == none
  - offload_optimizer == false
  - hsdp == false
  - schedule != zero_bubble
