# hao-ai-lab/FastVideo 2f3d4074. Only its HSDP grid shards weights.
orders: [[pp, dp, cfg, sp, tp]]
zero_axes: []
sp_mode: pad
tiles_vae_of: [hunyuan_video]  # models/vaes/common.py; Wan's VAE has a `decode` of its own
selective: per_op
rules:
  - {area: mesh, needs: family in wan hunyuan_video, help: its pipelines for Wan and HunyuanVideo alone are modelled; name another framework}
  - {area: mesh, when: [family == hunyuan_video], needs: kind == denoise, help: it has no training pipeline for HunyuanVideo; name another framework}
  - area: mesh
    when: [family == wan]
    needs: vae_tiling == false
    help: it decodes Wan's latent a frame at a time, and never in tiles; remove `vae_tiling`
  - {area: mesh, when: [family == wan], needs: vae_parallel == 1, help: every rank decodes all of Wan's latent; remove `vae_parallel`}
  - {area: mesh, needs: shard_encoders == false, help: its HSDP shards only the transformers; remove `shard_encoders`}
  - {area: mesh, needs: dtype == bf16, help: its transformer computes in bf16 whatever `--mixed-precision` says; remove `dtype`}
  - area: mesh
    needs: tp == 1
    help: its `tp` groups lie over the same ranks as `sp` and serve the text encoder; give those ranks to `ulysses`
  - area: mesh
    needs: pp * cfg * ring == 1
    help: its mesh has only `dp` and `ulysses`; give those ranks to one of them
  - area: mesh
    needs: zero == 0 or hsdp == true
    help: it shards weights only over its HSDP grid; write `hsdp`
  - {area: shape, needs: ulysses | heads, help: it pads tokens but not heads; change `ulysses`}
  - area: mesh
    when: [kind == denoise]
    needs: dp_shard * dp_replicate == 1
    warns: true
    help: it sends each request to all its workers, so every `dp` rank makes the same video; give those ranks to `ulysses`
offers:
  - offload_activations == false
  - dp_shard == 1 or kind == train
  - dp_replicate == 1
  - ep == 1
  - zero in 0 3
  - sp_mode == pad
  - recompute in none full per_op
  - recompute_layers == all
  - offload == none or kind == denoise
  - offload != layerwise_allgather
  - offload_optimizer == false
  - micro_batch_size == 1 or kind == train
  - vae_tiling == true or family == wan
  - vae_parallel == ulysses or family == wan
