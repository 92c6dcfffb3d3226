#pragma once

#include <vector>

#include "planner/cost/collective_call.h"
#include "planner/cost/footprint.h"

namespace meshwright {

/// What an op costs where it stands in its block.
struct OpCost {
  double seconds = 0;  ///< On the compute stream.
  double host = 0;     ///< That the host needs to issue it.
  Footprint footprint;
  CollectiveCall collective{};  ///< Of a communication op.
  /// The seconds of GEMMs that it runs beside, although the program waits for it at once.
  double cover = 0;
};

struct BlockCosts {
  EnumTable<Entry, std::vector<OpCost>> bodies;  ///< Op by op.
  Bytes resident;
};

BlockCosts op_costs_of(const Block& block, const Gpu& gpu, const Runtime& runtime, Dropout dropout);

}  // namespace meshwright
