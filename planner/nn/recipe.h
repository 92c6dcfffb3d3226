#pragma once

#include <optional>

#include "planner/job/layout.h"
#include "planner/job/runtime.h"
#include "planner/job/wiring.h"
#include "planner/job/workload.h"
#include "planner/nn/model.h"

namespace meshwright {

/// All of a job but its layout: what a search keeps fixed.
struct Recipe {
  Model model;
  Workload workload;
  Wiring wiring;
  Runtime runtime;
};

/// A plan that can be lowered: complete, and with a layout that divides the model and the batch.
struct Job : Recipe {
  Layout layout;
};

/// A job that the user has run on the plan's hardware.
struct TimedRun {
  Job job;
  std::optional<double> step_time;
  std::optional<double> memory;  ///< Allocated, at the peak of the fullest rank.
  double spread = 0;  ///< Four of its steps in five were within this share of `step_time`.
};

}  // namespace meshwright
