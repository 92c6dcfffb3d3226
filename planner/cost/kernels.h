#pragma once

#include "planner/cluster/cluster.h"
#include "planner/ir/op_work.h"

namespace meshwright {

/// What a compute op asks of the device and of the host.
struct KernelTime {
  double seconds = 0;
  double launches = 0;
};

/// Times the compute ops of one block: as the GPU's profile says, or else each kernel by the longer
/// of its arithmetic and its memory traffic.
class KernelModel {
 public:
  KernelModel(const Block& block, const Gpu& gpu)
      : block_(block), gpu_(gpu), constants_(gpu.constants) {}

  [[nodiscard]] KernelTime time_of(const Op& op, const OpWork& work) const;

 private:
  [[nodiscard]] KernelTime gemm(const Op& op, double launches) const;
  [[nodiscard]] double fp8_cast_seconds(const Op& op, double launches) const;
  [[nodiscard]] KernelTime attention(const Op& op, const OpWork& work) const;
  [[nodiscard]] KernelTime standard_attention(const Op& op, const OpWork& work) const;
  [[nodiscard]] KernelTime opaque(const Op& op, const OpWork& work) const;
  [[nodiscard]] KernelTime memory_bound(const Op& op, const OpWork& work) const;
  [[nodiscard]] KernelTime streaming(double bytes, double launches) const;
  [[nodiscard]] const Profile* profile_for(DType dtype) const;
  /// What a kernel that the profile timed takes within a long step.
  [[nodiscard]] double sustained(double timed) const;

  const Block& block_;
  const Gpu& gpu_;
  const Constants& constants_;
};

}  // namespace meshwright
