# The settings of FastVideo that no key of a plan follows.
not_modelled:
  - name: [generator.engine.offload.dit, --dit-cpu-offload]
    where: {workload.kind: denoise, layout.offload: none}
    with: generator.engine.use_fsdp_inference
    by_default: true
    instead: keeps FSDP's shards on the GPUs
  - name: [--generator-model-path, --real-score-*, --fake-score-*, --generator-update-interval, --dfake-gen-update-ratio,
           --simulate-generator-forward, --warp-denoising-step, models.teacher.init_from, models.critic.init_from]
    instead: trains one model by one pass, with no teacher or critic
  - {name: method._target_, unless: fastvideo.train.methods.fine_tuning.finetune.FineTuneMethod, instead: trains one model by one pass}
  - {name: models.student._target_, unless: fastvideo.train.models.wan.WanModel, instead: has Wan with full attention}
  - {name: [--dmd-denoising-steps, generator.pipeline.experimental.dmd_denoising_steps], instead: takes its steps from `workload`}
  - {name: [--use-ema, callbacks.ema._target_], instead: keeps no average of the weights}
  - name: [--VSA-sparsity, training.vsa.sparsity, generator.pipeline.experimental.VSA_sparsity]
    unless: 0
    instead: has dense attention
  - name: [--enable-bsa, --moba-config-path, generator.pipeline.experimental.enable_bsa, generator.pipeline.experimental.moba_config_path,
           pipeline.dit_config.*, --pipeline-config-path, generator.pipeline.components.pipeline_config_path]
    instead: has the checkpoint's transformer, with dense attention
  - name: [FASTVIDEO_ATTENTION_BACKEND, --attention-backend, models.student.attention_backend]
    unless: [FLASH_ATTN, TORCH_SDPA, "", null]
    instead: has dense attention in 16 bits
  - {name: [--transformer-quant, generator.engine.quantization.transformer_quant], unless: [FP8, null, none], instead: computes in bf16 or fp8}
  - {name: [generator.engine.quantization.text_encoder_quant, --override-text-encoder-quant], instead: has its text encoders in `dtype`}
  - {name: training.dit_precision, unless: fp32, instead: updates weights in fp32}
  - {name: --dit-precision, where: {workload.kind: denoise}, unless: bf16, instead: has weights in bf16}
  - {name: [--enable-teacache, request.runtime.enable_teacache], instead: runs every block at every step}
  - {name: FASTVIDEO_CFG_GATE_STEP, unless: 1, instead: runs both branches of guidance at every step}
  - {name: [--disable-autocast, generator.engine.disable_autocast], instead: computes in bf16}
  - {name: [request.sampling.batch_cfg], instead: runs the branches of guidance in turn}
  - name: [request.inputs.video_path, request.inputs.refine_from, request.extensions.*,
           request.stage_overrides.*, request.plan.*, generator.pipeline.preset, generator.pipeline.preset_overrides.*, --override-*-cls-name,
           generator.pipeline.components.override_*]
    instead: makes a video from text or from one image, in one stage
  - {name: [--workload-type, generator.pipeline.workload_type, training.data.preprocessed_data_type], unless: [t2v, i2v], instead: makes a video from text or from one image}
  - {name: --mode, unless: [inference, finetuning], instead: samples or fine-tunes}
no_effect:
  # Wan's transformer has no parallel layers, so `tp` splits only the text encoder.
  [--tp-size, "*.tp_size",
   # The loader fixes FSDP's types, and no pipeline reads these.
   --mixed-precision, --master-weight-type, --fsdp-sharding-strategy, --selective-checkpointing, --train-sp-batch-size,
   --multi-phased-distill-schedule, --not-apply-cfg-solver, --num-euler-timesteps, --distill-cfg, --scheduler-type, --linear-*,
   --pred-decay-*, --hunyuan-teacher-disable-cfg,
   # The smaller parts are taken to wait where the text encoder does. Wan's VAE decodes a frame at a time and never in
   # tiles, whatever these say.
   --*-cpu-offload, --pin-cpu-memory, "*.pin_cpu_memory", generator.engine.offload.*_encoder,
   generator.engine.offload.vae, --vae-*, --text-encoder-precision*,
   --image-encoder-precision, --override-text-encoder-*, generator.pipeline.vae_tiling,
   # Files, checkpoints, logs and workers. An adapter is merged into the weights for sampling.
   --*-path, --dit-model-name-or-path, --*-dir, --init-weights-from-safetensors, --revision, --trust-remote-code, --lora-nickname,
   --*checkpointing-steps, --checkpoints-total-limit, --resume-from-checkpoint, --tracker-project-name, --wandb-run-name,
   --distributed-executor-backend, --dist-timeout, "*.dist_timeout", "*enable-stage-verification", generator.revision,
   generator.trust_remote_code, generator.engine.execution_backend, generator.pipeline.components.*, generator.pipeline.preset_version,
   "*.lora_nickname", training.checkpoint.*, training.tracker.*, server.*, streaming.*, models.student.trainable,
   models.student.disable_custom_init_weights, models.student.transformer_override_safetensor,
   # Data and validation.
   --dataloader-num-workers, --group-*, "*training-cfg-rate", "*seed", training.data.data_path*, training.data.dataloader_num_workers,
   --validation-*, --log-validation, --log-visualization, --visualization-steps, callbacks.validation.*, callbacks.grad_clip.*,
   # Hyperparameters.
   --num-train-epochs, "*max-train-steps", --learning-rate, --scale-lr, --lr-*, --min-lr-ratio, --weight-decay, --betas,
   training.optimizer.*, "*weighting-scheme", "*logit-mean", "*logit-std", "*mode-scale", "*precondition-outputs", --lora-alpha,
   models.student.lora.alpha, "*flow-shift", "*embedded-cfg-scale",
   # Requests and output.
   --prompt*, --negative-prompt, --fps, --output-type, "*request.prompt", "*request.negative_prompt", "*request.output.*",
   --image-path, request.inputs.image_path, request.sampling.guidance_scale_2, request.sampling.boundary_ratio,
   --init-weights-from-safetensors-2, request.inputs.prompt_path, "*request.sampling.fps", request.sampling.guidance_rescale, request.sampling.cfg_*, request.runtime.return_*,
   # Read only beside a setting that is followed or refused.
   --torch-compile-kwargs, generator.engine.compile.*,
   --ema-*, callbacks.ema.*, --VSA-*, training.vsa.*, --bsa-*,
   generator.pipeline.experimental.bsa_*, --ltx2-*, method.*, models.teacher.*, models.critic.*, --*-timestep-ratio, --num-frame-per-block,
   --independent-first-frame, --enable-gradient-masking, --gradient-mask-last-n-frames, --validate-cache-structure,
   --same-step-across-blocks, --last-step-only, --context-noise]
