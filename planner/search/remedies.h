#pragma once

#include <string>
#include <vector>

#include "planner/plan/plan.h"
#include "planner/search/search.h"

namespace meshwright {

/// Changes to a plan of which no layout fits, each of which is enough by itself: with it, a layout
/// that does was found among the framework's. Each takes one look at a few meshes, so some may be
/// missed.
std::vector<std::string> remedies_for(const Plan& plan, const SearchOptions& options);

}  // namespace meshwright
