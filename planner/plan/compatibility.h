#pragma once

#include <optional>

#include "planner/plan/plan.h"

namespace meshwright {

/// Reports the keys of a layout that cannot work together, or with this model and workload.
void check_compatibility(const std::optional<Model>& model, const Workload& workload,
                         const Layout& layout, Diagnostics& diagnostics);

}  // namespace meshwright
