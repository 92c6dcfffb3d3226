#pragma once

#include <vector>

#include "planner/cluster/cluster.h"
#include "planner/cost/collective_call.h"
#include "planner/cost/footprint.h"

namespace meshwright {

/// What an op costs where it stands in its block.
struct OpCost {
  double seconds = 0;  ///< On the compute stream.
  double host = 0;     ///< That the host needs to issue it.
  Footprint footprint;
  CollectiveCall collective{};  ///< Of a communication op.
  /// Of a collective or a copy that runs beside kernels: the seconds of it that those can hide. The
  /// rest holds them up.
  double cover = 0;
};

struct BlockCosts {
  EnumTable<Entry, std::vector<OpCost>> bodies;  ///< Op by op.
  Bytes resident;
};

BlockCosts op_costs_of(const Block& block, const Gpu& gpu);

}  // namespace meshwright
