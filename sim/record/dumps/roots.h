#pragma once

#include <span>
#include <vector>

#include "sim/record/dumps/waits.h"

namespace meshwright::dumps {

/// Ranks to blame, in order, and the waits that show it.
struct Cause {
  std::vector<Rank> ranks;
  std::vector<const Wait*> waits;
};

/// Where the waits end. Any other rank that waits is a victim.
struct Roots {
  Cause absent;      ///< Awaited, and waiting for no other rank.
  Cause undumped;    ///< With no dump, where nothing else explains a wait.
  Cause mismatched;  ///< In other ops than their peers.
  Cause deadlocked;  ///< Waiting only for each other.
  Cause unfinished;  ///< In ops that every member has reached.
};

Roots find_roots(const DumpedJob& job, std::span<const Wait> waits);

}  // namespace meshwright::dumps
