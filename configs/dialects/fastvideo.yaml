# hao-ai-lab/FastVideo 2f3d4074. It samples by fastvideo/api/schema.py, and trains by the flags of
# fastvideo/fastvideo_args.py or the YAML of fastvideo/train/utils/config.py.
framework: fastvideo
like: launcher
include: [fastvideo-settings]
programs: [fastvideo, fastvideo.train.entrypoint.train, wan_training_pipeline.py, wan_i2v_training_pipeline.py]
signs: [fastvideo, fastvideo.train.entrypoint.train, --sp-size, --sp_size, --hsdp-shard-dim, --hsdp_shard_dim, --num_latent_t,
        generator.model_path, generator.engine.num_gpus, training.distributed.num_gpus, models.student.init_from]
config_files: [--config]
leaves_to_you: [workload.global_batch]  # Of sampling, where it is the number of prompts.
takes_overrides: true
settings:
  # Sampling. It streams the layers from the host unless told not to, and then ignores FSDP.
  - {name: generate, sets: {workload.kind: denoise}, text: 'fastvideo generate ${CONFIG:+--config "$CONFIG"}'}
  - {name: generator.model_path, is: job.model, only: read}
  - {name: [--model-path, --pretrained-model-name-or-path, models.student.init_from, training.model_path], is: job.model, only: read}
  - name: [generate, generator.model_path]
    sets: {workload.kind: denoise, workload.guidance: true, offload: layerwise, offload_idle: true}
    only: read
  - {name: generator.engine.num_gpus, is: job.world_size, when: kind == denoise}
  - {name: generator.engine.parallelism.sp_size, is: ulysses, when: kind == denoise}
  - name: [generator.engine.offload.dit_layerwise, --dit-layerwise-offload]
    where: {workload.kind: denoise}
    is: offload
    words: {false: none, true: layerwise}
    when: kind == denoise
  - name: [generator.engine.use_fsdp_inference, --use-fsdp-inference]
    where: {layout.offload: none}
    value: true
    sets: {hsdp.replicate: 1}
    when: [kind == denoise, hsdp == true]
  - {name: generator.engine.parallelism.hsdp_replicate_dim, where: {layout.offload: none}, is: hsdp.replicate, with: generator.engine.use_fsdp_inference}
  - {name: generator.engine.parallelism.hsdp_shard_dim, where: {layout.offload: none}, is: hsdp.shard, with: generator.engine.use_fsdp_inference}
  - {name: generator.engine.offload.dit, value: true, when: [kind == denoise, offload_idle == true, hsdp == false], only: write}
  - {name: generator.engine.offload.dit, value: false, when: kind == denoise}
  # Each part has a setting of its own. The text encoder is the largest, so its setting is read.
  - name: [generator.engine.offload.text_encoder, --text-encoder-cpu-offload]
    where: {workload.kind: denoise}
    is: offload_idle
    words: {false: false, true: true}
    when: kind == denoise
  - {name: generator.engine.offload.image_encoder, is: offload_idle, when: [kind == denoise, takes_image == true], only: write}
  - {name: generator.engine.offload.vae, is: offload_idle, when: kind == denoise, only: write}
  - {name: [request.sampling.num_frames, default_request.sampling.num_frames], is: workload.video.frames, when: kind == denoise}
  - {name: [request.sampling.height, default_request.sampling.height], is: workload.video.height, when: kind == denoise}
  - {name: [request.sampling.width, default_request.sampling.width], is: workload.video.width, when: kind == denoise}
  - name: [request.sampling.num_inference_steps, default_request.sampling.num_inference_steps, --num-inference-steps]
    is: workload.steps
    when: kind == denoise
  - {name: [request.sampling.guidance_scale, default_request.sampling.guidance_scale, --guidance-scale], is: workload.guidance, as: above_one}
  - {name: request.sampling.guidance_scale, value: 1, when: [kind == denoise, guidance == false], only: write}
  - {name: [request.sampling.guidance_scale, default_request.sampling.guidance_scale, --guidance-scale], is: job.guidance_scale, only: read}
  - {name: request.sampling.guidance_scale, value: 6, when: [kind == denoise, guidance == true, family == hunyuan_video], only: write}
  - {name: [request.sampling.num_videos_per_prompt, --num-videos-per-prompt], is: micro_batch_size, omit: 1, when: kind == denoise}
  - name: generator.engine.compile.enabled
    value: true
    sets: &compiled {runtime.compile: true, runtime.compile_regions: true}
    when: [kind == denoise, compile == true or compile_regions == true]
  - name: [generator.engine.quantization.transformer_quant, --transformer-quant]
    value: FP8
    sets: {runtime.matmul_dtype: fp8, runtime.weight_dtype: fp8}
    when: [kind == denoise, matmul_dtype == fp8, family == wan]
  - {note: "It needs a config that names the checkpoint and the prompts: set CONFIG, or give --config.", with: generate}

  # Training. It always shards by FSDP2, over all ranks unless told otherwise.
  - {text: "@torchrun@ fastvideo/training/wan_training_pipeline.py", without: generate, when: takes_image == false}
  - {text: "@torchrun@ fastvideo/training/wan_i2v_training_pipeline.py", without: generate, when: takes_image == true}
  - {text: --model-path @model@, without: generate}
  - {text: --pretrained-model-name-or-path @model@, without: generate}
  - {name: --inference-mode, value: false, sets: {workload.kind: train}, without: generate}
  - {name: [--dit-precision, training.dit_precision], value: fp32, without: generate}
  - {name: [--num-latent-t, training.distributed.num_gpus], sets: {hsdp.replicate: 1}, only: read}
  # Its own scripts give this the GPUs of one node, or those of all.
  - {name: --num-gpus, is: job.world_size, without: --nproc-per-node, when: kind == train}
  - {name: training.distributed.num_gpus, is: job.world_size, without: --nproc-per-node, only: read}
  - {name: --num-gpus, is: job.world_size, without: generate, only: write}
  - {name: [--sp-size, training.distributed.sp_size], is: ulysses, without: generate}
  - {name: [--hsdp-replicate-dim, training.distributed.hsdp_replicate_dim], is: hsdp.replicate, without: generate}
  - {name: [--hsdp-shard-dim, training.distributed.hsdp_shard_dim], is: hsdp.shard, without: generate}
  - {name: --hsdp-replicate-dim, is: job.world_size, without: generate, only: write}
  - {name: --hsdp-shard-dim, value: 1, without: generate, only: write}
  - {name: training.distributed.num_gpus, sets: {micro_batch_size: 1, num_micro_batches: 1}, only: read}
  - {name: [--train-batch-size, training.data.train_batch_size], is: micro_batch_size, without: generate}
  - {name: --train-sp-batch-size, is: micro_batch_size, without: generate, only: write}
  - {name: [--gradient-accumulation-steps, training.loop.gradient_accumulation_steps], is: num_micro_batches, without: generate}
  - {name: [--num-latent-t, training.data.num_latent_t], is: job.latent_frames, without: generate}
  - {name: [--num-frames, training.data.num_frames], is: workload.video.frames, without: generate}
  - {name: [--num-height, --height, training.data.num_height], is: workload.video.height, without: generate}
  - {name: [--num-width, --width, training.data.num_width], is: workload.video.width, without: generate}
  # Nothing gives `block_skip` a stride, so it skips none.
  - name: [--enable-gradient-checkpointing-type, models.student.enable_gradient_checkpointing_type,
           training.model.enable_gradient_checkpointing_type]
    is: recompute
    words: {full: full, ops: per_op, block_skip: full, "null": none}
    omit: none
  - {name: --enable-gradient-checkpointing-type, value: ops, when: recompute == selective, only: write}
  - {name: [--max-grad-norm, callbacks.grad_clip.max_grad_norm], is: workload.clip_norm}
  - {name: --enable-torch-compile, value: true, sets: *compiled, when: [kind == train, compile == true or compile_regions == true]}

  # By default it adapts attention alone, where a plan adapts every linear layer of the blocks.
  - {name: --lora-training, value: true, when: lora == true}
  - {name: --lora-rank, is: workload.lora.rank, with: --lora-training}
  - {name: --lora-rank, with: --lora-training, sets: &attention {workload.lora.targets: [to_q, to_k, to_v, to_out.0]}, only: read}
  - name: --lora-target-modules
    with: --lora-training
    is: workload.lora.targets
    as: each_word
    words: &modules {to_q: to_q, to_k: to_k, to_v: to_v, to_out: to_out.0, ffn.fc_in: ffn.net.0.proj, ffn.fc_out: ffn.net.2,
                     fc_in: ffn.net.0.proj, fc_out: ffn.net.2}
  - {name: --lora-target-modules, value: [to_q, to_k, to_v, to_out, ffn.fc_in, ffn.fc_out], with: --lora-training, only: write}
  - {name: models.student.lora.enable, value: true, sets: *attention, only: read}
  - {name: models.student.lora.rank, is: workload.lora.rank, with: models.student.lora.enable, only: read}
  - {name: models.student.lora.target_modules, with: models.student.lora.enable, is: workload.lora.targets, as: each_word, words: *modules, only: read}
  - note: It also requires --data-path, --dataloader-num-workers, --output-dir and --learning-rate.
    without: generate

  # Its sampling scripts of earlier releases give flags.
  - {name: --sp-size, is: ulysses, with: generate, only: read}
  - {name: --num-frames, is: workload.video.frames, with: generate, only: read}
  - {name: --height, is: workload.video.height, with: generate, only: read}
  - {name: --width, is: workload.video.width, with: generate, only: read}
