#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planner/base/trace.h"
#include "planner/cost/footprint.h"
#include "planner/ir/program.h"

namespace meshwright {

struct CallSpan {
  Call call;
  double begin = 0;
  double end = 0;
};

/// What is allocated from a moment on, without `workload.extra_memory`.
struct MemoryPoint {
  double seconds = 0;
  Bytes by_use;
};

/// What each rank of a stage does.
struct StageTimeline {
  Rank first_rank = 0;
  std::vector<CallSpan> calls;  ///< In order. The gaps are the pipeline's bubble.
  std::vector<TraceSpan> ops;   ///< On the streams that `kNames<Stream>` lists.
  std::vector<MemoryPoint> memory;
};

/// A predicted step, simulated op by op and in full.
struct Timeline {
  double seconds = 0;
  std::vector<StageTimeline> stages;
  /// A long step has `ops` for just so many micro-batches: the last and those from the first on.
  /// The calls of the others have their peak and their end in `memory`.
  int64_t detailed_micro_batches = 0;
};

inline constexpr int64_t kMostTimelineOps = 200'000;

/// Throws a `Failure` if the step has more calls than a viewer can show.
Timeline timeline_of(const Job& job, const Cluster& cluster, int64_t most_ops = kMostTimelineOps);

/// With each stage as its first rank, so that it lines up with the trace of a run.
std::string chrome_trace(const Timeline& timeline);

}  // namespace meshwright
