#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <vector>

#include "planner/cost/cached/cost_model.h"
#include "planner/plan/plan.h"

namespace meshwright {

struct SearchOptions {
  int64_t top = 10;
  bool exhaustive = false;  ///< Cost every candidate, even one that cannot fit or cannot win.
  int64_t threads = 0;      ///< 0: one for each core. The result does not depend on it.
  std::stop_token stop;
  /// Told the share of the work that is done, on the caller's thread.
  std::function<void(double)> progress;
  /// The faults of a layout under rules that the planner does not know, such as those of `wiring`.
  /// A layout that has any is not listed. It is called from any thread.
  std::function<Diagnostics(const Layout&)> faults_of;
};

struct RankedLayout {
  Layout layout;
  Cost cost;
};

struct Ranking {
  int64_t candidates = 0;
  int64_t costed = 0;
  /// The first has room in memory if any has, and is the simplest of those that tie with the
  /// fastest such. The others follow by their time; a `tight` one only if it is faster than all
  /// with room. Of those with the same degrees that do, or do not, shard their weights, only the
  /// best is listed.
  std::vector<RankedLayout> layouts;
  /// From the first on, each slower than the one before and in less memory.
  std::vector<RankedLayout> front;
  bool was_stopped =
      false;  ///< Then both lists are of what was costed by that time, and may be empty.
};

/// Fills what the plan's layout leaves open. Pruning never changes the result. Throws a `Failure`
/// if no layout works, none fits, or none meets `expect`.
Ranking search(const Plan& plan, const SearchOptions& options = {});

/// What it throws if no layout works. `nearest` are the faults of the one that has the fewest.
Failure no_layout(const Plan& plan, const Diagnostics& nearest);

}  // namespace meshwright
