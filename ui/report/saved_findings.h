#pragma once

#include <optional>
#include <string>

#include "planner/base/diagnostic.h"

namespace meshwright::report {

/// What `check` or `hang` printed with `--format json`.
struct SavedFindings {
  std::string plan;  ///< The text of one that has only its layout.
  Diagnostics diagnostics;
};

/// Nothing for any other text.
std::optional<SavedFindings> read_findings(const std::string& text);

}  // namespace meshwright::report
