#pragma once

#include <map>
#include <string>

#include "planner/base/diagnostic.h"
#include "planner/job/layout.h"

namespace meshwright {

/// Where the ranks must sit for the named axes to have these groups, and the other axes to keep
/// their own. An axis is numbered as the group with rank 0 lists its members. Null if no rank
/// moves, or if the groups form no grid, which is reported.
Shared<DeviceOrder> order_devices(const std::map<std::string, RankLists>& groups,
                                  const Layout& layout, Diagnostics& diagnostics);

/// Groups from which `order_devices` finds the layout's device order again.
std::map<std::string, RankLists> groups_of_order(const Layout& layout);

}  // namespace meshwright
