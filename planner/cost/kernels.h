#pragma once

#include "planner/cluster/cluster.h"
#include "planner/ir/block.h"
#include "planner/job/runtime.h"

namespace meshwright {

bool is_gemm(OpKind kind);

/// The FLOPs of a matrix product or of attention; 0 for all other ops. Causal attention counts
/// the half of the scores that is not masked.
double flops_of(const Op& op, const Block& block);

/// The entries of an attention op's score matrices, masked or not.
double scores_of(const Op& op, const Block& block);

/// What a compute op asks of the device and of the host.
struct KernelTime {
  double seconds = 0;
  double launches = 0;
};

/// Times the compute ops of one block: as the GPU's profile says, or else each kernel by the longer
/// of its arithmetic and its memory traffic.
class KernelModel {
 public:
  KernelModel(const Block& block, const Gpu& gpu, const Runtime& runtime);

  /// A GEMM may be a `share` of a wider one, into which projections of one input are fused.
  [[nodiscard]] KernelTime work_of(const Op& op, double share = 1) const;

  /// What the device needs besides, to cast a GEMM's input. The host issues that in the same call.
  [[nodiscard]] double fp8_cast_seconds(const Op& op, double share) const;

 private:
  [[nodiscard]] KernelTime gemm(const Op& op, double share) const;
  [[nodiscard]] KernelTime attention(const Op& op) const;
  [[nodiscard]] KernelTime standard_attention(const Op& op) const;
  [[nodiscard]] KernelTime memory_bound(const Op& op) const;
  [[nodiscard]] KernelTime streaming(double bytes, double launches) const;
  [[nodiscard]] const Profile* profile_for(DType dtype) const;

  const Block& block_;
  const Gpu& gpu_;
  const Constants& constants_;
  const Runtime& runtime_;
  bool is_layer_;
};

}  // namespace meshwright
