# What the recipes of NeMo's speech language models (examples/speechlm2) have in common, whichever
# strategy they train with. planner/interop/derive_speech.cpp makes a model of `job.audio`.
leaves_to_you: [workload.seq_len, workload.audio_seconds, workload.frozen, workload.lora]
settings:
  - {name: model.pretrained_llm, is: job.model, only: read}
  - {name: model.pretrained_llm, sets: {job.audio.family: fastconformer}, only: read}
  - {name: model.perception.encoder.n_layers, is: job.audio.layers, only: read}
  # The defaults of ConformerEncoder.
  - name: model.perception.encoder.n_layers
    sets: {job.audio.heads: 4, job.audio.conv_kernel: 31, job.audio.subsampling: 4, job.audio.subsampling_channels: -1}
    only: read
  - {name: model.perception.encoder.d_model, is: job.audio.hidden, only: read}
  - {name: model.perception.encoder.n_heads, is: job.audio.heads, only: read}
  - {name: model.perception.encoder.ff_expansion_factor, is: job.audio_expansion, only: read}
  - {name: [model.perception.preprocessor.features, model.perception.encoder.feat_in], is: job.audio.mel_bins, only: read}
  - {name: model.perception.encoder.subsampling_factor, is: job.audio.subsampling, only: read}
  - {name: model.perception.encoder.subsampling_conv_channels, is: job.audio.subsampling_channels, only: read}
  - {name: model.perception.encoder.conv_kernel_size, is: job.audio.conv_kernel, only: read}
  - {name: model.perception.encoder.use_bias, is: job.audio.bias, only: read}
  # A checkpoint's encoder replaces that section. examples/asr/conf/speech_multitask has these sizes.
  - {name: model.pretrained_asr, value: nvidia/canary-1b, sets: {job.audio.layers: 24, job.audio.hidden: 1024}, without: &own_encoder model.pretrained_weights=false, only: read}
  - {name: model.pretrained_asr, value: nvidia/canary-1b-flash, sets: {job.audio.layers: 32, job.audio.hidden: 1024}, without: *own_encoder, only: read}
  - {name: model.pretrained_asr, value: nvidia/canary-180m-flash, sets: {job.audio.layers: 17, job.audio.hidden: 512}, without: *own_encoder, only: read}
  - name: model.pretrained_asr
    value: nvidia/canary-1b-v2
    sets: {job.audio.layers: 32, job.audio.hidden: 1024}
    without: *own_encoder
    only: read

  - {name: model.perception.modality_adapter.n_layers, is: job.audio.adapter_layers, only: read}
  - {name: model.perception.modality_adapter.n_layers, sets: {job.audio.adapter_heads: 4, job.audio.adapter_conv_kernel: 31}, only: read}
  - {name: model.perception.modality_adapter.d_model, is: job.audio.adapter_hidden, with: model.perception.modality_adapter.n_layers, only: read}
  - {name: model.perception.modality_adapter.n_heads, is: job.audio.adapter_heads, only: read}
  - {name: model.perception.modality_adapter.ff_expansion_factor, is: job.adapter_expansion, only: read}
  - {name: model.perception.modality_adapter.conv_kernel_size, is: job.audio.adapter_conv_kernel, only: read}

  - name: model.freeze_params
    is: job.frozen
    as: each_word
    words: {'^llm\..+$': language, '^embed_tokens\..+$': embed_tokens, '^perception\..+$': audio,
            '^perception\.preprocessor\..+$': preprocessor, '^perception\.encoder\..+$': encoder,
            '^perception\.modality_adapter\..+$': modality_adapter, '^perception\.proj\..+$': perception.proj}
    only: read
  # PEFT's defaults.
  - {name: [model.lora.task_type, model.lora.r], sets: {workload.lora.rank: 8, workload.lora.targets: [q_proj, v_proj]}, only: read}
  - {name: [model.lora.r, model.lora.dim], is: workload.lora.rank, only: read}
  - {name: model.lora.target_modules, is: job.lora_targets, as: each_word, only: read,
     words: {q_proj: q_proj, k_proj: k_proj, v_proj: v_proj, o_proj: o_proj, gate_proj: gate_proj, up_proj: up_proj,
             down_proj: down_proj, all-linear: all-linear}}

  - {name: trainer.num_nodes, is: cluster.nodes}
  - {name: trainer.devices, is: cluster.gpus_per_node, omit: -1, only: read}
  - {name: trainer.devices, is: cluster.gpus_per_node, only: write}
  - {name: trainer.accumulate_grad_batches, is: num_micro_batches}
  - {name: trainer.gradient_clip_val, is: workload.clip_norm}
  - {name: data.train_ds.batch_size, is: micro_batch_size}
  - {name: trainer.precision, value: bf16-true, sets: {job.lacks_master_weights: true}, only: read}
  - name: trainer.precision
    value: bf16-true
    where: {job.lacks_master_weights: true}
    guess: what is trained has master weights and AdamW's state in fp32, as under bf16-mixed
    only: read
  - name: trainer.precision
    is: workload.dtype
    words: {bf16-true: bf16, bf16-mixed: bf16, bf16: bf16, bf16-automodel: bf16, 16-true: fp16, 16-mixed: fp16, 16: fp16,
            fp16-automodel: fp16, 32-true: fp32, 32: fp32}
