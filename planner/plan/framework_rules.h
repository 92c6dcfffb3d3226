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

struct FrameworkRules {
  std::vector<FrameworkRule> rules;
  /// What it has a setting for. `plan` keeps to each of these unless the file writes the key that
  /// it starts with; `check` does not ask, since users add features of their own.
  std::vector<Condition> offers;
};

const FrameworkRules& rules_of(Framework framework);

/// Whether the plan says enough to tell that `layout` breaks the rule.
bool breaks(const FrameworkRule& rule, const Plan& plan, const Layout& layout);

Diagnostic diagnose(const FrameworkRule& broken, const Plan& plan, const Layout& layout);

/// Reports each rule of the plan's framework that `layout` breaks.
void check_framework(const Plan& plan, const Layout& layout, Diagnostics& diagnostics);

}  // namespace meshwright
