# vLLM-Omni 0.30.0, with the groups of 66b9ad28: vllm_omni/diffusion/data.py, and for MAGI-2
# `_validate_native_topology`.
orders: [[dp, cfg, pp, sp, tp]]
zero_axes: [dp_shard, sp]
guides_in_turn: [wan, flux, qwen_image, hunyuan_video]  # CFGParallelMixin.predict_noise_maybe_with_cfg
upcasts_vae: false  # pipeline_wan2_2.py loads it in the type of the transformer
runtime: {compile: true, compile_regions: true}
rules:
  - {area: mesh, needs: family in wan magi2 flux qwen_image, help: "its diffusion engine has no pipeline for this family; name `vllm` for a language model, or `xdit` for HunyuanVideo 1.0"}
  - {area: mesh, needs: cfg <= 3, help: give the other ranks to `sp` or `dp`}
  - area: mesh
    when: [hsdp == true]
    needs: dp == 1
    help: it refuses HSDP beside data parallelism; give those ranks to `sp`, or remove `hsdp`
  - area: mesh
    needs: ep == 1 or ep == ranks_per_stage
    help: its expert parallelism is off, or takes every rank of a stage; change `ep`
  - area: shape
    when: [ulysses > 1, sp_mode != uaa]
    needs: ulysses * tp | kv_heads
    help: it does not copy KV heads; lower `ulysses`, or set `sp_mode` to `uaa`
  - area: mesh
    when: [diffusion == true]
    needs: kind == denoise
    help: "it only samples; write `kind: denoise`, or name a framework that trains"
  - {area: mesh, needs: zero == 0 or hsdp == true, help: it shards weights only over its HSDP grid; write `hsdp`}
  - area: shape
    when: [family == wan, sp_mode == pad]
    needs: sp | seq_len
    help: it pads the tokens, and attention does not mask the padding; set `sp_mode` to `uaa`
  - area: mesh
    when: [family in flux qwen_image]
    needs: pp == 1
    help: it does not cut this transformer into stages; give those ranks to `tp`
  - area: mesh
    when: [family == flux]
    needs: sp == 1
    help: its FLUX has no `_sp_plan`, so every rank would compute all tokens; give those ranks to `tp`
  - {area: mesh, when: [family == flux], needs: vae_parallel == 1, help: its FLUX has diffusers' plain VAE; remove `vae_parallel`}
  - {area: mesh, needs: shard_encoders == false, help: its HSDP shards only the transformers; remove `shard_encoders`}
  - area: mesh
    when: [offload != none, family != magi2]
    needs: offload_idle == false
    help: it has one kind of offload at a time, and the layer-wise one wins; remove `offload_idle`

  - area: mesh
    when: [family == magi2, vae_parallel > 1]
    needs: vae_parallel == world_size
    help: all ranks share MAGI-2's VAE, or none do; change `vae_parallel`
  - {area: shape, when: [family == magi2], needs: ulysses * tp | heads, help: lower `ulysses` or `tp`}
  - {area: shape, when: [family == magi2], needs: tp | expert_heads, help: lower `tp`}
  - area: mesh
    when: [family == magi2]
    needs: pp * ring == 1
    help: give those ranks to `ulysses`
  - {area: mesh, when: [family == magi2], needs: cfg != 3, help: MAGI-2 has two branches; use 2}
  - area: mesh
    when: [family == magi2, dp > 1]
    needs: offload != none
    help: MAGI-2's replicas run only with layer-wise offload; set `offload`
  - area: mesh
    when: [family == magi2, dp > 1]
    needs: tp * cfg == 1
    help: give those ranks to `ulysses`
  - area: mesh
    when: [family == magi2, offload == layerwise_allgather]
    needs: dp > 1
    help: use `layerwise`
  - area: mesh
    when: [family == magi2]
    needs: world_size in 1 4 8
    help: it refuses to start MAGI-2 on any other number of GPUs
  - area: mesh
    when: [family == magi2, world_size == 1]
    needs: offload == layerwise
    help: it starts MAGI-2 on one GPU only with layer-wise offload; set `offload`
  - area: shape
    when: [family == magi2]
    needs: latent_frames == 32
    warns: true
    help: "it takes only requests for 125 frames, which are 32 in the latent; write `video: {frames: 125, height: 512, width: 896}`"
offers:
  - dp_replicate == 1
  - zero in 0 3
  - schedule == 1f1b
  - sp_mode != pad
  - tp_sequence_parallel == false or tp == 1
  - micro_batch_size == 1
  - vae_tiling == true or vae_parallel == 1
