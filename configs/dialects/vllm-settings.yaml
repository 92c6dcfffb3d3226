# The flags of `vllm serve` that no key of a plan follows; vLLM-Omni takes them too. A flag
# that vllm.yaml reads is listed here for vLLM-Omni alone. A plan is a steady
# load of requests that share no prefix, so what tunes the queue or picks a kernel has no effect.
not_modelled:
  # With a wildcard, these two hold only for the values that no entry reads.
  - {name: [--quantization*, -q*], unless: none, instead: has no such format; give the nearest as `runtime.weight_dtype`}
  - {name: --kv-cache-dtype*, unless: auto, instead: has all keys and values in 16 bits or in fp8}
  - {name: [--decode-context-parallel-size, -dcp], unless: 1, instead: has no groups that split the cache}
  - {name: [--cpu-offload-gb, --offload-group-size], unless: 0, instead: keeps the weights on the GPUs}
  - {name: [--speculative-config, -sc, --spec-method, --spec-model, --speculative-model, --speculative-config.*], instead: has no draft model}
  - {name: [--enable-lora], instead: serves no adapters}
  - {name: [--enable-eplb, --enable-elastic-ep], instead: has each expert on one rank of a fixed group}
  - {name: [--hf-overrides, --hf-overrides.*, --hf-config-path, --model-class-overrides], instead: has the checkpoint's own config}
  - {name: [--mm-encoder-only, --enable-hc-sp, --diffusion-config, -dc], instead: splits a language model as usual}
  - {name: [--worker-cls], unless: auto, instead: has vLLM's own workers}
no_effect:
  # The server and its API.
  [--host, --port, --uds, --grpc*, --api-*, -asc, --ssl-*, --enable-ssl-refresh, --allow*, --root-path, --middleware, --h11-*,
   --served-model-name, --chat-template*, --default-chat-template-kwargs, --trust-*, --reasoning-*, --enable-reasoning, --response-role,
   --return-*, --enable-return-routed-experts, --tool-*, --enable-auto-tool-choice, --exclude-tools-when-tool-choice-none, --cohere-*,
   --anthropic-*, --fingerprint-*, --sse-*, --tokens-only, --enable-prompt-*, --enable-force-include-usage, --enable-tokenizer-info-endpoint,
   --enable-request-id-headers, --disable-fastapi-docs, --enable-offline-docs, --enable-scale-out, --endpoint-plugin-stop-timeout,
   --enable-flash-late-interaction, --disable-frontend-multiprocessing, --max-tokenize-tokens, --renderer-num-workers, --io-processor-plugin,
   --stream-interval, --runner, --convert, --task, --pooler-config, --additional-config, --aux-output-config, --engram-config,
   # Sampling.
   --seed, --generation-config, --override-generation-config, --max-logprobs, --logprobs-mode, --logits-processors, --use-fp64-gumbel,
   --masked-token-ids, --structured-outputs-config*, --guided-decoding-*, --watermark*, --enable-batch-sharded-sampling,
   # Logs, metrics and profiles.
   --log-*, --logging-config, --max-log-len, --enable-log*, --disable-log-*, --uvicorn-log-level, --disable-uvicorn-access-log,
   --disable-access-log-for-endpoints, --aggregate-engine-logging, --*-metrics*, --otlp-traces-endpoint, --collect-detailed-traces,
   --custom-histogram-buckets, --enable-layerwise-nvtx-tracing, --jit-monitor-*, --profiler-config*, --watchdog-config,
   --enable-server-load-tracking, --enable-trace-replay, --ray-workers-use-nsight, --fail-on-environ-validation,
   # Loading, and sleeping.
   --tokenizer*, --skip-tokenizer-init, --revision, --code-revision, --hf-token, --config-format, --load-format, --download-dir,
   --*safetensors*, --model-loader-extra-config, --ignore-patterns, --use-tqdm-on-load, --release-weight-page-cache, --pt-load-map-location,
   --max-parallel-loading-workers, --enable-ep-weight-filter, --model-impl, --model-share-config, --weight-transfer-config,
   --checkpoint-prepare-on-startup, --enable-sleep-mode, --sleep-*, --enable-cumem-allocator, --enable-nccl-comm-suspend,
   # How the ranks meet and share requests.
   --headless*, -r, --distributed-*, --*-timeout, --*-timeout-seconds, --device-ids, --numa-bind*, --data-parallel-size-local, -dpl,
   --data-parallel-rank, -dpn, --data-parallel-start-rank, -dpr, --data-parallel-address, -dpa, --data-parallel-*-port, -dpp,
   --data-parallel-backend, -dpb, --data-parallel-*-lb, -dph, -dpe, -dpm, --dp-*, --disable-nccl-for-dp-synchronization,
   --worker-extension-cls, --*fault-tolerance*, --enable-shm-tensor-arena,
   # The scheduler.
   --max-num-*, --max-async-kv-loads-per-step, --long-prefill-*, --pp-microbatch-min-tokens, --schedul*, --*async-scheduling*,
   --*enable-chunked-prefill, --prefill-schedule-interval, --*prefill-hold*, --cache-aware-*, --num-scheduler-steps,
   --enable-dbo, --dbo-*, --ubatch-size, --performance-mode,
   # The cache.
   --gpu-memory-utilization, --device-memory-utilization, --block-size, --swap-space, --kv-cache-memory-bytes, --num-gpu-blocks-override,
   --*prefix-cach*, --prefix-match-unit, --enable-extensible-kv-cache, --kv-sharing-fast-prefill,
   --kv-offloading-*, --kv-transfer-config, --kv-events-config, --ec-*, --swa-bounded-replay, --disable-sliding-window,
   --disable-hybrid-kv-cache-manager, --*mamba*, --*replayssm*,
   # Kernels.
   --enforce-eager, --compilation-config*, -cc*, -O*, --optimization-level, --*cudagraph-capture-size*, --max-seq-len-to-capture,
   --attention-backend, --attention-config*, -ac, --kernel-config, --ir-op-priority, --enable-flashinfer-autotune, --monokernel,
   --moe-backend, --linear-backend, --sparse-indexer-topk-backend, --gdn-*, --kda-*, --all2all-backend, --disable-custom-all-reduce,
   --expert-placement-strategy,
   # Images, video and sound in a prompt.
   --mm-*, --limit-mm-per-prompt*, --language-model-only, --enable-mm-embeds, --media-io-kwargs, --interleave-mm-strings,
   --skip-mm-profiling, --video-pruning-*, --disable-chunked-mm-input, --encoder-cache-size,
   # Read only beside a flag that is refused.
   --dcp-*, --cp-kv-cache-interleave-size, --cpu-offload-params, --offload-*, --spec-tokens, --num-speculative-tokens, --eplb-config*,
   --elastic-ep-max-dp-size, --lora-*, --max-*lora*, --*-loras, --enable-*-lora*, --enable-lora-embedding-modules, --specialize-active-lora]
