#pragma once

#include <string_view>

#include "planner/cluster/node.h"

namespace meshwright {

/// Reads the matrix that `nvidia-smi topo -m` prints; of several, the first. Throws a `BadText`.
NodeTopology parse_topology(std::string_view text);

}  // namespace meshwright
