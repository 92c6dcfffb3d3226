// A topology is refused with a line of its own, or joins every GPU of its node to every other.

#include "planner/cluster/topology.h"

#include <algorithm>

#include "planner/base/console.h"
#include "planner/cluster/nvidia_smi.h"
#include "tests/fuzz/fuzz.h"

namespace meshwright {

void fuzz(std::string_view text) {
  Cluster cluster{.gpu = {.nvlink = 1e11}, .nvlink_domain = 1, .nic_bandwidth = 1e10};
  try {
    cluster.node = std::make_shared<const NodeTopology>(parse_topology(text));
  } catch (const BadText& bad) {
    return require(bad.line() <= std::ranges::count(text, '\n') + 1, "the line is in the file");
  }
  cluster.gpus = cluster.gpus_per_node = std::ssize(cluster.node->gpus);
  const Topology topology(cluster);
  for (Rank from = 0; from < cluster.gpus; ++from) {
    for (Rank to = 0; to < cluster.gpus; ++to) {
      require(topology.route(from, to).empty() == (from == to), "two GPUs have a route");
    }
  }
}

}  // namespace meshwright
