#pragma once

#include <optional>
#include <span>

#include "planner/cost/cached/schedule_graph.h"
#include "planner/cost/cached/stream_simulator.h"

// The time of a whole step, from those of its stages' routines. `plan` and `explain` both get their
// figures here, so they cannot disagree.
namespace meshwright {

/// A step, as one stage spends it. The parts add up to `step`.
struct StepTime {
  double step = 0;
  int64_t stage = 0;
  double compute = 0;
  double launching = 0;              ///< Of `compute`, what the device spends waiting for the host.
  EnumTable<Group, double> exposed;  ///< Waiting for each group's communication.
  double bubble = 0;                 ///< Waiting for other stages.
  KernelSeconds kernels;             ///< The rest of `compute`.

  void scale(double factor) {
    for (double* part : {&step, &compute, &launching, &bubble}) *part *= factor;
    for (double& part : exposed.values) part *= factor;
    for (double& part : kernels.values) part *= factor;
  }
};

using StageTimes = std::span<const StageTime* const>;

double step_seconds(StageTimes stages, const SteadyState& step);

/// As the stage `seen_from` spends it, by default the busiest; but without what it spends inside
/// its routines.
StepTime step_time(StageTimes stages, const SteadyState& step,
                   std::optional<int64_t> seen_from = std::nullopt);

}  // namespace meshwright
