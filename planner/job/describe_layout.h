#pragma once

#include <string>
#include <vector>

#include "planner/job/layout.h"

// A layout in words, for reports and diagnostics.
namespace meshwright {

/// The axes of degree 2 or more, outermost first: `pp 4 × dp 16 × tp 8, ep 8`.
std::string describe_mesh(const Layout& layout);

/// The schedule, and whatever else is not at its default.
std::vector<std::string> describe_options(const Layout& layout);

/// The mesh, the ZeRO stage, the micro-batches and the options.
std::string describe_layout(const Layout& layout);

}  // namespace meshwright
