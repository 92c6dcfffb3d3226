#pragma once

#include <utility>
#include <vector>

#include "planner/cost/cached/step.h"

namespace meshwright {

/// Layouts whose times differ by less than this share are one tie. The range of a predicted time is
/// ten times as wide.
inline constexpr double kTie = 0.02;

/// What a tie goes by: the axes beside `dp` that a layout has, and then its options, such as
/// recomputation and offload.
std::pair<int64_t, int64_t> complexity_of(const Layout& layout);

/// What one layout saves over another in one part of a step. Negative where it loses.
struct Saving {
  enum Part : uint8_t { compute, bubble, waiting } part;
  Group group;  ///< That is waited for.
  double seconds;
};

/// The parts that differ, the largest saving first. They add up to the difference in step time.
std::vector<Saving> savings_of(const StepTime& faster, const StepTime& slower);

}  // namespace meshwright
