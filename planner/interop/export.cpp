#include "planner/interop/export.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/spelling.h"
#include "planner/interop/comments.h"
#include "planner/interop/writers.h"
#include "planner/plan/framework_rules.h"
#include "planner/plan/resolve.h"

namespace meshwright::interop {
namespace {

constexpr EnumTable<Syntax, std::string_view> kExtensions{{"sh", "yaml", "json", "toml", "py"}};

Layout resolved(const Plan& plan) {
  Diagnostics diagnostics;
  check_world_size(plan, diagnostics);
  const auto layout = resolve_layout(plan.layout, plan.model, plan.workload, diagnostics);
  if (!layout || has_errors(diagnostics)) throw Failure(diagnostics);
  return *layout;
}

/// The written keys of `workload` and `runtime` that are not in `kept`, nor anything under them.
std::vector<std::string> keys_left_out(const Plan& plan, const std::vector<std::string>& kept) {
  std::vector<std::string> keys;
  for (const auto& entry : plan.lines) {
    const std::string& key = entry.first;
    const bool is_kept = std::ranges::any_of(kept, [&](const std::string& each) {
      const bool has_pixels = each == "workload.video.height" || each == "workload.image.height";
      return each == key || each.starts_with(key + ".") || (key == "workload.latent" && has_pixels);
    });
    const bool is_setting = key.starts_with("workload.") || key.starts_with("runtime.");
    const bool is_listed = !keys.empty() && key.starts_with(keys.back()) &&
                           key.find_first_of(".[", keys.back().size()) == keys.back().size();
    if (is_setting && !is_kept && !is_listed) keys.push_back(key);
  }
  return keys;
}

void require_few_enough_nodes(const Dialect& dialect, const Plan& plan, const Layout& layout) {
  if (!dialect.has_one_node || !plan.cluster || nodes_of(plan, layout).count == 1) return;
  throw Failure(Diagnostic{"mesh.export", "cluster",
                           fmt::format("{} cannot express `cluster.nodes: {}`: it starts its own "
                                       "ranks, on one node",
                                       dialect.name, plan.cluster->nodes()),
                           "plan for one node, and start a server on each"});
}

Export export_dialect(const Dialect& dialect, const Plan& written) {
  Diagnostics diagnostics;
  const Retargeted exported = retarget(dialect, written, diagnostics);
  const Plan& plan = exported.plan;
  const Layout& layout = exported.layout;
  const std::vector<Written> settings = write_settings(dialect, plan, layout);
  const Facts read = check_round_trip(dialect, settings, plan, layout, diagnostics);
  drop_waived_refusals(plan, diagnostics);
  throw_if_errors(diagnostics);
  compare_costs(dialect, written, exported, read, diagnostics);
  throw_if_errors(diagnostics);

  std::vector<std::string> kept;
  const Facts facts = facts_of(plan, layout);
  for (const auto& each : read.items()) {
    if (facts.value(each.key(), Facts()) == each.value()) kept.push_back(each.key());
  }
  std::erase_if(diagnostics, [&](const Diagnostic& each) { return plan.expect.ignores(each); });

  Export result{render(dialect, settings, plan, layout),
                kExtensions[dialect.syntax],
                keys_left_out(plan, kept),
                {},
                std::move(diagnostics),
                environment_of(settings)};
  if (dialect.syntax != Syntax::flags && !result.environment.empty()) {
    result.notes.push_back(
        fmt::format("Before you start it: {}", fmt::join(result.environment, "; ")));
  }
  for (const std::string& name : dialect.engine_decides) {
    if (plan.lines.contains(full_key(name))) result.not_exported.push_back(full_key(name));
  }
  for (const Written& each : settings) {
    if (!each.entry->note.empty()) result.notes.push_back(each.entry->note);
  }
  return result;
}

/// A framework that takes flags gets them. For the others, the job's arguments are the program.
Export export_slurm(const Plan& plan) {
  const Dialect* dialect = find_dialect(name_of(plan.layout.framework));
  Export result = dialect != nullptr ? export_dialect(*dialect, plan) : Export{};
  const Nodes nodes = nodes_of(plan, resolved(plan));
  if (dialect == nullptr || dialect->syntax != Syntax::flags) {
    std::string command;
    for (const std::string& line : result.environment) command += line + "\n";
    result = {.text = command + torchrun_command(nodes) + " \\\n  \"$@\"\n",
              .notes = {"Give sbatch your program and its arguments after this script.",
                        fmt::format("The layout itself is in `meshwright export --to {}`.",
                                    name_of(plan.layout.framework))},
              .warnings = result.warnings,
              .environment = result.environment};
  }
  result.text = slurm_script(plan, nodes, result.text);
  result.extension = kExtensions[Syntax::flags];
  return result;
}

}  // namespace

void drop_waived_refusals(const Plan& plan, Diagnostics& diagnostics) {
  std::erase_if(diagnostics, [&](const Diagnostic& each) {
    return each.rule.ends_with(".framework") && plan.expect.ignores(each);
  });
}

Retargeted retarget(const Dialect& dialect, const Plan& written, Diagnostics& diagnostics,
                    const Runtime* runtime) {
  Plan plan = written;
  plan.layout.framework = dialect.framework;
  if (dialect.selective_is_per_op && plan.layout.recompute == Recompute::selective) {
    plan.layout.recompute = Recompute::per_op;
  }
  const Layout layout = resolved(plan);
  if (written.layout.framework != dialect.framework) {
    Facts stated = facts_of(written, layout);
    const Facts all = stated;
    for (const auto& each : all.items()) {
      if (!written.lines.contains(each.key())) stated.erase(each.key());
    }
    plan.runtime = runtime_under(dialect.framework, stated);
    if (const auto own = resolve_layout(written.layout, plan.model, plan.workload, diagnostics)) {
      compare_groups(dialect.name, plan, *own, layout,
                     plan.lines.contains("framework") ? Severity::error : Severity::warning,
                     diagnostics);
    } else {
      diagnostics.clear();
    }
  }
  if (runtime != nullptr) plan.runtime = *runtime;
  // An uneven split is exported, whether or not the plan spells it out.
  Plan spelled = plan;
  spelled.layout.stage_layers = layout.stage_layers;
  check_framework(spelled, layout, diagnostics);
  drop_waived_refusals(plan, diagnostics);
  throw_if_errors(diagnostics);
  require_few_enough_nodes(dialect, plan, layout);
  return {std::move(plan), layout};
}

}  // namespace meshwright::interop

