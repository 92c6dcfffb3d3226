# vLLM 0.36.0: vllm/engine/arg_utils.py.
framework: vllm
like: launcher
include: [vllm-settings]
signs: [vllm, vllm.entrypoints.openai.api_server, --tensor-parallel-size, --pipeline-parallel-size,
        --data-parallel-size, --max-model-len]
config_files: [--config]
spare_layers: before_last
engine_decides: [tp_sequence_parallel, micro_batch_size, num_micro_batches]
leaves_to_you: [workload.global_batch]
settings:
  - {text: vllm serve @model@}
  - {name: [--model, serve], is: job.model, only: read}
  - {name: [--tensor-parallel-size, -tp], is: tp}
  - {name: [--pipeline-parallel-size, -pp], is: pp}
  - {name: [--data-parallel-size, -dp], is: dp}
  - {name: [--prefill-context-parallel-size, -pcp], is: ring, omit: 1}
  - {name: [--enable-expert-parallel, -ep], sets: {job.experts_span_stage: true}, when: ep > 1}
  - {name: VLLM_PP_LAYER_PARTITION, is: stage_layers, as: commas}
  - {name: --max-model-len, is: workload.seq_len, as: suffixed}
  - name: --dtype
    is: workload.dtype
    words: {bfloat16: bf16, float16: fp16, half: fp16, float32: fp32, float: fp32, auto: bf16}
  - {name: [--nnodes, -n], is: cluster.nodes, omit: 1}
  - {text: '--node-rank "${NODE_RANK:?}" --master-addr "${MASTER_ADDR:?}"', with: --nnodes}
  - {text: '$([ "$NODE_RANK" = 0 ] || echo --headless)', with: --nnodes}
  - {note: "It serves the model: of a plan for training, only the groups carry over."}
refuses:
  - given: {--enable-expert-parallel: true}
    when: [experts == 0]
    area: mesh
    says: "`--enable-expert-parallel` needs a model with experts"
    help: remove the flag
defaults: {dp: 1, ring: 1, ulysses: 1, zero: 0}
