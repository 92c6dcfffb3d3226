# NeMo's SALM with a language model of NeMo Automodel (nemo/collections/speechlm2/parts/parallel.py).
framework: nemo-automodel
syntax: yaml
refines: nemo-speech
like: launcher
include: [nemo-speech-settings]
signs: [trainer.strategy.dp_size, trainer.strategy.dp_replicate_size, trainer.strategy.tp_size, trainer.strategy.ep_size,
        trainer.strategy.cp_size, model.use_nemo_automodel]
settings:
  - {name: trainer.strategy._target_, value: nemo.collections.speechlm2.parts.parallel.AutomodelParallelStrategy}
  - {name: trainer.strategy.dp_size, is: dp}
  - {name: trainer.strategy.dp_replicate_size, is: dp_replicate}
  - {name: trainer.strategy.tp_size, is: tp}
  - {name: trainer.strategy.cp_size, is: ring}
  - {name: trainer.strategy.ep_size, is: ep}
  - {name: trainer.strategy.distributed_config.sequence_parallel, is: tp_sequence_parallel, when: tp > 1}
  - name: [trainer.strategy.distributed_config.activation_checkpointing, trainer.strategy.moe_config.activation_checkpointing]
    is: recompute
    words: {false: none, true: full}
  - {name: trainer.strategy.moe_config.reshard_after_forward, is: job.experts_reshard, only: read}
  - {note: Merge this into your recipe.}
not_modelled:
  - {name: model.use_nemo_automodel, unless: true, instead: reads this strategy as that of NeMo Automodel}
  - {name: trainer.strategy.pp_size, unless: 1, instead: has no schedule for this recipe's pipeline}
  - {name: "trainer.strategy.distributed_config.offload_policy.*"}
defaults:
  {dp_replicate: 1, ring: 1, ulysses: 1, tp_sequence_parallel: false, workload.dtype: fp32, num_micro_batches: 1,
   job.fsdp2: true, job.experts_reshard: false}
