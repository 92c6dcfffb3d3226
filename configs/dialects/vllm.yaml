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
  - {name: --max-model-len, is: job.context, as: suffixed}
  - {name: --max-num-seqs, is: job.replica_requests}
  - {name: --max-num-batched-tokens, is: runtime.batched_tokens, as: suffixed, when: kind == generate}
  - {name: [--gpu-memory-utilization, --device-memory-utilization], is: runtime.memory_utilization, omit: 1}
  - {name: --enforce-eager, sets: {runtime.compile_regions: false}, when: kind == generate}
  - name: --kv-cache-dtype
    is: runtime.kv_dtype
    only: read
    omit: auto
    words: {fp8: fp8, fp8_e4m3: fp8, fp8_e5m2: fp8, bfloat16: bf16, float16: fp16}
  - {name: --kv-cache-dtype, value: fp8, sets: {runtime.kv_dtype: fp8}}
  # vLLM makes fp8 of any checkpoint as it loads it. The other methods name what a checkpoint has.
  - {name: [--quantization, -q], value: fp8, sets: {runtime.weight_dtype: fp8}}
  - name: [--quantization, -q]
    is: runtime.weight_dtype
    only: read
    omit: none
    words: {fp8: fp8, fbgemm_fp8: fp8, modelopt: fp8, fp8_per_tensor: fp8, fp8_per_channel: fp8, fp8_per_block: fp8,
            awq: int4, awq_marlin: int4, auto_awq: int4, mxfp4: mxfp4, gpt_oss_mxfp4: mxfp4, modelopt_fp4: nvfp4,
            nvfp4_weight_only: nvfp4, int8_per_channel_weight_only: int8}
  - {name: [--quantization, -q], value: fp8, sets: {job.quantized_products: fp8}, only: read}
  - {name: [--quantization, -q], value: modelopt, sets: {job.quantized_products: fp8}, only: read}
  - {name: [--quantization, -q], value: fp8_per_tensor, sets: {job.quantized_products: fp8}, only: read}
  - {name: [--quantization, -q], value: fbgemm_fp8, sets: {job.quantized_products: fp8_rowwise}, only: read}
  - {name: [--quantization, -q], value: fp8_per_channel, sets: {job.quantized_products: fp8_rowwise}, only: read}
  - {name: [--quantization, -q], value: fp8_per_block, sets: {job.quantized_products: fp8_blockwise}, only: read}
  - {name: [--quantization, -q], value: modelopt_fp4, sets: {job.quantized_products: nvfp4}, only: read}
  - name: --dtype
    is: workload.dtype
    words: {bfloat16: bf16, float16: fp16, half: fp16, float32: fp32, float: fp32, auto: bf16}
  - {name: [--nnodes, -n], is: cluster.nodes, omit: 1}
  - {text: '--node-rank "${NODE_RANK:?}" --master-addr "${MASTER_ADDR:?}"', with: --nnodes}
  - {text: '$([ "$NODE_RANK" = 0 ] || echo --headless)', with: --nnodes}
  - {note: "It serves the model: of a plan for training, only the groups carry over.", when: kind == train}
refuses:
  - given: {--enable-expert-parallel: true}
    when: [experts == 0]
    area: mesh
    says: "`--enable-expert-parallel` needs a model with experts"
    help: remove the flag
defaults: {dp: 1, ring: 1, ulysses: 1, zero: 0, workload.kind: generate}
