#pragma once

#include <string>
#include <vector>

#include "planner/plan/condition.h"
#include "planner/plan/plan.h"

namespace meshwright {

/// Something that a framework refuses or gets wrong, though Meshwright can lower it.
struct FrameworkRule {
  std::string area;
  std::vector<Condition> when;
  Condition needs;
  std::string help;
  Severity severity = Severity::error;
};

/// One file of configs/frameworks.
struct Conventions {
  std::vector<AxisOrder> orders;  ///< That it can build, its default first.
  bool takes_any_order = false;
  EnumTable<Axis, bool> zero_axes;  ///< Those over which ZeRO shards, without `hsdp`.
  bool shards_experts_over_replicas = false;
  bool etp_is_tp = false;
  int64_t zero_in_pipeline = 3;  ///< What its FSDP amounts to there.
  SpMode sp_mode = SpMode::strict;
  /// What it does under that name. Left at `selective`, it is Meshwright's own policy.
  Recomputation selective{Recompute::selective};
  RecomputeModules recompute_modules;  ///< Those that it has a setting for.
  bool fused_norms = false;            ///< As in `Recomputation`.
  bool recomputes_by_count = false;    ///< Each chunk recomputes as many layers as the largest.
  bool overlaps_only_zero = false;  ///< `overlap_dp` does nothing under ZeRO 0, or in a pipeline.
  Runtime runtime;
  std::vector<FrameworkRule> rules;
  /// What it has a setting for. `plan` keeps to each of these unless the file writes the key that
  /// it starts with; `check` does not ask, since users add features of their own.
  std::vector<Condition> offers;
};

const Conventions& conventions_of(Framework framework);

/// Whether the plan says enough to tell that `layout` breaks the rule.
bool breaks(const FrameworkRule& rule, const Plan& plan, const Layout& layout);

Diagnostic diagnose(const FrameworkRule& broken, const Plan& plan, const Layout& layout);

/// Reports each rule of the plan's framework that `layout` breaks.
void check_framework(const Plan& plan, const Layout& layout, Diagnostics& diagnostics);

}  // namespace meshwright
