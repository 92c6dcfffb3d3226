# vLLM-Omni 0.30.0: vllm_omni/entrypoints/cli/serve.py.
framework: vllm-omni
like: launcher
include: [vllm-settings, vllm-omni-settings]
programs: [vllm-omni]
signs: [vllm, vllm-omni, --omni, --tensor-parallel-size, --pipeline-parallel-size,
        --data-parallel-size, --max-model-len, --usp, --ulysses-degree, --ring-degree,
        --cfg-parallel-size, --use-hsdp]
config_files: [--config]
has_one_node: true
spare_layers: before_last
engine_decides: [tp_sequence_parallel, micro_batch_size, num_micro_batches]
# Each request gives these.
leaves_to_you: [workload.global_batch, workload.video, workload.image, workload.seq_len, workload.steps, workload.guidance]
settings:
  - {text: vllm serve @model@}
  - {name: --omni}
  - {name: [--model, serve], is: job.model, only: read}
  - {name: [--model, serve], sets: {workload.guidance: true}, only: read}
  - {name: --num-gpus, is: job.world_size}
  - {name: [--tensor-parallel-size, -tp], is: tp}
  - {name: [--pipeline-parallel-size, -pp], is: pp, omit: 1}
  - {name: VLLM_PP_LAYER_PARTITION, is: stage_layers, as: commas}
  - {name: [--data-parallel-size, -dp], is: dp, when: dp > 1}
  - {name: --cfg-parallel-size, is: cfg}
  - {name: [--ring-degree, --ring], is: ring}
  - {name: [--ulysses-degree, --usp], is: ulysses}
  - {name: --ulysses-mode, is: sp_mode, words: {advanced_uaa: uaa, strict: strict}, omit: strict}
  - {name: [--enable-expert-parallel, -ep], sets: {job.experts_span_stage: true}, when: ep > 1}
  - {name: --use-hsdp, sets: {hsdp.replicate: 1, zero: 3}, when: hsdp == true}
  - {name: --hsdp-replicate-size, is: hsdp.replicate, with: --use-hsdp}
  - {name: --hsdp-shard-size, is: hsdp.shard, with: --use-hsdp}
  # MAGI-2 takes the plain flag on one GPU only. The distributed one, without its gather, does the same.
  - {name: --enable-layerwise-offload, sets: {offload: layerwise}, when: [offload == layerwise, family != magi2 or world_size == 1]}
  - name: --enable-distributed-layerwise-offload
    sets: {offload: layerwise_allgather}
    when: offload != none
    without: --enable-layerwise-offload
  - {name: --dlo-no-use-allgather, sets: {offload: layerwise}, with: --enable-distributed-layerwise-offload}
  # Either kind of layer-wise offload wins over this flag.
  - {name: --enable-cpu-offload, sets: {offload_idle: true}, where: {offload: null}}
  - {name: --vae-use-tiling, sets: {vae_tiling: true}}
  - {name: --vae-patch-parallel-size, is: vae_parallel, omit: 1}
  - name: --enforce-eager
    sets: {runtime.compile: false, runtime.compile_regions: false}
    when: compile == false or compile_regions == false
  - name: &quantization [--quantization, -q, --diffusion-quantization-config.method]
    is: runtime.weight_dtype
    words: {fp8: fp8, int8: int8, bitsandbytes: nf4}
  # It multiplies in fp8 where the GPU can.
  - {name: *quantization, value: fp8, sets: {runtime.matmul_dtype: fp8}, only: read}
  - {name: --dtype, is: workload.dtype, words: {bfloat16: bf16, float16: fp16, half: fp16, float32: fp32, float: fp32, auto: bf16}, omit: bf16}
  # Its offline examples take the request as flags too.
  - {name: --num-frames, is: workload.video.frames, only: read}
  - {name: --height, is: workload.video.height, only: read}
  - {name: --width, is: workload.video.width, only: read}
  - {name: --num-inference-steps, is: workload.steps, only: read}
  - {name: --guidance-scale, is: workload.guidance, as: above_one, only: read}
implies:
  # FLUX is told the scale.
  - {where: {job.family: flux, cfg: 1}, sets: {workload.guidance: false}, overrides: true}
refuses:
  - given: {--enable-layerwise-offload: true}
    when: [family == magi2, world_size > 1]
    area: mesh
    says: MAGI-2 takes `--enable-layerwise-offload` on one GPU only
    help: use `--enable-distributed-layerwise-offload --dlo-no-use-allgather`
  - given: {--enable-layerwise-offload: true, --enable-distributed-layerwise-offload: true}
    when: [family == magi2]
    area: mesh
    says: MAGI-2 takes only one of `--enable-layerwise-offload` and `--enable-distributed-layerwise-offload`
    help: keep the first on one GPU, and the second on more
  - given: {--enable-cpu-offload: true, --enable-layerwise-offload: false}
    when: [family == magi2]
    area: mesh
    says: MAGI-2 takes `--enable-cpu-offload` only beside `--enable-layerwise-offload`
    help: remove it; MAGI-2 keeps its other parts on the host anyway
  - given: {--use-hsdp: true, --hsdp-shard-size: null}
    when: [cfg * sp == 1]
    area: mesh
    says: "`--use-hsdp` alone needs `--hsdp-shard-size`"
    help: give the number of GPUs that share the weights
  - given: {--use-hsdp: true, --data-parallel-size: {not: 1}}
    area: mesh
    says: "`--use-hsdp` does not go with `--data-parallel-size`"
    help: give those ranks to `--usp`
defaults: {ring: 1, ulysses: 1, zero: 0, workload.kind: denoise}
otherwise: {dp: 1}
