#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "planner/plan/plan.h"

namespace meshwright {

/// The user's own program, as `torchrun` would be given it.
struct Script {
  std::vector<std::string> words;  ///< A file or `-m MODULE`, and its arguments.
  std::string python = "python3";
  bool uses_network = false;
  /// Called often while it runs, if set. It may throw, to end the run.
  std::function<void()> on_tick;
};

struct ScriptCheckOptions {
  std::optional<std::string> reference;  ///< The one rank's arguments, or `none`.
  int64_t steps = 0;                     ///< 0: to the script's end.
};

/// The plan's layout without its model and workload, which the script replaces.
Layout layout_for_script(const Plan& plan);

/// The script with `{tp}` and its like replaced by their values.
Script with_values(Script script, const Layout& layout);

/// The same, but it refuses what is no Python file or module.
Script with_layout(Script script, const Layout& layout);

/// The script as the single rank runs it: with `arguments` in place of its own if there are any,
/// and with every degree in braces at 1.
Script on_one_rank(Script script, const Layout& layout,
                   const std::optional<std::string>& arguments);

}  // namespace meshwright
