# vLLM 017e9f44: vllm/engine/arg_utils.py.
framework: vllm
like: launcher
signs: [vllm, vllm.entrypoints.openai.api_server, --tensor-parallel-size, --pipeline-parallel-size,
        --data-parallel-size, --max-model-len]
spare_layers: before_last
engine_decides: [tp_sequence_parallel, micro_batch_size, num_micro_batches]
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
  - {name: --dtype, is: workload.dtype, words: {bfloat16: bf16, float16: fp16, half: fp16, float32: fp32, float: fp32}}
  - {name: --nnodes, is: cluster.nodes, omit: 1}
  - {text: '--node-rank "${NODE_RANK:?}" --master-addr "${MASTER_ADDR:?}"', with: --nnodes}
  - {text: '$([ "$NODE_RANK" = 0 ] || echo --headless)', with: --nnodes}
defaults: {dp: 1, ring: 1, ulysses: 1, zero: 0}
