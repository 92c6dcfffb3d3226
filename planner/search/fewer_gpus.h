#pragma once

#include <optional>

#include "planner/search/search.h"

namespace meshwright {

/// A layout on a part of the cluster that is faster than `best`, which uses all of it. It is looked
/// for only where the number of GPUs divides the job badly, or `best` mostly waits.
std::optional<RankedLayout> faster_on_fewer(const Plan& plan, const Cost& best,
                                            SearchOptions options);

}  // namespace meshwright
