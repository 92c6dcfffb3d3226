#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "planner/interop/import.h"
#include "planner/plan/plan.h"
#include "sim/record/script.h"

namespace meshwright {

struct TrialOptions {
  int64_t steps = 5;
  std::optional<int64_t> top;
  std::string into;     ///< The script or config that gets each layout; by default a launch script.
  std::string scratch;  ///< The folder in which the script's changes to files are kept.
  ImportOptions reading;
};

/// The user's job, as it starts with one layout.
struct Trial {
  Layout layout;
  Script script;
  /// A shell script, which starts the ranks itself. Otherwise it is what each rank runs.
  bool is_launcher = false;
  std::filesystem::path replaced;  ///< If not empty, a file that the job is to read as
  std::string replacement;
};

/// For the plan's layout, or for the best that give the script different commands. Throws a
/// `Failure` if the script cannot be told a layout, or could escape the guard on the user's files.
std::vector<Trial> trials_of(const Plan& plan, const Script& script, const TrialOptions& options,
                             Diagnostics& warnings);

}  // namespace meshwright
