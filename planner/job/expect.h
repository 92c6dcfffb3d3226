#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/diagnostic.h"
#include "planner/job/group.h"

namespace meshwright {

/// The first parts of the rules' names.
inline constexpr auto kAreas = names("input", "mesh", "shape", "data", "seed", "gradient", "device",
                                     "placement", "schedule", "memory", "parity", "expect");

/// A plan's assertions about itself.
struct Expect {
  std::optional<double> max_memory;  ///< Reserved on the worst rank.
  std::optional<double> max_step_time;
  std::optional<double> min_mfu;
  std::optional<double> max_prefill;  ///< This and the next are of a job that generates.
  std::optional<double> max_tpot;
  std::vector<Group> within_node;
  std::map<Group, std::vector<std::vector<Rank>>> groups;
  std::vector<std::string> checks;  ///< Areas that must not be skipped.
  std::vector<std::string> ignore;  ///< Rules, or whole areas.

  [[nodiscard]] bool has_budget() const {
    return max_memory || max_step_time || min_mfu || max_prefill || max_tpot;
  }
  [[nodiscard]] bool ignores(const Diagnostic& diagnostic) const {
    return area(diagnostic) != "input" && std::ranges::any_of(ignore, [&](const std::string& name) {
             return name == diagnostic.rule || name == area(diagnostic);
           });
  }
};

}  // namespace meshwright
