// A target has no setting for much of `runtime`, and its own meaning of `selective`. So what it
// would run is costed, beside what the plan says.
#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/interop/writers.h"
#include "planner/plan/resolve.h"
#include "planner/plan/serving.h"

namespace meshwright::interop {
namespace {

/// A smaller change is far inside the error of a prediction.
constexpr double kNotable = 1.02;

/// The keys of `runtime`, and those of `workload` that no model is needed to read.
Plan software_of(Framework framework, const Facts& facts) {
  constexpr auto kWorkloadKeys =
      names("workload.dtype", "workload.hidden_dropout", "workload.attention_dropout");
  Facts kept{{"framework", name_of(framework)}};
  for (const auto& each : facts.items()) {
    if (each.key().starts_with("runtime.") || std::ranges::count(kWorkloadKeys, each.key()) > 0) {
      kept[each.key()] = each.value();
    }
  }
  return parse_plan(text_of(nested(kept)));
}

Job job_as_read(const Dialect& dialect, const Retargeted& exported, Facts read) {
  const Facts own = facts_of(exported.plan, exported.layout);
  for (const auto& each : own.items()) {
    if (each.key().starts_with("workload.") || is_left_to_user(dialect, each.key())) {
      read.emplace(each.key(), Facts(each.value()));
    }
  }
  const Plan software = software_of(dialect.framework, read);
  Job job{recipe_of(exported.plan), exported.layout};
  job.runtime = software.runtime;
  job.workload.dtype = software.workload.dtype;
  job.workload.hidden_dropout = software.workload.hidden_dropout;
  job.workload.attention_dropout = software.workload.attention_dropout;

  Diagnostics reported_elsewhere;
  const Plan arranged = parse_plan(text_of({{"framework", name_of(dialect.framework)},
                                            {"layout", nested(read).value("layout", Facts())}}));
  const auto layout = resolve_layout(arranged.layout, job.model, job.workload, reported_elsewhere);
  if (layout && layout->world_size() == job.layout.world_size()) job.layout = *layout;
  return job;
}

std::vector<std::string> changes_between(const Job& ours, const Job& theirs) {
  const auto keys_of = [](const Job& job) {
    return facts_of({.model = job.model, .workload = job.workload, .runtime = job.runtime},
                    job.layout);
  };
  const Facts before = keys_of(ours);
  const Facts after = keys_of(theirs);
  std::vector<std::string> changes;
  for (const auto& each : before.items()) {
    const Facts other = after.value(each.key(), Facts());
    if (other == each.value() || each.key().starts_with("job.")) continue;
    changes.push_back(other.is_null() ? fmt::format("no `{}`", each.key())
                                      : fmt::format("`{}: {}`", each.key(), text_of(other)));
  }
  if (ours.layout.recompute == Recompute::selective &&
      recomputation_of(ours.layout) != recomputation_of(theirs.layout)) {
    changes.emplace_back("its own meaning of `selective`");
  }
  return changes;
}

}  // namespace

Runtime runtime_under(Framework framework, const Facts& facts) {
  return software_of(framework, facts).runtime;
}

void compare_costs(const Dialect& dialect, const Plan& written, const Retargeted& exported,
                   const Facts& read, Diagnostics& diagnostics) {
  // A server takes its formats from the checkpoint, which no setting shows.
  const bool is_served = written.workload.generates() || is_served_without_requests(exported.plan);
  if (is_served || !written.cluster || !keys_missing_for_job(written).empty()) return;
  Diagnostics reported_elsewhere;
  const auto own =
      resolve_layout(written.layout, written.model, written.workload, reported_elsewhere);
  const Job ours{recipe_of(written), own.value_or(exported.layout)};
  const Job theirs = job_as_read(dialect, exported, read);
  const std::vector<std::string> changes = changes_between(ours, theirs);
  if (changes.empty()) return;

  const Cost planned = CostModel(ours, *written.cluster).cost(ours.layout);
  const Cost run = CostModel(theirs, *written.cluster).cost(theirs.layout);
  const bool overflows = planned.fits() && !run.fits();
  if (!overflows && run.time.step < kNotable * planned.time.step &&
      run.memory.reserved < kNotable * planned.memory.reserved) {
    return;
  }
  const auto figures = [](const Cost& cost) {
    return fmt::format("{} and {}", format_quantity(cost.time.step, Dimension::seconds),
                       format_quantity(cost.memory.reserved, Dimension::bytes));
  };
  diagnostics.push_back(
      {overflows ? "mesh.export" : "mesh.export_differs", "runtime",
       fmt::format("under {} a step would take {}{}, where the plan has {}: it runs with {}",
                   dialect.name, figures(run), overflows ? ", which does not fit" : "",
                   figures(planned), fmt::join(changes, ", ")),
       written.layout.framework == dialect.framework
           ? "change those in your job; or write them into the plan, and run `meshwright plan` "
             "again"
           : fmt::format("write `framework: {}`, and run `meshwright plan` again",
                         name_of(dialect.framework)),
       overflows ? Severity::error : Severity::warning});
}

}  // namespace meshwright::interop
