#pragma once

#include <vector>

#include "planner/cost/collective_call.h"

namespace meshwright {

/// What one rank sends over a group in a step.
struct Traffic {
  Group group;
  int64_t members;
  Medium farthest = Medium::nvlink;
  double bytes = 0;
  double seconds = 0;  ///< Hidden behind compute or not.
  EnumTable<Medium, double> bytes_by_link;
};

/// Counts so many `calls` of a collective into `all`, which stays in the order of its groups.
void add_traffic(const CollectiveCall& collective, double calls, const Mesh& mesh, Network& network,
                 std::vector<Traffic>& all);

}  // namespace meshwright
