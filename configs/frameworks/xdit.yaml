# xdit-project/xDiT 175e0bfe, with feifeibear/long-context-attention 56118e0d. What it offers for a
# model is what that model's runner declares, in xfuser/model_executor/models/runner_models.
orders: [[dp, cfg, pp, sp, tp]]
zero_axes: [dp_shard, sp]
guides_in_turn: [wan, flux, qwen_image, hunyuan_video]  # as diffusers' pipelines do
rules:
  - {area: mesh, needs: family in wan flux qwen_image hunyuan_video, help: it has no runner for this family; name another framework}
  - {area: mesh, when: [diffusion == true], needs: kind == denoise, help: "it only samples; write `kind: denoise`, or name a framework that trains"}
  - {area: mesh, needs: cfg <= 2, help: give the other ranks to `sp` or `dp`}
  - area: mesh
    when: [sp > 1]
    needs: tp == 1
    help: it cuts its ring and Ulysses groups from consecutive ranks, which are then the `tp` groups, and attention mixes different heads without an error; use `tp` or `sp`, not both
  - {area: mesh, needs: zero == 0 or hsdp == true, help: it shards weights only over a grid of consecutive ranks; write `hsdp`}
  - {area: shape, needs: ulysses | heads, help: it does not pad heads; move ranks to `ring`}

  - area: mesh
    needs: tp == 1
    help: its runners for these models raise on tensor parallelism; give those ranks to `ulysses` or `ring`
  - area: mesh
    when: [family != flux]
    needs: pp == 1
    help: its runner for this model raises on PipeFusion; give those ranks to `ulysses` or `ring`
  - area: mesh
    when: [family == flux]
    needs: pp == 1
    warns: true
    help: PipeFusion sends patches with the last step's keys and values, and is costed as a plain pipeline, which is slower
  - area: mesh
    when: [takes_image == false]
    needs: cfg == 1
    help: only Wan's runner for image to video splits the branches, and with the others both halves compute the same; give those ranks to `ulysses` or `ring`
  - area: mesh
    when: [family in flux hunyuan_video]
    needs: guidance == false
    help: its runner tells this model the scale, and runs one branch; remove `guidance`
  - area: mesh
    when: [family == hunyuan_video]
    needs: hsdp == false
    help: its runner for HunyuanVideo raises on `--fully_shard_degree`; remove `hsdp`
  - area: shape
    when: [diffusion == true]
    needs: sp | seq_len
    help: it pads the tokens, and attention does not mask the padding; change `sp`, or the height and the width
  - {area: mesh, when: [diffusion == true, pp == 1], needs: dtype == bf16, help: its runners load bf16 alone; remove `dtype`}
  - area: mesh
    when: [family == wan]
    needs: hidden in 3072 5120
    warns: true
    help: Wan's 1.3B has no runner, and needs your own script around `xFuserWanTransformer3DWrapper`
  - area: mesh
    when: [vae_parallel > 1]
    needs: family in wan flux
    help: only its runners for Wan and FLUX split the VAE; remove `vae_parallel`
  - area: mesh
    when: [vae_parallel > 1]
    needs: vae_parallel == cfg * pp * sp * tp
    help: all ranks that make one sample share its VAE, or none do; change `vae_parallel`
offers:
  - dp_replicate == 1
  - pp == 1
  - zero in 0 3
  - sp_mode == strict
  - offload == none
  # `--fully_shard_degree` takes the text encoder along, and leaves no module for diffusers to move.
  - shard_encoders == hsdp
  - offload_idle == false or hsdp == false
