#pragma once

#include <vector>

#include "planner/plan/plan.h"
#include "planner/search/search_rules.h"

namespace meshwright {

/// `layout` with each way to place and run a pipeline's encoders and VAE that the plan leaves open
/// and its framework allows. The simplest comes first, so that it wins a tie.
std::vector<Layout> part_choices(const Plan& plan, const SearchRules& rules, const Layout& layout,
                                 Diagnostics* why = nullptr);

}  // namespace meshwright
