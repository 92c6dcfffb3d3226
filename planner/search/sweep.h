#pragma once

#include <cstdint>

#include "planner/search/candidates.h"
#include "planner/search/leaders.h"

namespace meshwright {

struct SweepResult {
  Leaders leaders;
  int64_t costed = 0;
  Diagnostics refusal;  ///< Of one layout that a rule, or `SearchOptions::faults_of`, kept out.
};

/// The most that a layout of this plan may reserve.
double memory_budget(const Plan& plan);

/// Costs the candidates that might be among the best. None that overfills a host is kept.
SweepResult sweep(const Plan& plan, const Candidates& candidates, const SearchOptions& options);

void report_progress(const SearchOptions& options, size_t done, size_t all);

}  // namespace meshwright