namespace meshwright {

std::vector<std::string> export_targets() {
  std::vector<std::string> targets{"torch"};
  for (const auto& dialect : interop::dialects()) {
    if (!dialect.is_only_read) targets.push_back(dialect.name);
  }
  targets.emplace_back("slurm");
  return targets;
}

Export export_plan(const Plan& plan, std::string_view target) {
  using namespace interop;
  Export result;
  if (const Dialect* dialect = find_dialect(target); dialect != nullptr && !dialect->is_only_read) {
    const bool is_deepspeeds =
        dialect->on_deepspeed && plan.layout.framework == Framework::deepspeed;
    result = export_dialect(is_deepspeeds ? *dialect->on_deepspeed : *dialect, plan);
  } else if (target == "slurm") {
    result = export_slurm(plan);
  } else if (target == "torch") {
    result = {device_mesh_code(plan, resolved(plan)), kExtensions[Syntax::python],
              keys_left_out(plan, {})};
  } else {
    const auto targets = export_targets();
    throw Failure(Diagnostic{
        .rule = "input.value",
        .message = fmt::format("there is no target {}", quote(target)),
        .help = suggest(target, std::vector<std::string_view>(targets.begin(), targets.end()))});
  }
  if (result.extension != kExtensions[Syntax::json]) {
    for (const std::string& note : result.notes) result.text += commented(note);
    result.text += commented_list("Not set here:", result.not_exported);
  }
  return result;
}

}  // namespace meshwright
