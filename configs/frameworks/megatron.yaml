# Megatron Core 0.21.0. Its context parallelism is `sp`: hierarchical, it has `ulysses` inside `ring`.
orders:
  - [pp, dp, cfg, sp, tp]
  - [dp, pp, cfg, sp, tp]  # --use-tp-pp-dp-mapping
zero_axes: [dp, sp]
etp_is_tp: true
# core/transformer/transformer_config.py, recompute_modules: core_attn by default; also mlp, layernorm, moe, moe_act and mla_up_proj
selective: [core_attention]
recompute_modules: [core_attention, mlp, norms, moe, moe_activation, mla_up]
# core/models/gpt/gpt_layer_specs.py: Transformer Engine's linear_qkv and dense linear_fc1 hold their norms, which `layernorm` then leaves alone
fused_norms: true
recomputes_by_count: true  # core/transformer/transformer_block.py, recompute_num_layers
runtime:
  lazy_gradients: false  # they lie in buffers that are made at the start
  # core/tensor_parallel/layers.py, LinearWithGradAccumulationAndAsyncCommunication
  overlap_tp_backward: true
  regather_tp: true
  fused_accumulation: true
  overlap_pp: true             # overlap_p2p_comm
  recompute_whole_layer: true  # core/tensor_parallel/random.py, CheckpointFunction
  fused_projections: true      # linear_qkv and linear_fc1
  fp32_logit_copies: 1         # core/tensor_parallel/cross_entropy.py
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - area: mesh
    when: [pp > 1, ranks_inside_pp < ranks_per_stage]
    needs: ep * etp == ranks_inside_pp
    help: its experts' grid would put ranks in other stages than the dense one does; put `pp` first in `order`, or make ep × etp equal sp × tp
  - area: mesh
    when: [tp > 1, overlap_tp == true]
    needs: tp_sequence_parallel == true
    help: --tp-comm-overlap needs --sequence-parallel; turn that on, or `runtime.overlap_tp` off
  - area: mesh
    when: [attention == standard]
    needs: sp == 1
    help: only its fused attention kernels work across a context group; remove `runtime.attention`, or give those ranks to `dp`
  - {area: shape, needs: family in llama gpt gpt_oss qwen3_next nemotron_h, help: "it is modelled only for these families of language models; name another framework, or remove `framework`"}
  - area: shape
    when: [sp > 1]
    needs: sp * 2 | seq_len
    help: it cuts a sequence into two pieces for each rank; change `seq_len` or `sp`
  # Transformer Engine, AttnFuncWithCPAndQKVOA2A
  - area: shape
    when: [ulysses > 1]
    needs: ulysses * tp | kv_heads
    help: its all-to-all does not copy KV heads; move ranks from `ulysses` to `ring`
  - area: shape
    needs: stages | layers or stage_layers != unwritten
    help: it splits layers evenly unless told otherwise; write `stage_layers`, and pass that on as --pipeline-model-parallel-layout
  - area: shape
    when: [recomputes_mla_up == true]
    needs: latent_attention == true
    help: it refuses to recompute a module that the model lacks; remove `mla_up` from `recompute`
  - area: shape
    when: [recomputes_moe_activation == true]
    needs: expert_kernel == grouped
    help: only its grouped experts recompute their activation; remove `moe_activation` from `recompute`
  - area: shape
    when: [recompute in selective modules]
    needs: recompute_layers == all
    help: it recomputes modules in every layer; remove `recompute_layers`, or use `full`
  - area: schedule
    when: [schedule == interleaved, virtual_stages > 1]
    needs: pp | num_micro_batches
    help: by default it interleaves runs of `pp` micro-batches; change the batch, or use `1f1b` without virtual stages
  - area: schedule
    when: [virtual_stages > 1, overlap_pp == false]
    needs: pp > 2
    help: the next and the previous stage would be one rank, with two exchanges in one batch; let the transfers overlap, or use no virtual stages
  - area: schedule
    when: [overlap_ep == true, ep > 1]
    needs: num_micro_batches > 1
    help: the experts' traffic runs beside another micro-batch; lower `micro_batch_size`, or turn `runtime.overlap_ep` off
  # core/transformer/transformer_config.py
  - area: schedule
    when: [overlap_ep == true, ep > 1, pp > 1]
    needs: virtual_stages > 1
    help: it overlaps experts only in its interleaved schedule; raise `virtual_stages`, or turn `runtime.overlap_ep` off
  - area: shape
    when: [overlap_ep == true, ep > 1]
    needs: recomputes_moe == false
    help: it cannot recompute experts whose traffic it overlaps; remove `moe` from `recompute`
  - area: mesh
    when: [offload_activations == true]
    needs: pp == 1
    help: it offloads whole layers only without a pipeline; remove `offload_activations`
  - area: shape
    when: [offload_activations == true]
    needs: recompute == none
    help: it does not recompute where it offloads; remove one of the two
  - area: mesh
    when: [gathers_in_fp8 == true, dp * sp > 1]
    needs: zero > 0
    help: only its distributed optimizer keeps weights in fp8; use `zero` 1, or remove `runtime.gather_dtype`
  - {area: shape, needs: matmul_dtype != fp8_rowwise, help: Transformer Engine has no scale for a row; write `fp8_blockwise` or `fp8`}
offers:
  - offload_optimizer == false or optimizer == adamw
  - ulysses == 1 or ring == 1 or cp_exchange == p2p
  - offload_activations == false
  - dp_replicate == 1
  - zero <= 1
  - schedule in 1f1b interleaved
  - sp_mode == strict
  - offload == none
  - hsdp == false
  - recompute != per_op
  # Both need another fp8 recipe than its default, and a change of layout must not change the numbers.
  - recomputes_norms == false or matmul_dtype != fp8
  - recomputes_moe_activation == false or matmul_dtype != fp8
