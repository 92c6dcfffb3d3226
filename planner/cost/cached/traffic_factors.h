#pragma once

#include <map>
#include <vector>

#include "planner/cluster/cluster.h"
#include "planner/nn/recipe.h"

namespace meshwright {

/// The factors on each group's times that, with one factor on whole steps, best explain the runs.
/// An error that grows with a group's share of the step is so put down to that group. What is left
/// over is a `Correction`'s.
std::map<Group, double> traffic_factors(const std::vector<TimedRun>& runs, Cluster cluster);

}  // namespace meshwright
