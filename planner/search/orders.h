#pragma once

#include <vector>

#include "planner/plan/plan.h"

namespace meshwright {

/// The axis orders that the layout's framework can build and that differ on this cluster, the
/// default first. Two orders are alike if the same axes lie within, across and beyond each of its
/// parts: an NVLink domain, a node, the nodes of a switch.
std::vector<AxisOrder> distinct_orders(Layout layout, const Cluster& cluster);

}  // namespace meshwright
