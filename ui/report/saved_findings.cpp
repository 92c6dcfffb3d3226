#include "ui/report/saved_findings.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace meshwright::report {

std::optional<SavedFindings> read_findings(const std::string& text) {
  using Json = nlohmann::ordered_json;
  const Json report = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  // A saved run has diagnostics too, and stands for its whole plan.
  if (!report.is_object() || !report.contains("diagnostics") || report.contains("format"))
    return {};
  try {
    const Json layout = report.value("layout", Json());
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
    throw Failure(Diagnostic{
        .rule = "input.file",
        .message = fmt::format("this report has no ranks to show: {}", error.what()),
        .help = "save what `check` or `hang` prints with `--format json`, for a single file"});
  }
}

}  // namespace meshwright::report
