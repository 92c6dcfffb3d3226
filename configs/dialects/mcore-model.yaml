# The fields of Megatron Core's TransformerConfig, which ms-swift takes as flags and Megatron-Bridge as keys.
settings:
  - {name: tensor_model_parallel_size, is: tp}
  - {name: pipeline_model_parallel_size, is: pp}
  - {name: context_parallel_size, is: sp}
  - {name: cp_comm_type, value: a2a, sets: {ring: 1}, when: [ulysses > 1, ring == 1]}
  - {name: cp_comm_type, is: runtime.cp_exchange, words: {all_gather: all_gather, allgather: all_gather, p2p: p2p}, omit: p2p, when: ring > 1}
  - {name: hierarchical_context_parallel_sizes, each: ulysses ring, only: read}
  - {name: expert_model_parallel_size, is: ep, omit: 1}
  - {name: expert_tensor_parallel_size, is: etp, when: ep * tp > 1}
  - {name: sequence_parallel, value: true, sets: {tp_sequence_parallel: true}, when: [tp > 1, tp_sequence_parallel == true]}
  - {name: pipeline_model_parallel_layout, is: stage_layers, as: megatron_layout}
  - {name: [virtual_pipeline_model_parallel_size, num_virtual_stages_per_pipeline_rank], is: virtual_stages, omit: 1, without: pipeline_model_parallel_layout}
  - {name: num_layers_per_virtual_pipeline_stage, is: job.layers_per_stage, only: read}
  - {name: [decoder_first_pipeline_num_layers, num_layers_in_first_pipeline_stage], is: job.first_stage_layers, only: read}
  - {name: [decoder_last_pipeline_num_layers, num_layers_in_last_pipeline_stage], is: job.last_stage_layers, only: read}
  - {name: account_for_embedding_in_pipeline_split, sets: {job.first_stage_less: 1}, only: read}
  - {name: account_for_loss_in_pipeline_split, sets: {job.last_stage_less: 1}, only: read}

  - {name: recompute_granularity, value: selective, when: recompute == modules, only: write}
  - {name: recompute_granularity, is: recompute, words: {none: none, selective: selective, full: full}}
  - name: recompute_modules
    is: recompute
    as: each_word
    words: {core_attn: core_attention, mlp: mlp, layernorm: norms, moe: moe, moe_act: moe_activation, mla_up_proj: mla_up}
    when: recompute == modules
    where: {recompute: selective}
  - {name: recompute_method, value: uniform, when: [recompute == full, recompute_layers == all]}
  - {name: recompute_method, value: block, when: [recompute == full, recompute_layers == some]}
  - {name: recompute_num_layers, value: 1, when: [recompute == full, recompute_layers == all]}
  - {name: recompute_num_layers, is: job.recomputed_layers, with: recompute_method=block}
  - {name: cpu_offloading_num_layers, is: job.offloaded_layers, with: cpu_offloading, only: read}

  - {name: tp_comm_overlap, is: runtime.overlap_tp, words: &switch {true: true, false: false}, omit: false, when: tp > 1}
  - {name: overlap_p2p_comm, is: runtime.overlap_pp, words: *switch, omit: true, when: pp > 1}
  - {name: overlap_moe_expert_parallel_comm, is: runtime.overlap_ep, words: *switch, only: read}
  - {name: gradient_accumulation_fusion, is: runtime.fused_accumulation, words: *switch, omit: true}
  - {name: moe_token_dispatcher_type, is: runtime.ep_dispatch, words: {alltoall: all_to_all, flex: deepep}, omit: all_to_all, when: ep > 1}
  - {name: moe_enable_deepep, value: true, sets: {runtime.ep_dispatch: deepep}, when: [ep > 1, ep_dispatch == deepep]}
  - {name: moe_grouped_gemm, is: runtime.expert_kernel, words: {true: grouped, false: loop}, omit: grouped, when: experts > 0}
  - {name: attention_backend, is: runtime.attention, words: {unfused: standard, local: standard, AttnBackend.unfused: standard}}
  - {name: cross_entropy_fusion_impl, value: te, sets: {runtime.fp32_logit_copies: 0}, without: cross_entropy_loss_fusion=false}
  - {name: [fp8_format, fp8], is: runtime.matmul_dtype, words: {hybrid: fp8, e4m3: fp8}}
  - {name: fp8_format, value: e4m3, when: matmul_dtype in fp8_blockwise mxfp8, only: write}
  - {name: fp8_recipe, is: runtime.matmul_dtype, words: {tensorwise: fp8, delayed: fp8, blockwise: fp8_blockwise, mxfp8: mxfp8}, where: {runtime.matmul_dtype: fp8}}
  - {name: fp8_param_gather, value: true, sets: {runtime.gather_dtype: fp8}, where: {runtime.matmul_dtype: [fp8, fp8_blockwise, mxfp8]}}
  - {name: [fp4_format, fp4], value: e2m1, sets: {runtime.matmul_dtype: nvfp4}}
  - {name: mtp_num_layers, is: model.mtp_layers}
