#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/plan/write_plan.h"
#include "sim/record/script_check.h"
#include "ui/commands/commands.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

/// Those of a plan that say nothing of a script.
constexpr auto kAreasOfAPlan = names("shape", "placement", "memory");

std::string script_verdict(const ScriptReport& report, bool strict) {
  const auto count = [&](Severity severity) {
    return std::ranges::count(report.diagnostics, severity, &Diagnostic::severity);
  };
  if (const int64_t errors = count(Severity::error); errors > 0) {
    return fmt::format("failed: {}", format_count(errors, "error"));
  }
  if (const int64_t warnings = count(Severity::warning); strict && warnings > 0) {
    return fmt::format("failed: {} under `--strict`", format_count(warnings, "warning"));
  }
  return report.not_checked.empty() && report.ignored.empty()
             ? "ok: collectives match, copies stay equal, and gradients equal a single rank's"
             : "ok, as far as it was checked";
}

Parity parity_of(const ScriptReport& report, const GradientComparison& comparison) {
  Parity parity{report.layout.world_size(), comparison.tensors, comparison.max_abs_diff,
                comparison.mismatched, comparison.missing};
  if (!comparison.diagnostics.empty()) parity.diagnostic = comparison.diagnostics.front();
  return parity;
}

std::string script_details(const ScriptReport& report) {
  std::vector<Row> rows{
      {"layout", fmt::format("{}: {}", format_count(report.layout.world_size(), "rank"),
                             describe_layout(report.layout))},
      {"ran", fmt::format("{} in {}", format_count(report.collectives, "collective"),
                          seconds(report.seconds))}};
  if (report.parity) {
    std::string text = describe_parity(parity_of(report, *report.parity));
    text += fmt::format(", over {}", format_count(report.parity->steps, "step"));
    if (!report.conditions.empty())
      text += fmt::format(", {}", fmt::join(report.conditions, " and "));
    rows.push_back({"gradients", text});
  }
  std::map<std::string, std::vector<std::string>> areas;
  for (const auto& [area, whys] : report.not_checked) {
    for (const std::string& why : whys) areas[why].push_back(area);
  }
  for (const auto& [why, names] : areas) {
    rows.push_back({"not checked", fmt::format("{}: {}", fmt::join(names, ", "), printable(why))});
  }
  for (const std::string& rule : report.ignored) rows.push_back({"ignored", rule});
  return table(rows, "ll");
}

}  // namespace

Output check_script_command(const Plan& plan, const Script& script,
                            const ScriptCheckOptions& options, bool strict) {
  const ScriptReport report = check_script(plan, script, options);
  std::vector<Skipped> skipped;
  skipped.reserve(report.not_checked.size() + kAreasOfAPlan.size());
  for (const auto& [area, whys] : report.not_checked)
    skipped.push_back({area, fmt::to_string(fmt::join(whys, "; "))});
  for (const std::string_view area : kAreasOfAPlan) {
    skipped.push_back({std::string(area), "a script takes the place of the model"});
  }

  Json json{
      {"skipped", Json::array()},          {"why_skipped", Json::object()},
      {"ignored", report.ignored},         {"layout", layout_keys(report.layout, plan.layout)},
      {"collectives", report.collectives}, {"parity", parity_json(nullptr, 0)}};
  for (const auto& [area, why] : skipped) {
    json["skipped"].push_back(area);
    json["why_skipped"][area] = why;
  }
  if (report.parity) {
    const Parity parity = parity_of(report, *report.parity);
    json["parity"] = parity_json(&parity, report.seconds);
    json["parity"]["steps"] = report.parity->steps;
    json["parity"]["conditions"] = report.conditions;
  }
  return {.json = json,
          .text = fmt::format("{}\n{}", script_verdict(report, strict), script_details(report)),
          .diagnostics = report.diagnostics,
          .skipped = skipped};
}

}  // namespace meshwright::cli
