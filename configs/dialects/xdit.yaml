# xdit-project/xDiT 175e0bfe: xfuser/config/args.py, for its runner and for its examples.
framework: xdit
like: launcher
include: [xdit-settings]
programs: [xdit, xfuser.runner]
signs: [xdit, xfuser.runner, --ulysses_degree, --ring_degree, --pipefusion_parallel_degree, --use_cfg_parallel,
        --data_parallel_degree, --tensor_parallel_degree, --fully_shard_degree]
engine_decides: [tp_sequence_parallel, micro_batch_size, num_micro_batches]
leaves_to_you: [workload.global_batch]
settings:
  - {name: xfuser.runner, text: '@torchrun@ -m xfuser.runner', when: hidden in 3072 5120}
  - {text: '@torchrun@ "${SCRIPT:?}"', without: xfuser.runner}
  - {text: --model @model@}
  - {name: --model, is: job.model, only: read}
  # The runner's short names.
  - {name: --model, value: Wan2.1-T2V, sets: {job.model: Wan-AI/Wan2.1-T2V-14B-Diffusers}, only: read}
  - {name: --model, value: Wan2.2-T2V, sets: {job.model: Wan-AI/Wan2.2-T2V-A14B-Diffusers}, only: read}
  - {name: --model, value: Wan2.2-I2V, sets: {job.model: Wan-AI/Wan2.2-I2V-A14B-Diffusers}, only: read}
  - name: --model
    value: Wan2.2-Distilled-I2V
    sets: {job.model: Wan-AI/Wan2.2-I2V-A14B-Diffusers, workload.guidance: false, workload.steps: 4}
    only: read
  - {name: --model, value: Wan2.1-I2V, sets: {job.model: Wan-AI/Wan2.1-I2V-14B-720P-Diffusers}, only: read}
  - {name: --model, value: Wan2.2-TI2V, sets: {job.model: Wan-AI/Wan2.2-TI2V-5B-Diffusers}, only: read}
  - {name: --task, value: t2v, when: [family == wan, hidden == 3072]}
  - {name: --data_parallel_degree, is: dp}
  - {name: --use_cfg_parallel, sets: {cfg: 2}}
  - {name: --pipefusion_parallel_degree, is: pp}
  - {name: --attn_layer_num_for_pp, is: stage_layers}
  - {name: --ring_degree, is: ring}
  - {name: --ulysses_degree, is: ulysses}
  - {name: --tensor_parallel_degree, is: tp}
  - {name: --fully_shard_degree, is: hsdp.shard}
  - {name: --fully_shard_degree, sets: {shard_encoders: true}, only: read}
  - {name: --no_reshard_after_forward, sets: {reshard: false}, with: --fully_shard_degree}
  - {name: --enable_model_cpu_offload, sets: {offload_idle: true}}
  - {name: --enable_tiling, sets: {vae_tiling: true}}
  - {name: --use_parallel_vae, sets: {job.parallel_vae: true}, when: vae_parallel > 1}
  - {name: --batch_size, is: micro_batch_size, omit: 1}
  - {name: --num_frames, is: workload.video.frames}
  - {name: --height, is: workload.video.height}
  - {name: --width, is: workload.video.width}
  - {name: --height, is: workload.image.height, only: write}
  - {name: --width, is: workload.image.width, only: write}
  - {name: --max_sequence_length, is: job.text_len, only: read}
  - {name: --max_sequence_length, is: workload.text_len, when: family == flux, only: write}
  - {name: --num_inference_steps, is: workload.steps}
  - {name: --guidance_scale, is: workload.guidance, as: above_one}
  - {name: --guidance_scale, is: job.guidance_scale, only: read}
  - {name: --guidance_scale, value: 1, when: [guidance == false, family == wan], only: write}
  - {name: --guidance_scale, value: 4, when: [guidance == true, family == qwen_image], only: write}
  - {note: "Qwen-Image guides only if --negative_prompt is given.", when: [guidance == true, family == qwen_image]}
  - name: --attention_backend
    is: runtime.attention
    words: {flash: flash2, flash_3: flash3, sdpa_math: standard, sdpa_flash: flash2, sdpa: flash2}
  - name: --use_torch_compile
    sets: {runtime.compile: true, runtime.compile_regions: true}
    when: compile == true or compile_regions == true
  - {name: --use_fp8_gemms, sets: {runtime.matmul_dtype: fp8, runtime.weight_dtype: fp8}, when: matmul_dtype == fp8}
  - name: --use_fp4_gemms
    sets: {runtime.matmul_dtype: nvfp4, runtime.weight_dtype: nvfp4}
    when: [matmul_dtype == nvfp4, family == wan]
    guess: every block is in four bits, though its runner keeps the first and the last ones in fp8
  - note: "Its runner takes a registered name as the model, and no path: Wan2.1-T2V, Wan2.1-I2V, Wan2.2-T2V, Wan2.2-I2V
      or Wan2.2-TI2V."
    when: [family == wan, hidden in 3072 5120]
  - {note: "Its runner takes a registered name as the model, and no path: FLUX.1-dev, Qwen-Image or HunyuanVideo.", when: family != wan}
  - {note: "Give --input_images the first frame.", when: takes_image == true}
  - {note: "Give --prompt one prompt for each sample."}
implies:
  # DistVAE splits the rows. The runners of the other models take the flag, and do nothing with it.
  - {where: {job.parallel_vae: true, job.family: [wan, flux, null]}, sets: {vae_tiling: false}, products: {vae_parallel: cfg * pp * sp * tp}}
  # These are told the scale, and have one branch.
  - {where: {job.family: [flux, hunyuan_video]}, sets: {workload.guidance: false}, overrides: true}
  - {where: {job.family: qwen_image, job.guidance_scale: null}, sets: {workload.guidance: false}, overrides: true}
  - {where: {job.family: flux}, products: {workload.text_len: job.text_len}}
  # Each runner's `DefaultInputValues`.
  - where: {job.family: wan, job.hidden: 5120}
    sets: {workload.video.frames: 81, workload.video.height: 720, workload.video.width: 1280, workload.steps: 40}
  - where: {job.family: wan, job.hidden: 3072}
    sets: {workload.video.frames: 121, workload.video.height: 736, workload.video.width: 1280, workload.steps: 50}
  - where: {job.family: hunyuan_video}
    sets: {workload.video.frames: 129, workload.video.height: 720, workload.video.width: 1280, workload.steps: 50}
  - {where: {job.family: flux}, sets: {workload.video.height: 1024, workload.video.width: 1024, workload.steps: 50}}
  - {where: {job.family: qwen_image}, sets: {workload.video.height: 928, workload.video.width: 1664, workload.steps: 50}}
defaults: {dp: 1, ring: 1, ulysses: 1, workload.kind: denoise, workload.guidance: true, workload.dtype: bf16}
