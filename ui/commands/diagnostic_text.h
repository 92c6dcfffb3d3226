#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "planner/base/diagnostic.h"

namespace meshwright::cli {

std::string_view name_of(Severity severity);

/// What the manual says that the fault does on a cluster. Empty if it would never get there.
std::string_view effect_of(const Diagnostic& diagnostic);

/// That effect and the help, each with its label.
std::vector<std::string> notes_of(const Diagnostic& diagnostic);

/// The diagnostics as a compiler prints them, each with its line of `source`.
std::string as_text(const Diagnostics& diagnostics, std::string_view file, std::string_view source);

}  // namespace meshwright::cli
