#pragma once

#include <limits>
#include <span>
#include <vector>

#include "planner/cost/cached/summary.h"

namespace meshwright {

/// A body on one mesh. A closed one has no sync points left: it takes a fixed time once the host is
/// far enough ahead, and every second that the host is short of that adds a second.
struct TimedBody {
  std::span<const SyncPoint> sync_points;
  double lead = -std::numeric_limits<double>::infinity();  ///< That the host needs at its start.
  Segment after;
};

/// It lives no longer than its summary.
struct TimedBlock {
  EnumTable<Entry, TimedBody> bodies;
  const BlockSummary* summary;
  std::vector<double> durations;  ///< Of the summary's collectives.
};

TimedBlock timed(const BlockSummary& block, const Mesh& mesh, Network& network);

/// What the device waits for each group in a closed body, while the host is far ahead.
EnumTable<Group, double> exposed_in(const TimedBlock& block, Entry entry, double slowdown);

}  // namespace meshwright
