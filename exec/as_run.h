#pragma once

#include "planner/nn/recipe.h"

namespace meshwright {

/// CUDA's compute capabilities, as 90 for 9.0. The CPU's is 0.
inline constexpr int kAda = 89;  ///< The first with fp8.
inline constexpr int kHopper = 90;
inline constexpr int kNewestCapability = 100;

/// What Meshwright's own kernels make of a `runtime` on such a device. This gives their time, and
/// `executor_storage` of it their memory. A second call for a lesser device only takes away.
Runtime as_run(const Runtime& asked, int capability);

/// The same, without fp8 for a model that has no kernel for it.
Runtime as_run(const Recipe& asked, int capability);

}  // namespace meshwright
