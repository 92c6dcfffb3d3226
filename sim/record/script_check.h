#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "planner/plan/plan.h"
#include "sim/record/script.h"
#include "sim/record/script_rules.h"

namespace meshwright {

struct ScriptReport {
  Layout layout;
  Diagnostics diagnostics;
  std::set<std::string> ignored;  ///< Rules that were broken, and that `expect.ignore` names.
  int64_t collectives = 0;
  int64_t steps = 0;
  std::optional<GradientComparison> parity;
  std::vector<std::string> conditions;  ///< Of the comparison, as in "in fp32".
  /// By area, what was not checked in it.
  std::map<std::string, std::vector<std::string>> not_checked;
  double seconds = 0;  ///< Of the ranks' first run.
};

/// Runs every rank of the script as it is written. For the comparison it runs them again if they
/// round or drop out, and then runs the script on one rank.
ScriptReport check_script(const Plan& plan, const Script& script,
                          const ScriptCheckOptions& options);

}  // namespace meshwright
