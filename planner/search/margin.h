#pragma once

#include <vector>

#include "planner/cost/cached/step.h"

namespace meshwright {

/// The share by which a predicted step time is typically off: the median, over the sources in
/// docs/accuracy.md, of their error when they are left out of the fit.
inline constexpr double kLikelyError = 0.07;

/// What one layout saves over another in one part of a step. Negative where it loses.
struct Saving {
  enum Part : uint8_t { compute, bubble, waiting } part;
  Group group;  ///< That is waited for.
  double seconds;
};

/// The parts that differ, the largest saving first. They add up to the difference in step time.
std::vector<Saving> savings_of(const StepTime& faster, const StepTime& slower);

}  // namespace meshwright
