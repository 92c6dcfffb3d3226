# torchtitan 0.4.0, whose recipes are Python. Those of 0.3 are read too. A command or a TOML file is
# known by these signs, and then read by the table of an earlier release.
framework: torchtitan
syntax: python
like: launcher
include: [torchtitan-common, torchtitan-settings]
signs: [torchtitan.train, run_train.sh, run_llama_train.sh, job.config_file, model.flavor,
        parallelism.data_parallel_shard_degree, parallelism.data_parallel_replicate_degree,
        parallelism.tensor_parallel_degree, parallelism.pipeline_parallel_degree,
        parallelism.context_parallel_degree, parallelism.expert_parallel_degree,
        training.max_context_length, training.num_tokens_per_microbatch_per_dp_rank,
        recipe.trainer_class]
spare_layers: first
head: |
  from torchtitan.config import ParallelismConfig, TrainingConfig
  from torchtitan.distributed import activation_remat as remat
classes: {parallelism: ParallelismConfig, training: TrainingConfig}
settings:
  # A recipe of 0.3 counts samples, not tokens.
  - name: training.local_batch_size
    sets: {recompute: per_op, runtime.fused_accumulation: false, runtime.fused_projections: false,
           runtime.fused_kernels: false}
    only: read
  - {name: training.local_batch_size, is: job.local_batch, only: read}
  - {name: training.global_batch_size, is: workload.global_batch, only: read}
  - {name: parallelism.pipeline_parallel_microbatch_size, is: job.pipeline_batch_size, only: read}
  - name: activation_checkpoint
    is: recompute
    words: {None: none, SelectiveAC.Config: per_op, FullAC.Config: full}
    only: read
  - {name: compile.enable, sets: {runtime.fused_kernels: true}, only: read}
  - {name: compile.components, value: loss, sets: {runtime.fused_kernels: false}, only: read}
  - {name: compile.enable_async_tensor_parallel, is: runtime.overlap_tp, only: read}
  - {name: training.seq_len, is: workload.seq_len, only: read}

  - {name: trainer_class, value: Trainer, only: read}
  - {name: hf_assets_path, is: job.model, only: read}
  - {name: hf_assets_path, value: ./assets/hf/DeepSeek-V3.1-Base, sets: {model.from: deepseek-v3}, only: read}
  - {name: parallelism.context_parallel_degree, is: sp}
  - {name: parallelism.enable_sequence_parallel, is: tp_sequence_parallel, words: {True: true, False: false}, when: tp > 1}
  - name: [parallelism.pipeline_parallel_module_fqns_per_model_part, parallelism.module_fqns_per_model_part]
    is: stage_layers
    as: module_names
  - name: parallelism.pipeline_parallel_layers_per_stage
    is: job.layers_per_stage
    without: parallelism.pipeline_parallel_module_fqns_per_model_part
  - {name: parallelism.num_pp_microbatches, is: num_micro_batches, when: pp > 1, only: write}
  - {name: parallelism.num_pp_microbatches, is: job.pipeline_micro_batches, only: read}
  - {name: training.max_context_length, is: workload.seq_len}
  - {name: training.num_tokens_per_microbatch_per_dp_rank, is: micro_batch_size * workload.seq_len}
  - {name: training.num_tokens_per_train_step, is: workload.global_batch * workload.seq_len}
  - {name: training.disable_cuda_graphs, is: runtime.compile_regions, words: {True: false, False: true}}
  - {name: optim_options.max_norm, is: workload.clip_norm}
  - {name: model.attn_backend, value: flex, sets: {runtime.attention: flash2}, only: read}

  - {name: activation_remat, value: None, sets: {recompute: none}, text: activation_remat = None}
  - name: activation_remat
    value: remat.DefaultActivationRematConfig
    sets: {recompute: selective}
    text: activation_remat = remat.DefaultActivationRematConfig()
  - name: activation_remat
    value: remat.FullActivationRematConfig
    sets: {recompute: full}
    text: activation_remat = remat.FullActivationRematConfig()
  - {name: activation_remat, value: DefaultActivationRematConfig, sets: {recompute: selective}, only: read}
  - {name: activation_remat, value: FullActivationRematConfig, sets: {recompute: full}, only: read}
  - {name: activation_remat.save_regions, value: [], sets: {recompute: full}, only: read}
  # Of a dense layer's four matrix products, `per_op` saves the first and the third.
  - name: activation_remat.recompute_regions
    value: "*.w[o2].linear"
    sets: {recompute: per_op}
    when: [recompute == per_op, experts == 0, latent_attention == false]
    text: activation_remat = remat.ActivationRematConfig(save_regions=["*"], recompute_regions=["*.w[o2].linear"])

  - text: transforms = []
  - {name: transforms, only: read}
  - {name: ContextParallelTransform, only: read}
  - {name: ModelConfigTransform, only: read}
  - {name: ModelConfigConverter, only: read}
  - name: [UlyssesVarlenInnerAttention, UlyssesFlexInnerAttention, UlyssesMLAAttention]
    sets: {ring: 1}
    when: [ulysses > 1, ring == 1]
    text: |

      from torchtitan.config.transform import ContextParallelTransform
      from torchtitan.models.common import attention
      from torchtitan.models.common.attention import cp_attention, cp_mla, mla

      ulysses = {
          attention.VarlenInnerAttention: cp_attention.UlyssesVarlenInnerAttention,
          attention.FlexInnerAttention: cp_attention.UlyssesFlexInnerAttention,
          mla.MLAAttention: cp_mla.UlyssesMLAAttention,
      }
      transforms.append(ContextParallelTransform(inner_attention_map=ulysses))
  - name: [AllGatherKVFlexInnerAttention, AllGatherKVMLAFlexAttention]
    sets: {ulysses: 1}
    when: ring > 1
    text: |

      from torchtitan.config.transform import ContextParallelTransform
      from torchtitan.distributed.context_parallel import HeadTailCPLoadBalancer
      from torchtitan.models.common import attention
      from torchtitan.models.common.attention import cp_attention, cp_mla, mla


      class AllGatherOnFlex(ContextParallelTransform):
          """Models default to varlen attention, which has no all-gather."""

          def transform(self, model):
              for _, old, parent, name in list(model.traverse(attention.VarlenInnerAttention.Config)):
                  flex = attention.FlexInnerAttention.Config(sharding_config=old.sharding_config)
                  setattr(parent, name, flex)
              return super().transform(model)


      all_gather = {
          attention.FlexInnerAttention: cp_attention.AllGatherKVFlexInnerAttention,
          mla.MLAAttention: cp_mla.AllGatherKVMLAFlexAttention,
      }
      transforms.append(AllGatherOnFlex(inner_attention_map=all_gather))
      parallelism.context_parallel_load_balancer = HeadTailCPLoadBalancer.Config()
  - name: AsyncTensorParallelTransform
    sets: {runtime.overlap_tp: true}
    when: [overlap_tp == true, tp > 1]
    text: |

      from torchtitan.config.transform import AsyncTensorParallelTransform

      transforms.append(
          AsyncTensorParallelTransform(enable_sequence_parallel=True, disable_inplace_wgrad_accum=True)
      )
  - name: [DeepEPTokenDispatcher, HybridEPTokenDispatcher]
    sets: {runtime.ep_dispatch: deepep}
    when: [ep_dispatch == deepep, ep > 1]
    text: |

      from torchtitan.config.transform import TokenDispatcherTransform
      from torchtitan.models.common.moe.token_dispatcher import DeepEPTokenDispatcher

      tokens = @layout.micro_batch_size@ * training.max_context_length // (@layout.sp@ * @layout.tp@)
      transforms.append(TokenDispatcherTransform(dispatcher=DeepEPTokenDispatcher, num_max_tokens_per_rank=tokens))
  - {name: TokenDispatcherTransform, only: read}
  - {name: AllToAllTokenDispatcher, only: read}
  - {name: moe_comm_backend, is: runtime.ep_dispatch, words: {standard: all_to_all, deepep: deepep, hybridep: deepep}, only: read}
  - name: MXFP8LinearConverter
    sets: {runtime.matmul_dtype: mxfp8}
    text: |

      from torchtitan.config.transform import MXFP8LinearConverter

      converters = [MXFP8LinearConverter.Config(fqns=["layers"])]
  - name: NVFP4LinearConverter
    sets: {runtime.matmul_dtype: nvfp4}
    text: |

      from torchtitan.config.transform import NVFP4LinearConverter

      converters = [NVFP4LinearConverter.Config(fqns=["layers"])]
  - name: MXFP8GroupedLinearConverter
    sets: {runtime.matmul_dtype: mxfp8}
    when: [matmul_dtype == mxfp8, experts > 0]
    text: |
      from torchtitan.config.transform import MXFP8GroupedLinearConverter

      converters.append(MXFP8GroupedLinearConverter.Config())
  - name: NVFP4GroupedLinearConverter
    sets: {runtime.matmul_dtype: nvfp4}
    when: [matmul_dtype == nvfp4, experts > 0]
    text: |
      from torchtitan.config.transform import NVFP4GroupedLinearConverter

      converters.append(NVFP4GroupedLinearConverter.Config())
  - {name: DistMuon, sets: {runtime.optimizer: muon}, only: read}
  - {name: moment_dtype, value: bfloat16, sets: {runtime.optimizer_dtype: bf16}, only: read}
  - name: [LoRATransform, LoRAConverter]
    sets: {workload.lora.rank: 8}
    when: lora == true
    text: |

      from torchtitan.config.transform import LoRATransform
  - name: lora.rank
    is: workload.lora.rank
    with: LoRATransform
    text: |
      target_modules = ["wqkv", "wq", "wq_a", "wq_b", "wkv_a", "wkv_b", "wo", "w13", "w2"]
      transforms.append(LoRATransform(rank=@workload.lora.rank@, target_modules=target_modules))
  - {name: lora.rank, is: workload.lora.rank, with: LoRAConverter, only: read}

  - note: "In your recipe, give `parallelism` and the sequence's length to build_model_config(), put these in
      the place of its own settings, and return apply_transforms(config, transforms)."
  - {note: "Give converters to build_model_config().", when: matmul_dtype in mxfp8 nvfp4}
  - {note: "Give optim_options to Optim.Config().", when: clips == true}
  - {note: "Its CUDA graphs need dataloader.max_num_documents.", when: compile_regions == true}
