#include "ui/gui/state/saved_run.h"

#include <array>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"
#include "planner/base/files.h"
#include "planner/base/json_text.h"
#include "planner/job/layout.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

using Json = nlohmann::ordered_json;

/// A report has a row for each rank.
constexpr int64_t kLargestReport = int64_t{1} << 26;

struct Source {
  const char* name;
  const char* pointer;  ///< The same in a run and in its `predicted`.
  Dimension dimension;
};
constexpr std::array kSources{Source{"step", "/step_time_s", Dimension::seconds},
                              Source{"compute", "/time/compute_s", Dimension::seconds},
                              Source{"collectives", "/time/collective_s", Dimension::seconds},
                              Source{"waiting", "/time/waiting_s", Dimension::seconds},
                              Source{"allocated", "/memory_bytes", Dimension::bytes},
                              Source{"reserved", "/reserved_bytes", Dimension::bytes}};

std::optional<double> number_at(const Json& json, const char* path) {
  const Json::json_pointer pointer(path);
  if (!json.contains(pointer) || json.at(pointer).is_null()) return std::nullopt;
  return json.at(pointer).get<double>();
}

SavedRun run_of(const Json& run, const std::string& file) {
  std::string mesh;
  for (const std::string_view axis : kNames<Axis>) {
    const auto degree = run.at("layout").value(axis, int64_t{1});
    if (degree > 1) mesh += fmt::format("{}{} {}", mesh.empty() ? "" : " × ", axis, degree);
  }
  SavedRun saved{fmt::format("{}: {} on {}{}", cli::printable(file),
                             mesh.empty() ? "one rank" : mesh,
                             cli::printable(run.at("device_name").get<std::string>()),
                             run.value("twin", false) ? ", as its small twin" : "")};
  for (const auto& [name, pointer, dimension] : kSources) {
    saved.figures.push_back(
        {name, dimension, number_at(run, pointer), number_at(run.at("predicted"), pointer)});
  }
  return saved;
}

}  // namespace

bool is_saved_run(const std::string& text) {
  const auto report = parse_json<Json>(text, /*allow_exceptions=*/false);
  return report.is_object() && report.value("format", Json()) == "meshwright-run";
}

std::vector<SavedRun> read_saved_runs(const std::filesystem::path& path) {
  const std::string text = read_text(path, kLargestReport);
  std::string why = "it is not marked as `meshwright-run` in version 1";
  try {
    const auto report = parse_json<Json>(text);
    if (report.value("format", "") == "meshwright-run" && report.at("version") == 1) {
      const std::string file = path.filename().string();
      if (!report.contains("runs")) return {run_of(report, file)};
      std::vector<SavedRun> runs;
      for (const Json& run : report.at("runs")) runs.push_back(run_of(run, file));
      return runs;
    }
  } catch (const Json::exception& error) {
    why = error.what();
  }
  throw Failure(
      Diagnostic{.rule = "input.file",
                 .message = fmt::format("`{}` is no report of `run`: {}", path.string(), why),
                 .help = "choose a file that `meshwright run -o` wrote"});
}

}  // namespace meshwright::gui
