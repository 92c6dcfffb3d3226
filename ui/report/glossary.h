#pragma once

#include <string_view>

namespace meshwright::report {

/// A sentence or two on a key of the plan, a group or a figure. Empty for an unknown term.
std::string_view meaning_of(std::string_view term);

}  // namespace meshwright::report