not_modelled:
  - {name: [model.pretrained_audio_codec, "model.speech_decoder.*"], instead: reads speech and writes only text}
  - {name: model.prevent_freeze_params, unless: [[], '^.+\.lora_.+$'], instead: trains no part of what is frozen}
  - {name: model.perception.target, unless: nemo.collections.speechlm2.modules.perception.AudioPerceptionModule}
  - {name: model.perception.encoder._target_, unless: nemo.collections.asr.modules.ConformerEncoder, instead: has a FastConformer}
  - name: model.perception.modality_adapter._target_
    unless: [nemo.collections.asr.modules.ConformerEncoder, nemo.collections.speechlm2.modules.perception.IdentityConnector]
    instead: has Conformer layers or none, and then a linear projector
  - name: model.perception.encoder.subsampling
    unless: dw_striding
    by_default: striding
    with: model.perception.encoder.n_layers
    instead: subsamples by depthwise convolutions
  - name: model.perception.modality_adapter.subsampling_factor
    unless: 1
    by_default: 4
    with: model.perception.modality_adapter.n_layers
    instead: keeps the encoder's rate of tokens
  - {name: "model.perception.*.self_attention_model", unless: rel_pos}
  - {name: "model.perception.*.att_context_size", unless: [[-1, -1]], instead: attends to all of the audio}
  - {name: "model.perception.*.feat_out", unless: -1}
  - {name: ["model.perception.*.untie_biases", "model.perception.*.use_bias"], unless: true}
  - {name: ["model.perception.*.causal_downsampling", "model.perception.*.reduction", model.perception.modality_adapter.output_dim]}
  - {name: model.perception.preprocessor.window_stride, unless: 0.01, instead: takes 100 frames a second}
  - {name: [model.lora.use_dora, model.lora.modules_to_save, model.lora.exclude_modules]}
  - name: [data.train_ds.batch_tokens, data.train_ds.batch_duration, data.train_ds.bucket_batch_size]
    instead: has as many samples in every batch
  - {name: trainer.gradient_clip_algorithm, unless: norm, instead: clips by the norm}
no_effect: ["exp_manager.*", "data.*", "model.lr_scheduler.*", "model.optimizer.*", model.pretrained_asr, model.pretrained_weights,
            model.use_nemo_automodel, model.prompt_format, model.audio_locator_tag, "model.lora.*alpha",
            "model.lora.*dropout*", model.perception.output_dim, "model.perception.preprocessor.*",
            "model.perception.spec_augment.*", "model.perception.*.dropout*", "model.perception.*.xscaling",
            "model.perception.*.pos_emb_max_len", "model.perception.*.conv_norm_type", "model.perception.*.att_context_style",
            "model.perception.*.feat_in", "model.perception.*.reduction_*", model.perception.modality_adapter.d_model,
            "model.perception.modality_adapter.subsampling*", trainer.devices, trainer.accelerator, trainer.logger, "trainer.enable_*",
            trainer.use_distributed_sampler, "trainer.max_*", "trainer.limit_*", trainer.val_check_interval,
            trainer.log_every_n_steps, trainer.num_sanity_val_steps, trainer.strategy.gradient_as_bucket_view,
            trainer.strategy.find_unused_parameters]
