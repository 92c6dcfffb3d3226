#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "planner/cluster/profile.h"

namespace meshwright {

/// The collective that `all_reduce`, `AllReduce`, `alltoall_perf` or `sendrecv` stands for.
std::optional<CollectiveKind> collective_named(std::string_view name);

/// Reads the tables in a log of NVIDIA's nccl-tests, of any version. With `op`, only those of that
/// collective are read, and tables that do not name theirs are taken to be of it. A curve whose
/// table lists no devices has no `site`. Throws a `BadText`.
std::vector<CollectiveCurve> parse_nccl_log(std::string_view text,
                                            std::optional<CollectiveKind> op);

}  // namespace meshwright
