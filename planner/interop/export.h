#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "planner/plan/plan.h"

namespace meshwright {

struct Export {
  std::string text;
  std::string_view extension;  ///< `sh`, `yaml`, `json`, `toml` or `py`.
  /// Keys outside `layout` that the plan writes and the target has no setting for.
  std::vector<std::string> not_exported;
  std::vector<std::string> notes;        ///< What else the user must do.
  Diagnostics warnings;                  ///< Where the target departs from a default of the plan.
  std::vector<std::string> environment;  ///< The `export` lines that the job needs.
};

/// `torch`, each dialect of a framework, and `slurm`.
std::vector<std::string> export_targets();

/// The flags, config or code that runs the plan's layout under `target`. Throws a `Failure` that
/// names each key that the target cannot express.
Export export_plan(const Plan& plan, std::string_view target);

}  // namespace meshwright
