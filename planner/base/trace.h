#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "planner/base/diagnostic.h"

namespace meshwright {

/// An op of a step, in seconds since that step began.
struct TraceSpan {
  std::string name;
  std::string stream;
  std::string detail;
  double begin = 0;
  double end = 0;
};

/// What one rank did, or is predicted to do.
struct RankTrace {
  Rank rank = 0;
  std::string name;
  std::vector<TraceSpan> spans;
  std::vector<std::pair<double, double>> memory;  ///< From these seconds on, so many bytes.
};

/// In Chrome's trace event format, which Perfetto opens. Each rank is a process and each stream a
/// thread.
std::string chrome_trace(std::span<const RankTrace> ranks);

}  // namespace meshwright
