# hao-ai-lab/FastVideo 2f3d4074: fastvideo/fastvideo_args.py for training, fastvideo/api/schema.py for sampling.
framework: fastvideo
like: launcher
signs: [fastvideo, --sp-size, --sp_size, --hsdp-shard-dim, --hsdp_shard_dim, --num_latent_t,
        generator.model_path, generator.engine.num_gpus, training.distributed.num_gpus]
settings:
  - {name: generate, sets: {workload.kind: denoise}, text: 'fastvideo generate --config "${CONFIG:?}"'}
  - {name: generator.model_path, is: job.model, only: read}
  - {name: generator.model_path, sets: {workload.kind: denoise}, only: read}
  - {name: generator.engine.num_gpus, is: job.world_size, when: kind == denoise}
  - {name: generator.engine.parallelism.sp_size, is: ulysses, when: kind == denoise}
  - {name: generator.engine.use_fsdp_inference, value: true, sets: {hsdp.replicate: 1}, when: [kind == denoise, hsdp == true]}
  - {name: generator.engine.parallelism.hsdp_replicate_dim, is: hsdp.replicate, with: generator.engine.use_fsdp_inference}
  - {name: generator.engine.parallelism.hsdp_shard_dim, is: hsdp.shard, with: generator.engine.use_fsdp_inference}
  - {name: generator.engine.offload.dit_layerwise, is: offload, words: {false: none, true: layerwise}, when: kind == denoise}
  - {name: request.sampling.num_frames, is: workload.video.frames, when: kind == denoise}
  - {name: request.sampling.height, is: workload.video.height, when: kind == denoise}
  - {name: request.sampling.width, is: workload.video.width, when: kind == denoise}
  - {name: request.sampling.num_inference_steps, is: workload.steps, when: kind == denoise}
  - {name: request.sampling.guidance_scale, is: workload.guidance, as: above_one}

  - {text: "@torchrun@ fastvideo/training/wan_training_pipeline.py", without: generate}
  - {text: --model-path @model@, without: generate}
  - {text: --pretrained-model-name-or-path @model@, without: generate}
  - {name: [--model-path, models.student.init_from], is: job.model, only: read}
  - {name: --inference-mode, value: false, sets: {workload.kind: train}, without: generate}
  # Its own scripts give this the GPUs of one node, or those of all.
  - {name: [--num-gpus, training.distributed.num_gpus], is: job.world_size, without: --nproc-per-node, when: kind == train}
  - {name: --num-gpus, is: job.world_size, without: generate, only: write}
  - {name: training.distributed.num_gpus, sets: {ulysses: 1}, only: read}
  - {name: [--sp-size, training.distributed.sp_size], is: ulysses, without: generate}
  - {name: [--tp-size, training.distributed.tp_size], value: 1, without: generate}
  - {name: [--hsdp-replicate-dim, training.distributed.hsdp_replicate_dim], is: hsdp.replicate, without: generate}
  - {name: [--hsdp-shard-dim, training.distributed.hsdp_shard_dim], is: hsdp.shard, without: generate}
  - {name: --hsdp-replicate-dim, is: job.world_size, without: generate, only: write}
  - {name: --hsdp-shard-dim, value: 1, without: generate, only: write}
  - {name: [--train-batch-size, training.data.train_batch_size], is: micro_batch_size, without: generate}
  - {name: --train-sp-batch-size, is: micro_batch_size, without: generate, only: write}
  - {name: [--gradient-accumulation-steps, training.loop.gradient_accumulation_steps], is: num_micro_batches, without: generate}
  - {name: [--num-latent-t, training.data.num_latent_t], is: job.latent_frames, without: generate}
  - {name: [--num-frames, training.data.num_frames], is: workload.video.frames, without: generate}
  - {name: [--num-height, --height, training.data.num_height], is: workload.video.height, without: generate}
  - {name: [--num-width, --width, training.data.num_width], is: workload.video.width, without: generate}
  - name: [--enable-gradient-checkpointing-type, training.model.enable_gradient_checkpointing_type]
    is: recompute
    words: {full: full, ops: selective}
  - {name: --max-grad-norm, is: workload.clip_norm}
  - {name: --mixed-precision, is: workload.dtype, words: {bf16: bf16, fp16: fp16, "no": fp32}, without: generate}
  - {name: --lora-rank, is: workload.lora.rank}
  - {name: --lora-training, value: true, with: --lora-rank}
  - {name: --dit-layerwise-offload, is: offload, words: {false: none, true: layerwise}, only: read}

  # Its sampling scripts of earlier releases give flags.
  - {name: --num-inference-steps, is: workload.steps, only: read}
  - {name: --sp-size, is: ulysses, with: generate, only: read}
  - {name: --num-frames, is: workload.video.frames, with: generate, only: read}
  - {name: --height, is: workload.video.height, with: generate, only: read}
  - {name: --width, is: workload.video.width, with: generate, only: read}
  - {name: --guidance-scale, is: workload.guidance, as: above_one, with: generate, only: read}
not_modelled:
  - {name: [--tp-size, training.distributed.tp_size], unless: 1, instead: has no tensor parallelism}
defaults: {ring: 1}
otherwise: {dp: 1}
