# NeMo Automodel 0.7.0, with its FSDP2 strategy.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: [dp_shard, sp]
shards_experts_over_replicas: true
# components/distributed/activation_checkpointing.py
selective: per_op
zero_in_pipeline: 1  # torch/distributed/pipelining/stage.py keeps weights and gradients whole for the step
runtime:
  fused_kernels: false  # components/models/common/utils.py, BackendConfig; or transformers' own
rules:
  - {area: mesh, needs: cfg == 1, help: it has no such axis; give those ranks to `dp`}
  - {area: mesh, needs: etp == 1, help: it keeps each expert whole; give those ranks to `ep`}
  - {area: shape, when: [diffusion == true], needs: family in wan magi2, help: its recipe for this family is not modelled; name another framework}
  # components/distributed/mesh_utils.py
  - area: mesh
    when: [dp_replicate > 1]
    needs: dp_shard > 1
    help: its FSDP2 strategy refuses replicas alone; move ranks to `dp_shard`
  # _transformers/capabilities.py and components/moe/parallelizer.py
  - area: mesh
    when: [family == llama, qk_norm == false, latent_attention == false, shared_experts == 0]
    needs: ep == 1
    help: it spreads only the experts of its own classes, such as Qwen3's and DeepSeek's, and takes Mixtral's from transformers; set `ep` to 1
  - {area: mesh, when: [family == llama4], needs: ep == 1, help: it takes Llama 4 from transformers and does not spread its experts; set `ep` to 1}
  - area: mesh
    when: [diffusion == false, family != gpt, family != llama4, experts > 0]
    needs: tp == 1
    help: its models with experts have no plan for sequence-parallel `tp`; give those ranks to `dp`
  # components/distributed/pipelining/hf_utils.py
  - area: mesh
    when: [tied_embeddings == true]
    needs: pp == 1
    help: it cannot tie weights across stages; give those ranks to `dp`
  - area: mesh
    when: [diffusion == false]
    needs: ulysses == 1
    help: the context parallelism of its language models is a ring; write `ring`
  # _diffusers/auto_diffusion_pipeline.py
  - area: mesh
    when: [diffusion == true]
    needs: ring == 1
    help: diffusers' ring gives wrong gradients, so it refuses one; write `ulysses`
  - area: mesh
    when: [diffusion == true]
    needs: pp * tp == 1
    help: its diffusion recipe has no pipeline, and its `tp` leaves attention whole; give those ranks to `dp` or `ulysses`
  # components/distributed/parallelizer.py
  - area: shape
    when: [pp > 1, ep == 1]
    needs: least_stage_layers > 0
    help: it cannot shard a stage that has no layer; change `stage_layers`, or use fewer stages
  - {area: shape, needs: tp | kv_heads, help: it does not copy KV heads; lower `tp`}
  - area: mesh
    when: [overlap_tp == true, tp > 1]
    needs: tp_sequence_parallel == true
    help: its asynchronous `tp` overlaps the collectives of sequence parallelism; turn that on, or `runtime.overlap_tp` off
  # recipes/llm/train_ft.py
  - area: schedule
    needs: num_micro_batches >= pp
    help: it wants a micro-batch for every stage; lower `micro_batch_size` or `pp`
  - area: schedule
    when: [schedule == gpipe]
    needs: virtual_stages == 1
    help: PyTorch's GPipe runs one stage on a rank; use `interleaved`
  - {area: schedule, needs: schedule != dualpipe_v, help: it lays stages out as a V only for `zero_bubble_v`; write that}
  - {area: schedule, when: [ep > 1], needs: overlap_ep == false, help: it runs no micro-batch beside another's experts; turn `runtime.overlap_ep` off}
offers:
  - offload_activations == false
  # FSDP2 always shards. PyTorch's pipelines keep its weights and gradients whole for the step.
  - zero >= 2 or pp > 1 or dp_shard * sp == 1
  - zero == 1 or pp == 1 or dp_shard * sp == 1
  - zero != 1 or pp > 1
  - recompute in none selective full
  - recompute_layers == all
  # _diffusers: Wan's blocks are always resharded, and recomputed whole or not at all.
  - zero != 2 or diffusion == false
  - recompute != selective or diffusion == false
  # transformers has no plans for GPT-2.
  - pp * tp == 1 or family != gpt
  - sp_mode == strict
  - offload == none
  - offload_optimizer == false
  - hsdp == false
  - schedule != zero_bubble
