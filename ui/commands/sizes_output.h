#pragma once

#include <string>
#include <vector>

#include "planner/search/search.h"

namespace meshwright::cli {

/// What `plan` finds on one of several sizes of a cluster.
struct SizeRanking {
  Plan plan;
  Ranking ranking;
  Diagnostics faults;  ///< Why it has no layout.

  [[nodiscard]] bool has_layout() const { return !ranking.layouts.empty(); }
};

/// The tokens that a GPU of `size` makes, over those that one of `base` does.
double scaling_efficiency(const SizeRanking& base, const SizeRanking& size);

/// One row for each. At least one has a layout.
std::string sizes_text(const std::vector<SizeRanking>& sizes);

}  // namespace meshwright::cli
