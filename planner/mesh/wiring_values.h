#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planner/job/wiring.h"
#include "planner/mesh/mesh.h"

namespace meshwright {

/// Whether the plan gives that key. If not, it has its default.
bool is_written(const Wiring& wiring, Wired key);

/// `wiring.data_rank`, as a diagnostic names the key.
std::string plan_key(Wired key);

/// What the key comes to on `rank`. Throws a `Failure` if it has no value there.
int64_t value_on(const Wiring& wiring, Wired key, const Mesh& mesh, Rank rank);

/// The same, by rank.
std::vector<int64_t> values_by_rank(const Wiring& wiring, Wired key, const Mesh& mesh);

/// Reports what leaves some rank with nothing to compute: a key that has no value on it, a divisor
/// of 0, or no shard to read. Returns whether there is no such fault, so that a job can be lowered.
bool check_evaluable(const Wiring& wiring, const Layout& layout, Diagnostics& diagnostics);

}  // namespace meshwright
