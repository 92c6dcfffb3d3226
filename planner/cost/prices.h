#pragma once

#include <vector>

#include "planner/cost/exchange.h"
#include "planner/cost/footprint.h"

namespace meshwright {

/// What an op costs where it stands in its block.
struct Price {
  double seconds = 0;  ///< On the compute stream.
  double host = 0;     ///< That the host needs to issue it.
  Footprint footprint;
  Exchange exchange{};  ///< Of a communication op.
  /// The seconds of GEMMs that it runs beside, although the program waits for it at once.
  double cover = 0;
};

struct BlockPrices {
  EnumTable<Entry, std::vector<Price>> bodies;  ///< Op by op.
  Bytes resident;
};

BlockPrices prices_of(const Block& block, const Gpu& gpu, const Runtime& runtime, Dropout dropout);

}  // namespace meshwright