not_modelled:
  - {name: trainer_class, unless: Trainer, instead: trains a language model with torchtitan's own `Trainer`}
  - {name: "recipe.*", instead: has torchtitan's defaults in the place of what that function of another module sets}
  - {name: [activation_remat.save_regions], unless: [[], "*"]}
  - {name: activation_remat.save_regions, unless: [[]], without: activation_remat.recompute_regions}
  - {name: activation_remat.recompute_regions, unless: "*.w[o2].linear"}
  - name: target_modules
    unless: [None, [wqkv, wq, wq_a, wq_b, wkv_a, wkv_b, wo, w13, w2]]
    instead: has an adapter on every matrix of the blocks
  - name: parallelism.context_parallel_load_balancer
    by_default: None
    unless: [HeadTailCPLoadBalancer.Config, PTRRFlexAttentionCPLoadBalancer.Config]
    with: AllGatherKVFlexInnerAttention
    instead: gives each rank of `ring` an equal share of causal attention
  - {name: ["*Transform", "*Converter", "*Dispatcher", "*Muon", MemoryBudgetAC]}
  - {name: moe_comm_backend, unless: [standard, None, deepep, hybridep], instead: has a plain all-to-all or DeepEP}
  - {name: tp_gemm_backend, unless: default}
  - {name: num_mtp_layers, unless: 0}
  - name: [dist_moe_runtime, "dist_moe_runtime.*", sdc_replayer, "sdc_replayer.*", override.imports,
           optim.ema, "ema.*",
           training.cuda_graph_per_microbatch_group, local_compile_regions]
  - {name: moment_dtype, unless: [parameter, float32, bfloat16]}
  - {name: [optimizers.fused, optimizer.fused], unless: true, instead: has a fused optimizer}
no_effect:
  # Containers, whose own keys are read.
  [parallelism, training, model, model_spec, model_config.*, converters, transforms.*, compile,
   activation_remat.determinism_check, inner_attention_map, disable_inplace_wgrad_accum, sharding_config,
   alpha, max_num_documents, dispatcher, num_max_tokens_per_rank, fqns,
   # The optimizer's graph and lazy copies save launches and copies that are a few milliseconds a step.
   optim.*, optimizers.*, training.preprocess_microbatch_groups_lazily,
   loss, loss.*, checkpointer, checkpointer.*, garbage_collector.*, validator, create_seed_checkpoint]
refuses:
  # config/validation.py, validate_context_parallel
  - given: {ContextParallelTransform: false, training.local_batch_size: null}
    when: sp > 1
    says: torchtitan needs a `ContextParallelTransform` where `context_parallel_degree` is above 1
    help: apply the `transforms` that `export --to torchtitan` writes
  - given: {ContextParallelTransform: true}
    when: sp == 1
    says: torchtitan refuses a `ContextParallelTransform` where `context_parallel_degree` is 1
    help: take the transform out
  - given: {parallelism.pipeline_parallel_module_fqns_per_model_part: true, parallelism.pipeline_parallel_layers_per_stage: true}
    area: shape
    says: torchtitan takes the modules of each stage or the layers of a stage, not both
    help: take out `pipeline_parallel_layers_per_stage`
  # config/transform. With `tp`, the rules of configs/frameworks say the same.
  - given: {AsyncTensorParallelTransform: true, LoRATransform: true}
    when: tp == 1
    says: torchtitan refuses `AsyncTensorParallelTransform` with `LoRATransform`
    help: take out the first, which does nothing without `tp`
  - given: {AsyncTensorParallelTransform: true, parallelism.enable_sequence_parallel: {not: true}}
    when: tp == 1
    says: torchtitan refuses `AsyncTensorParallelTransform` without sequence parallelism
    help: take it out, since it does nothing without `tp`
  - given: {training.local_batch_size: true, training.disable_cuda_graphs: false}
    when: pp > 1
    says: torchtitan 0.3 has no CUDA graphs under a pipeline
    help: set `disable_cuda_graphs=True`
defaults:
  {recompute: selective, runtime.compile_regions: true, workload.seq_len: 2048, job.usual_tokens: 16384,
   job.pipeline_micro_batches: 1}
