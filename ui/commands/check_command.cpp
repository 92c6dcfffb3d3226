#include <algorithm>

#include <fmt/format.h>

#include "exec/engine.h"
#include "planner/base/quantity.h"
#include "planner/ir/program.h"
#include "planner/plan/write_plan.h"
#include "sim/local/checkpoint.h"
#include "ui/commands/commands.h"
#include "ui/commands/progress.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

std::string verdict_of(const Plan& plan, const CheckReport& report, bool strict) {
  const auto count = [&](Severity severity) {
    return std::ranges::count(report.diagnostics, severity, &Diagnostic::severity) +
           std::ranges::count(plan.warnings, severity, &Diagnostic::severity);
  };
  const int64_t errors = count(Severity::error);
  const int64_t warnings = count(Severity::warning);
  if (errors > 0) return fmt::format("failed: {}", format_count(errors, "error"));
  if (strict && warnings > 0) {
    return fmt::format("failed: {} under `--strict`", format_count(warnings, "warning"));
  }
  const bool has_program =
      std::ranges::find(report.skipped, "schedule", &Skipped::area) == report.skipped.end();
  return has_program && report.ignored.empty()
             ? "ok: groups are sound, collectives match, and nothing deadlocks"
             : "ok, as far as it was checked";
}

std::string details_of(const Plan& plan, const CheckReport& report) {
  std::vector<Row> rows;
  if (report.layout) {
    rows.push_back(
        {"layout", fmt::format("{}: {}", format_count(report.layout->world_size(), "rank"),
                               describe_layout(*report.layout))});
  }
  if (report.numeric) {
    const auto& [job, is_twin, simulation] = *report.numeric;
    rows.push_back({"simulated", fmt::format("{} ({}) in {}", is_twin ? "its twin" : "as it is",
                                             describe_sizes(job), seconds(simulation.seconds))});
    rows.push_back({"parity", describe_parity(simulation.parity)});
    if (const std::string names = costed_part_names(plan.model.value()); !names.empty()) {
      rows.push_back({"only costed", names + ": neither simulated nor saved"});
    }
  }
  for (const auto& [area, why] : report.skipped)
    rows.push_back({"skipped", fmt::format("{}: {}", area, why)});
  for (const std::string& rule : report.ignored) rows.push_back({"ignored", rule});
  return table(rows, "ll");
}

void save(const std::string& folder, CheckReport& report) {
  if (report.numeric) {
    save_checkpoint(folder, report.numeric->job, report.numeric->simulation.parity);
  } else if (!has_errors(report.diagnostics)) {
    report.diagnostics.push_back(
        {.rule = "input.nothing_to_save",
         .message = fmt::format("nothing was simulated: {}", report.skipped.back().why),
         .help = "`--save` needs the numeric pass, and so a model and a workload"});
  }
}

}  // namespace

Json parity_json(const Parity* parity, double simulate_seconds) {
  static const Parity none;
  const Parity& shown = parity != nullptr ? *parity : none;
  Json json{{"ran", parity != nullptr},
            {"ok", parity != nullptr && parity->ok()},
            {"ranks", shown.ranks},
            {"tensors", shown.tensors},
            {"max_abs_diff", shown.max_abs_diff},
            {"mismatched", shown.mismatched},
            {"missing", shown.missing},
            {"simulate_s", simulate_seconds}};
  if (shown.tolerance_used) json["tolerance_used"] = *shown.tolerance_used;
  if (shown.replay_exact) json["replay_exact"] = *shown.replay_exact;
  return json;
}

Output check_command(const Plan& plan, const CheckOptions& options, bool strict) {
  const Simulator simulator = [](const Program& program, const Job& job) {
    const Progress progress(
        fmt::format("simulating {}", format_count(job.layout.world_size(), "rank")));
    return engine().simulate(program, job);
  };
  CheckReport report = check(plan, options.numeric,
                             has_engine() || options.numeric == Numeric::on ? simulator : nullptr);
  if (!options.save.empty()) save(options.save, report);

  Json json{
      {"skipped", Json::array()}, {"why_skipped", Json::object()}, {"ignored", report.ignored}};
  if (report.layout) json["layout"] = layout_keys(*report.layout, plan.layout);
  for (const auto& [area, why] : report.skipped) {
    json["skipped"].push_back(area);
    json["why_skipped"][area] = why;
  }
  json["parity"] = parity_json(nullptr, 0);
  if (const auto& numeric = report.numeric) {
    json["parity"] = parity_json(&numeric->simulation.parity, numeric->simulation.seconds);
    json["parity"]["twin"] = numeric->is_twin;
  }
  return {.json = json,
          .text = fmt::format("{}\n{}", verdict_of(plan, report, strict), details_of(plan, report)),
          .diagnostics = report.diagnostics,
          .skipped = report.skipped};
}

}  // namespace meshwright::cli
