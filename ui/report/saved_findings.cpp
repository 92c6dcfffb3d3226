#include "ui/report/saved_findings.h"

#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/json_text.h"

namespace meshwright::report {
namespace {

[[noreturn]] void refuse_report(std::string message, std::string help) {
  throw Failure(
      Diagnostic{.rule = "input.file", .message = std::move(message), .help = std::move(help)});
}

}  // namespace

std::optional<SavedFindings> read_findings(const std::string& text) {
  using Json = nlohmann::ordered_json;
  const auto report = parse_json<Json>(text, /*allow_exceptions=*/false);
  if (report.is_discarded()) require_intact_report(text);
  // A saved run has diagnostics too, and stands for its whole plan.
  if (!report.is_object() || !report.contains("diagnostics") || report.contains("format"))
    return {};
  constexpr const char* kHelp =
      "save what `check` or `hang` prints with `--format json`, for a single file";
  // Other commands look for no faults, so theirs would seem to show that there are none.
  if (!report.contains("skipped") && !report.contains("waits")) {
    refuse_report("this is no report of `check` or `hang`", kHelp);
  }
  try {
    const Json layout = report.value("layout", Json());
    if (!layout.is_object() && !report.contains("world_size")) {
      refuse_report(fmt::format("this report has no ranks to draw, since {}",
                                report.at("diagnostics").at(0).at("message").get<std::string>()),
                    "open the plan or the script itself");
    }
    SavedFindings saved{
        fmt::format("layout: {}\n",
                    (layout.is_object() ? layout : Json{{"dp", report.at("world_size")}}).dump())};
    for (const Json& each : report.at("diagnostics")) {
      Diagnostic& found = saved.diagnostics.emplace_back(Diagnostic{
          .rule = each.at("rule"),
          .message = each.at("message"),
          .help = each.at("help"),
          .severity = each.at("severity") == "error" ? Severity::error : Severity::warning,
          .ranks = each.at("ranks").get<std::vector<Rank>>()});
      for (const Json& site : each.at("sites")) {
        found.sites.push_back(
            {site.at("file"), site.at("line"), site.at("ranks").get<std::vector<Rank>>()});
      }
    }
    return saved;
  } catch (const Json::exception& error) {
    refuse_report(fmt::format("this report cannot be read: {}", error.what()), kHelp);
  }
}

}  // namespace meshwright::report
