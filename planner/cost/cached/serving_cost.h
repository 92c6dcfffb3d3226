#pragma once

#include "planner/cost/cached/cost_model.h"

// A steady load: `global_batch` requests are always in progress, and one starts as another ends. A
// step gives each of them a token. docs/serving.md has the formulas. `explain` and `timeline_of`
// call the first two for a job that generates.
namespace meshwright {

Explanation explain_serving(const Job& job, const Cluster& cluster);

/// One micro-batch's pass of decoding, half way through its answers.
Timeline timeline_of_decoding(const Job& job, const Cluster& cluster, int64_t most_ops);

/// The time and memory of the job's program, which is what `run` runs, as `stage` spends them; by
/// default, the busiest and the fullest. Only `cost.time`, `cost.memory` and `stages` are set.
Explanation explain_generation(const Job& job, const Cluster& cluster,
                               std::optional<int64_t> stage = std::nullopt);

}  // namespace meshwright
