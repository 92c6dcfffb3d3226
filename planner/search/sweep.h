#pragma once

#include <cstdint>

#include "planner/plan/plan.h"
#include "planner/search/candidates.h"
#include "planner/search/top_k.h"

namespace meshwright {

struct SweepResult {
  TopK top_k;
  int64_t costed = 0;
  Diagnostics refusal;  ///< Of one layout that a rule, or `SearchOptions::faults_of`, kept out.
};

/// Costs the candidates that might be among the best. None that overfills a host is kept.
SweepResult sweep(const Plan& plan, const Candidates& candidates, const SearchOptions& options);

void report_progress(const SearchOptions& options, size_t done, size_t all);

}  // namespace meshwright
