#pragma once

#include <cstdint>
#include <vector>

#include "planner/base/diagnostic.h"
#include "planner/base/enum_table.h"
#include "planner/cluster/cluster.h"

namespace meshwright {

/// From the fastest to the slowest.
enum class Medium : uint8_t { nvlink, pcie, network, spine };
template <>
inline constexpr auto kNames<Medium> = names("NVLink", "PCIe", "network", "spine");

/// A link on the way out of a GPU. Every node, NVLink domain or leaf switch has a copy of it.
struct Wire {
  Medium medium;
  double bandwidth;      ///< What collectives achieve on it.
  int64_t nodes_served;  ///< How many consecutive nodes share one copy.
};

/// The cluster as a graph of GPUs, switches and links.
///
/// Nodes are alike, so the graph holds one node in full, and one stand-in GPU at each distance
/// from it: in the same NVLink domain, under the same leaf switch, and beyond the spine. Its size
/// does not depend on the number of nodes.
class Topology {
 public:
  explicit Topology(const Cluster& cluster);

  [[nodiscard]] const Cluster& cluster() const { return cluster_; }
  [[nodiscard]] const std::vector<Wire>& wires() const { return wires_; }

  /// The wires that data crosses from one rank to another, as indices into `wires()`. Links are
  /// full duplex and traffic is symmetric, so the way in to the receiver is left out.
  [[nodiscard]] const std::vector<int32_t>& route(Rank from, Rank to) const;

 private:
  Cluster cluster_;
  std::vector<Wire> wires_;
  std::vector<std::vector<std::vector<int32_t>>> routes_;  ///< By local GPU, then by target.
};

}  // namespace meshwright