not_modelled:
  - {name: cp_comm_type, when: [sp > 1], unless: [p2p, a2a, a2a+p2p, all_gather, allgather], instead: has a ring or an all-to-all}
  - {name: cp_partition_mode, when: [sp > 1], unless: zigzag, instead: balances a causal mask over the ring}
  - {name: moe_token_dispatcher_type, when: [ep > 1], unless: [alltoall, flex], instead: sends each token only to its experts}
  - {name: recompute_num_layers, with: recompute_method=uniform, unless: 1, instead: recomputes one layer at a time}
  - {name: [moe_layer_recompute, distribute_saved_activations], instead: recomputes the modules that are listed}
  - {name: [fine_grained_activation_offloading, moe_paged_stash, cpu_offloading_weights], instead: offloads all that a layer saves or nothing}
  - {name: [moe_expert_capacity_factor, moe_pad_expert_input_to_capacity, moe_token_dropping], instead: drops and pads no token}
  - {name: [cuda_graph_impl, enable_cuda_graph, external_cuda_graph], unless: [none, false], instead: launches each kernel}
  - {name: [deterministic_mode, batch_invariant_mode], instead: takes the fastest kernels}
  - {name: transformer_impl, unless: transformer_engine, instead: has Transformer Engine's layers}
  - {name: [use_transformer_engine_op_fuser], instead: runs a kernel for each op of an MLP}
  - {name: [quant_recipe, fp8_dot_product_attention, fp8_multi_head_attention, fp4_param_gather, fp32_residual_connection], instead: has one type for the matrices of all layers}
  - {name: fp8_recipe, unless: [delayed, tensorwise, blockwise, mxfp8]}
  - {name: [defer_embedding_wgrad_compute], instead: computes the weights' gradients with the inputs'}
  - {name: delay_wgrad_compute, where: {runtime.overlap_ep: [null, false]}, instead: computes the weights' gradients with the inputs'}
no_effect: [
  # Kernels for one op, and messages for the same work
  attention_backend, "*_fusion", cross_entropy_fusion_impl, moe_router_*, moe_*_coeff, moe_flex_*, moe_deepep_*, moe_hybridep_*,
  moe_token_drop_policy, moe_*_interleave_size, attention_softmax_in_fp32, apply_query_key_layer_scaling, batch_p2p_*, tp_comm_*,
  high_priority_*, calculate_per_token_loss, "*te_rng_tracker", "*_initialization", pipeline_dtype, fp8_*, fp4_*, cuda_graph_*,
  moe_shared_expert_overlap, mtp_*, dsa_*, offload_modules, cpu_offloading*, init_method_std, yarn_*, rotary_*,
]
refuses:
  - given: {moe_shared_expert_overlap: true}
    when: [ep > 1, shared_experts > 0]
    says: a plan does not run the shared expert beside the traffic of the others, and so is a little slow
    help: nothing is needed
    warns: true
  - {given: {recompute_method: false}, when: [recompute == full], area: shape, says: Megatron needs recompute_method with full recomputation, help: set it to uniform}
  - {given: {recompute_num_layers: null}, when: [recompute == full], area: shape, says: Megatron needs recompute_num_layers with full recomputation, help: set it to 1}
  - {given: {recompute_num_layers: true}, when: [recompute in selective modules], area: shape, says: Megatron refuses recompute_num_layers with selective recomputation, help: remove it}
defaults: {sp: 1, ulysses: 1, tp_sequence_parallel: false, workload.clip_norm: 1}