implies:
  # HunyuanVideo's VAE is always in tiles, which all `sp` ranks share.
  - {where: {workload.kind: denoise, job.family: hunyuan_video}, sets: {vae_tiling: true}, products: {vae_parallel: ulysses}}
  - {where: {job.family: hunyuan_video, job.guidance_scale: null}, sets: {workload.guidance: false}, overrides: true}
  # The defaults of a request, in pipelines/basic/*/presets.py.
  - where: {workload.kind: denoise, job.model: [Wan-AI/Wan2.1-T2V-1.3B-Diffusers, Wan-AI/Wan2.1-I2V-14B-480P-Diffusers]}
    sets: {workload.video.frames: 81, workload.video.height: 480, workload.video.width: 832}
  - where: {workload.kind: denoise, job.model: [Wan-AI/Wan2.1-T2V-14B-Diffusers, Wan-AI/Wan2.1-I2V-14B-720P-Diffusers]}
    sets: {workload.video.frames: 81, workload.video.height: 720, workload.video.width: 1280}
  - where: {workload.kind: denoise, job.model: Wan-AI/Wan2.2-TI2V-5B-Diffusers}
    sets: {workload.video.frames: 121, workload.video.height: 704, workload.video.width: 1280, workload.steps: 50}
  - where: {workload.kind: denoise, job.model: hunyuanvideo-community/HunyuanVideo}
    sets: {workload.video.frames: 125, workload.video.height: 720, workload.video.width: 1280, workload.steps: 50}
  - where: {workload.kind: denoise, job.model: [Wan-AI/Wan2.1-T2V-1.3B-Diffusers, Wan-AI/Wan2.1-T2V-14B-Diffusers]}
    sets: {workload.steps: 50}
  - where:
      workload.kind: denoise
      job.model: [Wan-AI/Wan2.1-I2V-14B-480P-Diffusers, Wan-AI/Wan2.1-I2V-14B-720P-Diffusers, Wan-AI/Wan2.2-T2V-A14B-Diffusers,
                  Wan-AI/Wan2.2-I2V-A14B-Diffusers]
    sets: {workload.steps: 40}
refuses:
  - given: {--inference-mode: {not: true}, --dit-precision: null}
    when: [kind == train]
    area: mesh
    says: its training pipelines assert `--dit-precision fp32`, and Wan's default is bf16
    help: add that flag; the transformer still computes in bf16
  - given: {--dit-precision: {not: fp32}}
    when: [kind == train]
    area: mesh
    says: its training pipelines assert `--dit-precision fp32`
    help: write that; the transformer still computes in bf16
defaults: {ring: 1, workload.dtype: bf16}
otherwise: {dp: 1}
