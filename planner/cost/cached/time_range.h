#pragma once

#include <string>
#include <vector>

#include "planner/cost/cached/cost_model.h"

namespace meshwright {

/// Meant to hold four real runs in five.
struct TimeRange {
  double low = 0;
  double high = 0;
  std::vector<std::string> reasons;  ///< Why it is wider than for most jobs of its kind.
};

/// Errors of the kernels, of the traffic and of the host are taken to be independent, and each to
/// grow with its share of the step. Near a measured run the range shrinks.
TimeRange time_range(const StepTime& time, StepKind kind, const Layout& layout,
                     const Cluster& cluster);

}  // namespace meshwright
