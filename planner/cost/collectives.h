#pragma once

#include "planner/cost/collective_call.h"

namespace meshwright {

/// How long a collective takes while all groups of its kind run it, by the algorithm that NCCL
/// would find fastest. The cluster's profile corrects it.
double collective_seconds(const CollectiveCall& collective, const Grouping& grouping,
                          Network& network);

/// The same for a copy between the device and pinned memory, while every GPU makes one.
double copy_seconds(double bytes, const Cluster& cluster);

}  // namespace meshwright
