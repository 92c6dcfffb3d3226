# NeMo Automodel 0.7.0. Its recipes for diffusion models call the section `fsdp`.
framework: nemo-automodel
syntax: yaml
like: launcher
signs: [distributed.strategy, distributed.tp_size, distributed.dp_size, distributed.cp_size,
        fsdp.dp_size, step_scheduler.global_batch_size, step_scheduler.local_batch_size]
spare_layers: first
settings:
  - {name: fsdp.dp_size, is: dp, when: family in wan magi2}
  - {name: fsdp.dp_replicate_size, is: dp_replicate, omit: 1, when: [family in wan magi2, zero > 0]}
  - {name: fsdp.cp_size, is: sp, when: family in wan magi2}
  - {name: fsdp.cp_size, sets: {ring: 1}, only: read}
  - {name: fsdp.cp_ring_degree, is: ring, when: family in wan magi2}
  - {name: fsdp.cp_ulysses_degree, is: ulysses, when: family in wan magi2}
  - {name: fsdp.tp_size, is: tp, when: family in wan magi2}
  - {name: fsdp.pp_size, is: pp, when: family in wan magi2}
  - {name: fsdp.sequence_parallel, is: tp_sequence_parallel, when: [family in wan magi2, tp > 1]}
  - {name: fsdp.reshard_after_forward, is: zero, words: {true: 3, false: 2}, when: family in wan magi2}
  - {name: fsdp.tp_size, sets: {recompute: full}, only: read}
  - name: fsdp.activation_checkpointing
    is: recompute
    words: {false: none, selective: selective, true: full, full: full}
    when: family in wan magi2

  - name: distributed.strategy
    value: ddp
    sets: {zero: 0}
    when: [zero == 0, dp == world_size, ep == 1]
    without: fsdp.tp_size
  - {name: distributed.strategy, value: megatron_fsdp, sets: {zero: 3}, only: read}
  - {name: distributed.strategy, value: fsdp2, without: fsdp.tp_size}
  - {name: distributed.dp_size, is: dp, without: fsdp.tp_size}
  - {name: distributed.dp_replicate_size, is: dp_replicate, omit: 1, when: zero > 0, without: fsdp.tp_size}
  - {name: distributed.cp_size, is: ring, without: fsdp.tp_size}
  - {name: distributed.tp_size, is: tp, without: fsdp.tp_size}
  - {name: distributed.pp_size, is: pp, without: fsdp.tp_size}
  - {name: distributed.ep_size, is: ep, without: fsdp.tp_size}
  - {name: distributed.sequence_parallel, is: tp_sequence_parallel, when: tp > 1, without: fsdp.tp_size}
  - {name: distributed.reshard_after_forward, is: zero, words: {true: 3, false: 2}, without: fsdp.tp_size}
  - name: distributed.activation_checkpointing
    is: recompute
    words: {false: none, selective: selective, true: full, full: full}
    without: fsdp.tp_size
  - name: distributed.pipeline.pp_schedule
    is: schedule
    words: {1f1b: 1f1b, gpipe: gpipe, interleaved1f1b: interleaved}
  - {name: distributed.pipeline.pp_microbatch_size, is: job.pipeline_batch_size}
  - {name: distributed.pipeline.module_fqns_per_model_part, is: stage_layers, as: hub_module_names}
  - {name: distributed.pipeline.layers_per_stage, is: job.layers_per_stage}
  - {name: distributed.pipeline.round_virtual_stages_to_pp_multiple, value: up, with: distributed.pipeline.layers_per_stage}
  - {name: distributed.pipeline.round_virtual_stages_to_pp_multiple, value: down, sets: {job.rounds_down: true}, only: read}
  - {name: step_scheduler.global_batch_size, is: workload.global_batch}
  - {name: step_scheduler.local_batch_size, is: job.local_batch}
  - {name: clip_grad_norm.max_norm, is: workload.clip_norm}
  - {name: [dataset.seq_len, dataset.seq_length], is: workload.seq_len, only: read}
  - {name: packed_sequence.packed_sequence_size, is: workload.seq_len, omit: 0, only: read}
  - {name: [slurm.nodes, benchmark.num_nodes], is: cluster.nodes, only: read}
  - {name: slurm.ntasks_per_node, is: cluster.gpus_per_node, only: read}
  - {name: peft.dim, is: workload.lora.rank, only: read}
  - {name: [model.pretrained_model_name_or_path, model.config.pretrained_model_name_or_path], is: job.model, only: read}
  - {note: Merge this into your recipe.}
defaults: {dp_replicate: 1, ring: 1, ulysses: 1, tp_sequence_parallel: false, job.fsdp2: true}
