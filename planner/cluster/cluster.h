#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/integers.h"
#include "planner/cluster/constants.h"
#include "planner/job/group.h"
#include "planner/job/runtime.h"
#include "planner/job/workload.h"

namespace meshwright {

struct NodeTopology;
struct Profile;
struct TimedRun;

/// One device. Rates are per second, in bytes or FLOPs, and links are counted one way.
struct Gpu {
  std::string name = "custom";
  double flops = 0;  ///< Dense bf16 or fp16 peak.
  double fp32_flops = 0;
  double fp8_flops = 0;  ///< 0 without fp8.
  double fp4_flops = 0;  ///< 0 unless its tensor cores apply the scales of small blocks.
  double multiprocessors = 128;
  int compute_capability = 0;  ///< 90 for 9.0; 0 if unknown, or not NVIDIA's.
  double memory = 0;
  double memory_bandwidth = 0;
  double nvlink = 0;            ///< 0 without NVLink.
  bool has_nvswitch = true;     ///< If not, `nvlink` is divided among links to single peers.
  int64_t nvlink_domain = 0;    ///< Where that is usually not its node.
  double switch_reduction = 0;  ///< Share of `nvlink` at which the switch adds; 0 if it cannot.
  double pcie = 32e9;
  double host_link = 0;               ///< To its CPU, where that is not `pcie`.
  double network = 25e9;              ///< The usual share of a node's network, for each GPU.
  double host_memory = 0x1p38;        ///< And of a node's main memory.
  double matmul_efficiency = 0.7;     ///< Share of the peak that a large GEMM reaches.
  double attention_efficiency = 0.5;  ///< The same for fused attention.
  double flash2_efficiency = 0.35;    ///< And for `flash2`, where that is not the best.
  AttentionKernel attention = AttentionKernel::flash2;  ///< The best that it has.
  /// What the driver and NCCL take, outside the allocator. Unset: it follows from the layout.
  std::optional<double> context_memory;
  double power = 0;        ///< Its usual limit, in watts; 0 if unknown.
  double power_share = 1;  ///< Of that, what a cap leaves.
  Constants constants = usual_constants();

  /// Times measured on it and on its links, which come before the figures above.
  std::shared_ptr<const Profile> profile;
  double slowdown = 1;  ///< Multiplies every kernel's time, to match a measured run.

  /// The share of a benchmark's FLOP rate that a long step keeps.
  [[nodiscard]] double sustained_rate() const {
    return constants.sustained_rate * std::pow(power_share, constants.power_exponent);
  }
  [[nodiscard]] double peak(DType dtype) const { return dtype == DType::fp32 ? fp32_flops : flops; }
  /// 0 if it cannot multiply in that type.
  [[nodiscard]] double peak(MatmulType type) const {
    if (type == MatmulType::nvfp4) return fp4_flops;
    if (type == MatmulType::mxfp8 && fp4_flops == 0) return 0;
    return is_fp8(type) ? fp8_flops : type == MatmulType::fp32 ? fp32_flops : flops;
  }
};

/// Ranks fill nodes in order; the last node may be partly used.
struct Cluster {
  Gpu gpu;
  int64_t gpus = 8;
  int64_t gpus_per_node = 8;
  int64_t nvlink_domain = 8;  ///< Divides `gpus_per_node`, or is a multiple of it. 1: no NVLink.
  int64_t nics = 8;
  double nic_bandwidth = 0;
  int64_t nodes_per_switch = 0;  ///< 0: one non-blocking fabric.
  double oversubscription = 1;
  std::optional<double> host_memory;  ///< Of one node. Unset: what is usual for its GPUs.
  std::shared_ptr<const NodeTopology>
      node;  ///< From a saved topology, with `gpus_per_node` GPUs or more.
  std::shared_ptr<const std::vector<TimedRun>> measured;
  std::map<Group, double> traffic_factors;  ///< That those runs put on each group's times.
  std::optional<double> price;              ///< Of one GPU for an hour.

  [[nodiscard]] int64_t nodes() const { return ceil_div(gpus, gpus_per_node); }
  [[nodiscard]] double node_bandwidth() const { return static_cast<double>(nics) * nic_bandwidth; }
  [[nodiscard]] double node_memory() const {
    return host_memory.value_or(gpu.host_memory * static_cast<double>(gpus_per_node));
  }
};

}  // namespace meshwright
