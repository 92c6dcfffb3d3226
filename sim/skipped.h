#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "planner/plan/plan.h"

namespace meshwright {

struct Skipped {
  std::string area;
  std::string why;
};

/// How far a plan's layout could be resolved.
struct Reach {
  bool has_mesh = false;
  bool has_layout = false;  ///< It also splits the job, and the wiring has a value on each rank.
  bool is_placed = false;   ///< The mesh fills the cluster.
  bool can_run = false;     ///< It has a program, whose ops match.
};

/// A key of `expect` that is written, but cannot be judged.
struct Unjudged {
  std::string_view key;
  std::string why;
};

/// Empty if the plan has a program.
std::string why_no_program(const Plan& plan, bool has_layout);

std::vector<Unjudged> unjudged_expectations(const Plan& plan, const Reach& reach);

/// The areas of static rules that could not be applied in full. A default of `wiring` or `expect`
/// needs no check, so it causes no entry.
std::vector<Skipped> skipped_areas(const Plan& plan, const Reach& reach);

}  // namespace meshwright
