#pragma once

#include <optional>
#include <string>

#include "planner/plan/plan.h"

namespace meshwright {

struct Impossibility {
  std::string cause;
  std::string help;
};

/// Why no software could have made this run on such GPUs. The bounds rest on the GPU's data sheet
/// alone, so a run that is only far from its prediction passes.
std::optional<Impossibility> why_impossible(const TimedRun& run, const Gpu& gpu);

}  // namespace meshwright
