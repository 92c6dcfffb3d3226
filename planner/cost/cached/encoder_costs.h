#pragma once

#include <string_view>

#include "planner/cost/cached/costed_parts.h"
#include "planner/cost/cached/stages.h"

namespace meshwright {

/// What an encoder of images or audio takes of a rank of the first stage in a step. Its time is
/// that of its passes with their own collectives, and leaves out the traffic of its weights.
PartCost encoder_cost(std::string_view name, const Job& job, const StageSummaries& stages,
                      Network& network);

}  // namespace meshwright
