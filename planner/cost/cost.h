#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "planner/cluster/cluster.h"
#include "planner/cost/footprint.h"
#include "planner/cost/kernel_kind.h"
#include "planner/cost/timeline.h"
#include "planner/cost/traffic.h"
#include "planner/ir/program.h"

// The cost of any program, found by running each op on the clocks of a host and its streams.
// cached/ has a faster way to the same figures for the programs that a search lowers.
namespace meshwright {

/// The step of one rank, and of all that are in its class. See `RankClasses`.
struct RankCost {
  Rank rank = 0;
  double compute = 0;               ///< The seconds of its kernels.
  double launching = 0;             ///< Waiting for the host.
  std::map<Group, double> exposed;  ///< Waiting for each group, within its calls.
  Bytes peak;                       ///< Allocated.
  std::vector<Traffic> traffic;
  KernelSeconds kernels;  ///< The parts of `compute`.
  double lasting = 0;     ///< The bytes that it keeps between steps.
};

struct ProgramCost {
  double seconds = 0;
  std::vector<RankCost> ranks;
};

/// The program runs on as many of the cluster's GPUs as it has ranks, and each of its ops must have
/// a group and a peer. If it deadlocks, a blocked rank goes on as if it had not waited.
ProgramCost cost(const Program& program, const Cluster& cluster);

/// The same step, with about `most_ops` of its ops drawn. `pace` multiplies all times.
Timeline timeline_of(const Program& program, const Cluster& cluster, int64_t most_ops, double pace);

/// All ranks keep the pace of the slowest, so a larger cluster has slower kernels.
Cluster at_slowest_pace(Cluster cluster);

}  // namespace meshwright
