#pragma once

#include <cstdint>
#include <vector>

namespace meshwright {

/// No GPU has more. Behind a switch, every peer is shown with all of them.
inline constexpr int64_t kMostNvlinks = 18;

/// Where a GPU sits in its node. Each part is named by the first GPU that is in it.
struct GpuLinks {
  int64_t island = 0;  ///< GPUs that NVLink joins, directly or through each other.
  int64_t pcie_switch = 0;
  int64_t socket = 0;
  bool operator==(const GpuLinks&) const = default;
};

/// The inside of a node, as `nvidia-smi topo -m` shows it.
struct NodeTopology {
  std::vector<GpuLinks> gpus;
  int64_t nvlinks = 0;       ///< Of the GPU that has the fewest, among those that have any.
  bool has_nvswitch = true;  ///< If not, each link leads to one peer only.
  int64_t nics = 0;
};

}  // namespace meshwright
