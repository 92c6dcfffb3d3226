# 64 conversations at once, each with a first token within 0.4 s and then 25 tokens a second.
# Without `layout`, `meshwright plan` ranks the layouts that keep both limits.
framework: vllm
model: llama3-70b
cluster: {gpu: h100, nodes: 1}
workload: {kind: generate, seq_len: 3072, output_len: 1024, global_batch: 64}
layout: {tp: 8}
runtime: {kv_dtype: fp8}
expect: {max_prefill: 400ms, max_tpot: 40ms}
