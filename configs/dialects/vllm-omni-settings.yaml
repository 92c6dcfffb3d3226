# vLLM-Omni's own flags that no key of a plan follows.
not_modelled:
  - {name: --cache-backend, unless: none, instead: runs every block at every step}
  - {name: [--diffusion-quantization-config, --diffusion-quantization-config.*, --quantization-config], instead: follows only `--quantization`}
  - {name: --diffusion-kv-cache-dtype, instead: has dense attention in 16 bits}
  - {name: --text-encoder-tp-size, unless: 1, instead: has whole text encoders on every rank}
  - {name: --vae-parallel-mode, unless: tile, instead: shares a VAE by its tiles}
  - {name: --diffusion-attention-backend, unless: [FLASH_ATTN, TORCH_SDPA, CUDNN_ATTN], instead: has dense attention in 16 bits}
  - {name: [--diffusion-attention-config, --diffusion-attention-config.*, -dac, -dac.*], instead: has dense attention in 16 bits}
  - {name: --allgather-degree, unless: 1, instead: splits tokens only by `ring` and `ulysses`}
  - {name: [--diffusion-offload-config, --diffusion-offload-config.*], instead: follows only the `--enable-*-offload` flags}
  - {name: --dlo-resident-layers, unless: 0, instead: streams every block}
  - {name: [--deploy-config, --strategy-config, --stage-configs-path, --stage-overrides, --stage-id], instead: has one stage with the layout of the flags}
  - {name: --omni-dp-size-local, unless: 1, instead: has one server}
  - {name: [--model-class-name, --custom-pipeline-args, --diffusers-*-kwargs, --task-type], instead: runs the checkpoint's own pipeline from text}
  - {name: --diffusion-load-format, unless: default, instead: runs the checkpoint's own pipeline from text}
  - {name: --lora-path, instead: serves no adapters}
  - {name: --default-sampling-params, instead: takes the video and the steps from `workload`}
no_effect:
  # Requests, the sampler's constants and output.
  [--prompt, --negative-prompt, --output, --fps, --flow-shift, --boundary-ratio, --guidance-scale-high, --image,
   --max-generated-image-size, --diffusion-streaming-output,
   --video-output-transport, --step-execution, --request-batch-max-wait-ms, --no-guardrails,
   # Loading, workers and profiles.
   --disable-multithread-weight-load, --enable-broadcast-weight-load, --num-weight-load-threads, --host-weight-runtime-*,
   --dlo-host-registration-limit-gib, --worker-backend, --ray-address, --omni-*, -oma, -omp, -ora, --replica-id, --shm-threshold-bytes,
   --enable-*-profiler, --enable-orch-monitor, --enable-cache-dit-summary,
   # The VAE's kernels, and one sample at a time, as a plan decodes.
   --vae-fast-path, --vae-use-slicing, --auxiliary-text-encoder,
   # Other kinds of model.
   --forced-aligner*, --tts-*, --*async-chunk,
   # The same work by other kernels, and a default.
   --diffusion-compile-granularity, --*diffusion-compile-dynamic, --fa-deterministic, --*ulysses-a2a-permute, --dlo-use-allgather,
   # Read only beside a flag that is refused.
   --cache-config, --force-cutlass-fp8, --fastvideo-vsa-topk, --diffusion-kv-cache-skip-*]
