#pragma once

#include <optional>

#include "exec/worker_group.h"
#include "planner/plan/plan.h"

namespace meshwright {

/// What is not set comes from the plan, or else from `UlyssesShape`.
struct UlyssesOptions {
  std::optional<int64_t> ulysses;  ///< By default, all launched ranks that `ring` leaves.
  std::optional<int64_t> ring;
  std::optional<int64_t> batch;
  std::optional<int64_t> local_tokens;
  std::optional<int64_t> heads;
  std::optional<int64_t> head_dim;
  std::optional<DType> dtype;
  int64_t warm_up = UlyssesShape{}.warm_up;
  int64_t iterations = UlyssesShape{}.iterations;
  std::optional<double> max_ratio;
  std::optional<double> max_ms;
};

struct UlyssesTimes {
  Layout layout;
  UlyssesShape shape;
  double strict = 0;  ///< Seconds an iteration, on the slowest rank.
  double uaa = 0;
  Diagnostics diagnostics;  ///< The limits that it exceeds.

  /// Sent plus received by one rank in the four exchanges, its own part included.
  [[nodiscard]] double bytes() const;
};

/// Times the all-to-alls of one attention call, for Q, K, V and the output: strict, and under `uaa`
/// with its exchanges of lengths. Throws a `Failure`. Only the process that speaks for the worker
/// group gets the times.
UlyssesTimes bench_ulysses(const Plan& plan, const UlyssesOptions& options,
                           WorkerGroup& worker_group);

}  // namespace meshwright
