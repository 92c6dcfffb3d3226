#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "planner/plan/plan.h"
#include "planner/search/search.h"
#include "sim/local/parity.h"
#include "sim/skipped.h"

namespace meshwright {

enum class Numeric : uint8_t { automatic, on, off };
template <>
inline constexpr auto kNames<Numeric> = names("auto", "on", "off");

/// `auto` runs a numeric pass that is estimated to take up to this much CPU time.
inline constexpr double kAutomaticSeconds = 60;

/// `simulate`, which needs LibTorch and so is handed in. It is called only if the numeric pass
/// runs, and if it is empty that pass is skipped.
using Simulator = std::function<Simulation(const Program&, const Job&)>;

struct NumericPass {
  Job job;  ///< As it was simulated.
  bool is_twin = false;
  Simulation simulation;
};

struct CheckReport {
  Diagnostics diagnostics;
  std::vector<Skipped> skipped;
  std::set<std::string> ignored;  ///< Rules that were broken, and that `expect.ignore` names.
  std::optional<Layout> layout;
  std::optional<NumericPass> numeric;
};

/// Every static rule that the plan has the sections for. The layout is set if a program can be
/// built, whatever else is wrong.
CheckReport check_statically(const Plan& plan);

/// The errors of the plan's wiring under a layout that splits its job, for a search to pass it
/// over.
Diagnostics wiring_errors(const Plan& plan, const Layout& layout);

/// The static rules, then the numeric pass: even after a static error, so that its damage shows.
CheckReport check(const Plan& plan, Numeric numeric, const Simulator& simulator);

/// `search`, without the layouts under which the plan's wiring is wrong.
Ranking search_as_wired(const Plan& plan, SearchOptions options);

}  // namespace meshwright
