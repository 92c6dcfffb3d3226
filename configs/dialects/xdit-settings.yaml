# The flags of xDiT that no key of a plan follows.
not_modelled:
  - {name: [--use_teacache, --use_fbcache], instead: runs every block at every step}
  - {name: [--use_fast_attn, --use_cache, --use_hybrid_attn_schedule, --use_ssta_sparse_text_to_image, --use_spargeattn_head_balance],
     instead: has dense attention in 16 bits}
  - {name: --cross_attention_backend, unless: [flash, flash_3, sdpa, sdpa_flash, cudnn], instead: has dense attention in 16 bits}
  - {name: [--use_int8_gemms, --use_hybrid_gemm_schedule], instead: "multiplies in one of bf16, fp8 and nvfp4"}
  - {name: --use_fp8_t5_encoder, instead: has its text encoders in `dtype`}
  - {name: --use_onediff, instead: runs PyTorch's kernels}
  - {name: --enable_sequential_cpu_offload, instead: keeps the transformer on the GPUs}
  - {name: --memory_efficient_sharding, instead: gathers each block ahead of its use}
  - {name: --shard_dit, instead: shards weights only by `hsdp`}
  - {name: --num_pipeline_patch, instead: sends whole samples through a pipeline}
  - {name: [--vae_parallel_size, --dit_parallel_size], unless: 0, instead: gives every rank to the transformer}
  - {name: --task, unless: [t2v, i2v], instead: makes a video from text or from one image}
no_effect:
  # Requests, files and the sampler's constants.
  - --prompt
  - --negative_prompt
  - --dataset_path
  - --seed
  - --flow_shift
  - --output_*
  - --download-dir
  - --trust-remote-code
  - --resize_input_images
  - --no_use_resolution_binning
  - --guidance_scale_2
  - --input_images
  - --img_file_path
  - --distilled_transformer*
  # Timing and profiling.
  - --warmup_*
  - --num_iterations
  - --profile*
  # Ray starts the same ranks.
  - --use_ray
  - --ray_world_size
  # The VAE's kernels; one sample at a time, as a plan decodes; and a flag that nothing reads.
  - --use_vae_channels_last_format
  - --enable_slicing
  - --shard_t5_encoder
  # Read only beside a flag that is refused.
  - --split_scheme
  - --n_calib
  - --threshold
  - --window_size
  - --coco_path
  - --hybrid_attn_*
  - --num_hybrid_*
  - --fp8_precision_override_*
  - --spargeattn_*
  - --no-spargeattn_reorder_sequence
  - --use_spargeattn_static_block_mask
  - --no-use_spargeattn_static_block_mask
