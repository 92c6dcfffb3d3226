#pragma once

#include "planner/search/search.h"

namespace meshwright {

/// `search`, for a job that generates. It has few layouts, so all are costed. They are ranked by
/// their tokens a second, and those that miss a limit of `expect` are left out.
Ranking search_serving(const Plan& plan, const SearchOptions& options);

}  // namespace meshwright
