#pragma once

#include "planner/cost/cached/stages.h"

// What offload keeps in the hosts' memory. The processes themselves are not counted.
namespace meshwright {

/// For one unit of a bucket's block, or one pass through a layer.
double bytes_on_host(const Block& block);

/// For one rank of a stage.
double bytes_on_host(const StageSummaries& stages, int64_t stage);

/// For all ranks of the node that keeps the most. Ranks fill nodes in order.
double bytes_on_fullest_node(const StageSummaries& stages, const Layout& layout,
                             int64_t ranks_per_node);
/// The same, from what one rank of each stage keeps there.
double bytes_on_fullest_node(const std::vector<double>& by_stage, const Layout& layout,
                             int64_t ranks_per_node);

}  // namespace meshwright
