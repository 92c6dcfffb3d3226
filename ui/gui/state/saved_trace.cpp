#include "ui/gui/state/saved_trace.h"

#include <algorithm>
#include <string>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/files.h"
#include "planner/base/json_text.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

constexpr int64_t kLargestTrace = int64_t{256} << 20;

/// A trace names an op, and a predicted timeline colours it by its kind.
report::Rgb color_of_span(const TraceSpan& span) {
  if (span.stream != name_of(Stream::compute) || span.name.starts_with("start "))
    return report::kMint;
  if (span.name.starts_with(name_of(OpKind::wait))) return report::kAlarm;
  for (const OpKind kind : every<OpKind>()) {
    if (span.name == name_of(kind)) return report::kKernelColors[kernel_kind_of(kind)];
  }
  return report::kKernelColors[KernelKind::other];
}

SavedTrace trace_of(const nlohmann::json& events) {
  std::map<Rank, std::map<std::string, std::vector<TraceSpan>>> spans;
  for (const nlohmann::json& event : events) {
    if (event.at("ph") != "X" || event.at("cat") == "schedule") continue;
    const double begin = 1e-6 * event.at("ts").get<double>();
    spans[event.at("pid")][event.at("cat")].push_back(
        {cli::printable(event.at("name").get<std::string>()), event.at("cat"),
         cli::printable(event.at("args").at("op").get<std::string>()), begin,
         begin + 1e-6 * event.at("dur").get<double>()});
  }
  SavedTrace trace;
  for (auto& [rank, streams] : spans) {
    for (auto& [stream, own] : streams) {
      std::ranges::stable_sort(own, {}, &TraceSpan::begin);
      report::Lane& lane = trace.ranks[rank].emplace_back(report::Lane{cli::printable(stream)});
      for (const TraceSpan& span : own) {
        report::append(lane, span, color_of_span(span));
        trace.seconds = std::max(trace.seconds, span.end);
      }
    }
  }
  return trace;
}

}  // namespace

SavedTrace read_saved_trace(const std::filesystem::path& path) {
  const std::string text = read_text(path, kLargestTrace);
  std::string why = "Meshwright did not write it, or it has no ops";
  try {
    const auto file = parse_json<nlohmann::json>(text);
    if (file.value("producer", "") == "meshwright") {
      if (SavedTrace trace = trace_of(file.at("traceEvents")); trace.seconds > 0) return trace;
    }
  } catch (const nlohmann::json::exception& error) {
    why = error.what();
  }
  throw Failure(
      Diagnostic{.rule = "input.file",
                 .message = fmt::format("`{}` is no trace of `run`: {}", path.string(), why),
                 .help = "choose a file that `meshwright run --trace` wrote"});
}

}  // namespace meshwright::gui
