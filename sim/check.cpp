#include "sim/check.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/lower/lower.h"
#include "planner/mesh/formula.h"
#include "planner/mesh/wiring_values.h"
#include "planner/plan/framework_rules.h"
#include "planner/plan/resolve.h"
#include "sim/local/twin.h"
#include "sim/rules/rules.h"
#include "sim/rules/wiring_rules.h"

namespace meshwright {
namespace {

/// The first error of wiring that the simulation acts out.
std::optional<std::string> cause_of_damage(const Diagnostics& diagnostics) {
  constexpr auto kNotSimulated = names("wiring.device", "wiring.init_seed", "wiring.sampler_tail");
  for (const Diagnostic& each : diagnostics) {
    if (each.severity == Severity::error && each.key.starts_with("wiring.") &&
        std::ranges::count(kNotSimulated, each.key) == 0) {
      return each.rule;
    }
  }
  return std::nullopt;
}

/// Runs the numeric pass, or says why not.
std::string check_numerically(const Job& job, Numeric numeric, const Simulator& simulator,
                              CheckReport& report, Diagnostics& found) {
  const bool is_twin = !is_small(job);
  const Job simulated = in_fp32(is_twin ? twin_of(job) : job);
  if (const double bytes = parity_bytes(simulated); bytes > kSimulationBytes) {
    std::string why = fmt::format("even the twin would take about {}, and the limit is {}",
                                  format_quantity(bytes, Dimension::bytes),
                                  format_quantity(kSimulationBytes, Dimension::bytes));
    if (numeric == Numeric::on) {
      found.push_back(
          {"input.limit", "layout", why, "simulate the same layout with a smaller `dp`"});
    }
    return why;
  }

  if (const double seconds = simulation_seconds(simulated);
      numeric == Numeric::automatic && seconds > kAutomaticSeconds) {
    return fmt::format("it would take about {} of CPU time; `--numeric on` simulates all the same",
                       format_quantity(seconds, Dimension::seconds));
  }

  const Program program = lower(simulated);
  if (const Diagnostics faults = verify(program); !faults.empty()) {
    if (!has_errors(report.diagnostics)) found = faults;
    return "the program cannot run";
  }
  report.numeric = {simulated, is_twin, simulator(program, simulated)};
  if (const auto& fault = report.numeric->simulation.parity.diagnostic) {
    found.push_back(*fault);
    if (const auto cause = cause_of_damage(report.diagnostics)) {
      found.back().help = fmt::format("this is the damage that `{}` does; mend that first", *cause);
    }
  }
  return {};
}

/// `resolve_layout` gives nothing for a layout that does not split the job. Its mesh may still be
/// sound, and then the rules of wiring have faults of their own to report, unless they need the
/// micro-batches.
std::optional<Layout> mesh_alone(const Plan& plan) {
  for (const auto& formula : plan.wiring.formulas.values) {
    if (formula &&
        (mentions(*formula, "num_micro_batches") || mentions(*formula, "micro_batch_size"))) {
      return std::nullopt;
    }
  }
  const PartialLayout& written = plan.layout;
  const PartialLayout mesh{.framework = written.framework,
                           .degrees = written.degrees,
                           .dp = written.dp,
                           .sp = written.sp,
                           .order = written.order,
                           .hsdp = written.hsdp,
                           .groups = written.groups,
                           .ep = written.ep,
                           .etp = written.etp,
                           .zero = written.zero};
  Diagnostics already_reported;
  return resolve_layout(mesh, std::nullopt, {}, already_reported);
}

/// The plan with the defaults of the keys that `faults` are about.
Plan without_faulty_wiring(Plan plan, const Diagnostics& faults) {
  for (const Wired key : every<Wired>()) {
    if (std::ranges::count(faults, plan_key(key), &Diagnostic::key) > 0) {
      plan.wiring.formulas[key] = nullptr;
    }
  }
  return plan;
}

/// Adds those of `found` that the plan does not ignore.
void record(const Diagnostics& found, const Expect& expect, CheckReport& report) {
  for (const Diagnostic& diagnostic : found) {
    if (expect.ignores(diagnostic)) {
      report.ignored.insert(diagnostic.rule);
    } else {
      report.diagnostics.push_back(diagnostic);
    }
  }
}

}  // namespace

CheckReport check_statically(const Plan& plan) {
  CheckReport report;
  Diagnostics found;
  check_world_size(plan, found);
  const bool fills_cluster = plan.cluster && found.empty();

  // What leaves no program cannot be ignored, and so goes straight into the report.
  report.layout = resolve_layout(plan.layout, plan.model, plan.workload, report.diagnostics);
  if (report.layout) check_framework(plan, *report.layout, found);
  const auto layout = report.layout ? report.layout : mesh_alone(plan);
  if (layout && !check_evaluable(plan.wiring, *layout, report.diagnostics)) report.layout.reset();

  std::optional<Program> program;
  if (why_no_program(plan, report.layout.has_value()).empty())
    program = lower({recipe_of(plan), layout.value()});
  if (layout) {
    const Mesh mesh(*layout);
    const Plan usable = without_faulty_wiring(plan, report.diagnostics);
    check_wiring({usable, *layout, mesh, program ? &*program : nullptr}, found);
    check_expected_groups(plan.expect, mesh, found);
    if (fills_cluster) {
      check_placement(*layout, plan.cluster.value(), found);
      check_within_node(plan.expect, mesh, plan.cluster.value(), found);
    }
  }
  Reach reach{layout.has_value(), report.layout.has_value(), layout && fills_cluster};
  if (program) {
    const Diagnostics faults = verify(*program);
    found.insert(found.end(), faults.begin(), faults.end());
    reach.can_run = faults.empty();
    const Job job{recipe_of(plan), layout.value()};
    if (plan.cluster) check_memory(job, *plan.cluster, found);
    if (plan.cluster && plan.expect.has_budget() && faults.empty()) {
      check_budgets(plan.expect, job, *plan.cluster, found);
    }
  }
  for (const auto& [key, why] : unjudged_expectations(plan, reach)) {
    const std::string rule = fmt::format("expect.{}", key);
    found.push_back({rule, rule, fmt::format("`{}` cannot be judged: {}", key, why),
                     fmt::format("supply what it needs, or take `{}` out of `expect`", key)});
  }
  record(found, plan.expect, report);
  report.skipped = skipped_areas(plan, reach);
  return report;
}

Diagnostics wiring_errors(const Plan& plan, const Layout& layout) {
  Diagnostics found;
  if (!plan.lines.contains("wiring") || !check_evaluable(plan.wiring, layout, found)) return found;
  const Program program = lower({recipe_of(plan), layout});
  check_wiring({plan, layout, program.mesh, &program}, found);
  std::erase_if(found, [&](const Diagnostic& each) {
    return each.severity != Severity::error || plan.expect.ignores(each);
  });
  return found;
}

Ranking search_as_wired(const Plan& plan, SearchOptions options) {
  if (plan.lines.contains("wiring")) {
    options.faults_of = [&](const Layout& layout) { return wiring_errors(plan, layout); };
  }
  return search(plan, options);
}

CheckReport check(const Plan& plan, Numeric numeric, const Simulator& simulator) {
  CheckReport report = check_statically(plan);
  Diagnostics found;
  std::string why =
      numeric == Numeric::off ? "`--numeric off`" : why_no_program(plan, report.layout.has_value());
  if (why.empty() && !simulator) why = "this build has no LibTorch; the conda package does";
  if (why.empty()) {
    why = check_numerically({recipe_of(plan), report.layout.value()}, numeric, simulator, report,
                            found);
  }
  if (!why.empty()) report.skipped.push_back({"parity", why});

  for (const auto& [area, reason] : report.skipped) {
    if (std::ranges::count(plan.expect.checks, area) == 0) continue;
    found.push_back(
        {"expect.checks", "expect.checks",
         fmt::format("the `{}` checks are required, but were skipped: {}", area, reason),
         fmt::format("supply what they need, or take `{}` out of `checks`", area)});
  }
  record(found, plan.expect, report);
  return report;
}

}  // namespace meshwright
