// Any text is refused with a way out, or is a plan; and a plan that is written out reads back.

#include "planner/plan/plan.h"

#include "planner/mesh/wiring_values.h"
#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"
#include "tests/fuzz/fuzz.h"

namespace meshwright {
namespace {

/// No file lies below it, so a relative path opens nothing.
constexpr std::string_view kFolder = "/dev/null";
constexpr int64_t kMostRanksEvaluated = 4096;

}  // namespace

void fuzz(std::string_view text) {
  Plan plan;
  try {
    plan = parse_plan(std::string(text), kFolder);
  } catch (const Failure& failure) {
    require_explained(failure.diagnostics());
    return;
  }
  Diagnostics diagnostics;
  check_world_size(plan, diagnostics);
  const auto layout = resolve_layout(plan.layout, plan.model, plan.workload, diagnostics);
  if (layout && layout->world_size() <= kMostRanksEvaluated) {
    check_evaluable(plan.wiring, *layout, diagnostics);
  }
  require_explained(diagnostics);
  if (!layout || has_errors(diagnostics) || !keys_missing_for_job(plan).empty()) return;

  const Plan again = parse_plan(complete_plan_text(plan, *layout), kFolder);
  require(resolve_layout(again.layout, again.model, again.workload, diagnostics) == layout,
          "a written plan has the same layout");
}

}  // namespace meshwright
