#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "planner/interop/import.h"
#include "planner/plan/plan.h"

namespace meshwright {

struct Rewrite {
  std::string text;  ///< In the encoding of the original.
  std::string diff;  ///< Unified; empty if the file already has the layout.
  std::string framework;
  std::vector<std::string> notes;  ///< What else the user must do.
  Diagnostics warnings;
};

/// The user's script or config with the plan's layout, and every other byte as it was. The result
/// is read back, and must be the plan's job. Throws a `Failure` that says what to edit where that
/// cannot be done. A diagnostic has either a line of `bytes` or a key of the plan.
Rewrite export_into(const Plan& plan, const std::string& bytes, const std::filesystem::path& file,
                    const ImportOptions& options = {});

}  // namespace meshwright
