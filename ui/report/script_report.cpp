#include "ui/report/script_report.h"

#include <algorithm>
#include <filesystem>
#include <span>

#include <fmt/format.h>

#include "planner/base/quantity.h"

namespace meshwright::report {
namespace {

constexpr size_t kMostLinesShown = 8;
constexpr double kLeastShareShown = 0.005;

std::span<const LineMemory> largest_lines(const std::vector<LineMemory>& lines, double peak) {
  const auto count = std::ranges::count_if(
      lines, [&](const LineMemory& line) { return total(line.by_use) >= kLeastShareShown * peak; });
  return std::span(lines).first(std::min<size_t>(count, kMostLinesShown));
}

}  // namespace

std::string short_place(const SourceLine& at) {
  if (at.file.empty()) return "(no line of the script)";
  constexpr std::string_view kPackages = "-packages/";
  std::string file = at.file;
  std::error_code ignored;
  const std::string here = std::filesystem::current_path(ignored).string() + '/';
  if (const size_t found = file.rfind(kPackages); found != file.npos) {
    file.erase(0, found + kPackages.size());
  } else if (file.starts_with(here)) {
    file.erase(0, here.size());
  }
  return fmt::format("{}:{}", cli::printable(file), at.line);
}

std::string describe_script(const ScriptReport& script, const Cluster& cluster) {
  std::string text = cli::printable(script.name);
  if (script.parameters) {
    text +=
        fmt::format(" ({} parameters)", cli::magnitude(static_cast<double>(*script.parameters)));
  }
  text += ", its second optimizer step";
  if (script.tokens) text += fmt::format(", of {}", format_count(*script.tokens, "token"));
  return fmt::format("{}\non {}\n", text, cli::describe_cluster(cluster));
}

std::vector<cli::Row> line_rows(const ScriptReport& script) {
  const double peak = script.explanation.cost.memory.allocated;
  std::vector<cli::Row> rows{{"line", "holds", "share", "mostly"}};
  const auto add = [&](std::string_view indent, const LineMemory& line) {
    const Use most = std::ranges::max(every<Use>(), {}, [&](Use use) { return line.by_use[use]; });
    rows.push_back({std::string(indent) + short_place(line.at), cli::bytes(total(line.by_use)),
                    cli::percent(total(line.by_use) / peak), std::string(name_of(most))});
  };
  for (const LineMemory& line : largest_lines(script.lines, peak)) {
    add("", line);
    for (const LineMemory& inner : largest_lines(line.within, peak)) add("  ", inner);
  }
  return rows;
}

}  // namespace meshwright::report
