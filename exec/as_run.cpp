#include "exec/as_run.h"

namespace meshwright {

Runtime as_run(const Runtime& asked, int capability) {
  const bool on_gpu = capability > 0;
  const bool takes_cudnn =
      capability >= kHopper &&
      asked.attention.value_or(AttentionKernel::flash3) == AttentionKernel::flash3;
  // On the CPU LibTorch emulates it.
  const bool takes_fp8 =
      asked.matmul_dtype && is_fp8(*asked.matmul_dtype) && (!on_gpu || capability >= kAda);
  return {.attention = takes_cudnn ? AttentionKernel::flash3 : AttentionKernel::flash2,
          .fused_kernels = false,
          .overlap_dp = asked.overlap_dp,
          .matmul_dtype = takes_fp8 ? std::optional(MatmulType::fp8) : std::nullopt,
          .compile_regions = asked.compile_regions,
          // Before Hopper, LibTorch's grouped product is a loop.
          .expert_kernel = capability >= kHopper ? asked.expert_kernel : ExpertKernel::loop,
          .reduce_in_place = false,
          .optimizer_in_backward = asked.optimizer_in_backward,
          .cp_exchange = asked.cp_exchange,
          .overlap_offload = false,
          .overlap_tp_backward = asked.overlap_tp_backward || asked.overlap_tp,
          .overlap_pp = asked.overlap_pp,
          .scatter_pp = asked.scatter_pp,
          .regather_tp = asked.regather_tp,
          .recompute_whole_layer = asked.recompute_whole_layer,
          .fused_projections = asked.fused_projections,
          .fused_accumulation = on_gpu,
          .lazy_gradients = asked.lazy_gradients,
          .fp32_logit_copies = 2,
          .fused_rms_norm = on_gpu};
}

Runtime as_run(const Recipe& asked, int capability) {
  Runtime runtime = as_run(asked.runtime, capability);
  if (asked.workload.dtype != DType::bf16 || asked.model.backbone().experts.count > 0) {
    runtime.matmul_dtype.reset();
  }
  if (asked.workload.dtype != DType::bf16) runtime.expert_kernel = ExpertKernel::loop;
  return runtime;
}

}  // namespace meshwright
