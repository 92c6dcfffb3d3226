# Lightning 2.6.6, with its ModelParallelStrategy.
framework: lightning
syntax: python
signs: [strategy.data_parallel_size, strategy.tensor_parallel_size]
head: |
  from lightning.pytorch.strategies import ModelParallelStrategy
leaves_to_you: [workload.seq_len, workload.video, workload.lora, workload.hidden_dropout, workload.attention_dropout]
classes: {strategy: ModelParallelStrategy}
settings:
  - {name: strategy.data_parallel_size, is: dp}
  - {name: strategy.tensor_parallel_size, is: tp}
  - {name: trainer_options.num_nodes, is: cluster.nodes}
  - {name: trainer_options.devices, is: cluster.gpus_per_node}
  - {name: trainer_options.accumulate_grad_batches, is: num_micro_batches}
  - name: trainer_options.precision
    is: workload.dtype
    words: {bf16-mixed: bf16, bf16: bf16, bf16-true: bf16, 16-true: fp16, 16-mixed: fp16, 16: fp16, 32-true: fp32, 32: fp32}
  - {name: trainer_options.gradient_clip_val, is: workload.clip_norm}
  - {name: loader_options.batch_size, is: micro_batch_size}
  - {name: model_options.zero, is: zero, words: {0: 0, 2: 2, 3: 3}}
  - {name: model_options.sequence_parallel, is: tp_sequence_parallel, when: tp > 1}
  - {name: model_options.recompute, is: recompute, words: {none: none, selective: selective, full: full}}
  - {note: "Use them as Trainer(strategy=strategy, **trainer_options) and DataLoader(..., **loader_options)."}
  - {note: "Lightning shards nothing itself: your configure_model() must follow model_options."}
not_modelled:
  - {name: precision, unless: [bf16-mixed, bf16, 16-mixed, 16, 32-true, 32], when: lora == false, instead: keeps master weights and the optimizer's state in fp32}
  - {name: gradient_clip_algorithm, unless: [norm, None], instead: clips by the norm}
  - {name: [deterministic, detect_anomaly, plugins, sync_batchnorm]}
# The script is the user's own, so its other names are no settings of Lightning's.
no_effect: ["*"]
refuses:
  # trainer/connectors/accelerator_connector.py
  - given: {trainer_options.precision: [16-mixed, 16]}
    says: Lightning's `ModelParallelStrategy` has no `16-mixed`
    help: use `bf16-mixed`
defaults: {pp: 1, cfg: 1, sp: 1, zero: 3, workload.dtype: fp32, num_micro_batches: 1}
