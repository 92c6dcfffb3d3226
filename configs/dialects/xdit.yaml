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
  - {name: xfuser.runner, text: '@torchrun@ -m xfuser.runner', when: hidden == 5120}
  - {text: '@torchrun@ "${SCRIPT:?}"', without: xfuser.runner}
  - {text: --model @model@}
  - {name: --model, is: job.model, only: read}
  # The runner's short names.
  - {name: --model, value: Wan2.1-T2V, sets: {job.model: Wan-AI/Wan2.1-T2V-14B-Diffusers}, only: read}
  - {name: --model, value: Wan2.2-T2V, sets: {job.model: Wan-AI/Wan2.2-T2V-A14B-Diffusers}, only: read}
  - {name: --model, value: Wan2.2-I2V, sets: {job.model: Wan-AI/Wan2.2-I2V-A14B-Diffusers}, only: read}
  - {name: --model, value: Wan2.2-Distilled-I2V, sets: {job.model: Wan-AI/Wan2.2-I2V-A14B-Diffusers}, only: read}
  - name: --model
    where: {job.model: Wan-AI/Wan2.1-T2V-14B-Diffusers}
    sets: {workload.video.frames: 81, workload.video.height: 720, workload.video.width: 1280, workload.steps: 40}
    only: read
  - {name: --data_parallel_degree, is: dp}
  - {name: --use_cfg_parallel, sets: {cfg: 2}}
  - {name: --pipefusion_parallel_degree, is: pp}
  - {name: --attn_layer_num_for_pp, is: stage_layers}
  - {name: --ring_degree, is: ring}
  - {name: --ulysses_degree, is: ulysses}
  - {name: --tensor_parallel_degree, is: tp}
  - {name: --fully_shard_degree, is: hsdp.shard}
  - {name: --batch_size, is: micro_batch_size, omit: 1}
  - {name: --num_frames, is: workload.video.frames}
  - {name: --height, is: workload.video.height}
  - {name: --width, is: workload.video.width}
  - {name: --num_inference_steps, is: workload.steps}
  - {name: --guidance_scale, is: workload.guidance, as: above_one}
  - {name: --guidance_scale, value: 1, when: guidance == false, only: write}
  - name: --attention_backend
    is: runtime.attention
    words: {flash: flash2, flash_3: flash3, sdpa_math: standard, sdpa_flash: flash2, sdpa: flash2}
  - {name: --use_torch_compile, sets: {runtime.compile_regions: true}}
  - {name: --use_fp8_gemms, sets: {runtime.matmul_dtype: fp8}}
  - {note: "Its runner takes a registered name as the model, and no path: Wan2.1-T2V.", when: hidden == 5120}
  - {note: "Give --prompt one prompt for each sample."}
defaults: {dp: 1, ring: 1, ulysses: 1, workload.kind: denoise, workload.guidance: true, workload.dtype: bf16}
