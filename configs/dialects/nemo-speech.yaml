# NeMo's SALM, on one of Lightning's own strategies (nemo/collections/speechlm2/models/salm.py).
framework: lightning
syntax: yaml
like: launcher
include: [nemo-speech-settings]
signs: [model.pretrained_llm, model.pretrained_asr, model.perception.target, model.audio_locator_tag]
settings:
  - {name: trainer.strategy._target_, value: lightning.pytorch.strategies.DDPStrategy, sets: {zero: 0}, when: [zero == 0, tp == 1]}
  - {name: trainer.strategy._target_, value: lightning.pytorch.strategies.ModelParallelStrategy, when: zero > 0 or tp > 1}
  - name: trainer.strategy._target_
    value: lightning.pytorch.strategies.ModelParallelStrategy
    sets: {zero: 3, tp_sequence_parallel: true}
    only: read
  - {name: trainer.strategy.data_parallel_size, is: dp, when: zero > 0 or tp > 1}
  - {name: trainer.strategy.tensor_parallel_size, is: tp, when: zero > 0 or tp > 1}
  - {note: Merge this into your recipe.}
defaults: {sp: 1, zero: 0, workload.dtype: fp32, num_micro_batches: 1, job.embedding_is_apart: true}
