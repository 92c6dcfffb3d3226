# Teaches a language model to transcribe, as NeMo's SALM does: the encoder is frozen, its projector is
# trained, and the language model has adapters. 40 s of audio are 500 of a sample's tokens.
model: {from: qwen3-8b, name: qwen3-8b with FastConformer, audio: {family: fastconformer}}
cluster: {gpu: l40s, gpus: 4}
workload:
  seq_len: 768
  audio_seconds: 40
  global_batch: 64
  clip_norm: 1.0
  frozen: [encoder]
  lora: {rank: 128, targets: [q_proj, v_proj], also_train: [projector]}
layout: {dp: 4, micro_batch_size: 4}
