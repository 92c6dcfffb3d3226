#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "ui/report/lanes.h"
#include "ui/report/markup.h"
#include "ui/report/text.h"

namespace meshwright::report {
namespace {

/// The units across a step. Bars that lie within a few of them are merged.
constexpr double kWidth = 10'000;
constexpr double kMergedWidth = 4;
constexpr int64_t kMostStagesDrawn = 64;
constexpr size_t kMostTooltips = 600;  ///< In one lane.

std::string row_markup(std::string_view style, std::string_view name, const std::string& shapes) {
  return fmt::format(R"(<div class="{}"><span>{}</span><svg viewBox="0 0 {} 100" )"
                     R"(preserveAspectRatio="none">{}</svg></div>)",
                     style, name, kWidth, shapes);
}

/// What is too narrow to see is drawn wider, and lower by as much.
std::string outline_of(double left, double busy) {
  // A sliver is left free, to part a bar from the next.
  const double width = busy > 2 * kMergedWidth ? busy - 1.5 : std::max(busy, kMergedWidth);
  const double height = std::clamp(100 * busy / kMergedWidth, 8.0, 100.0);
  return fmt::format("M{0:.1f} 100h{1:.1f}v-{2:.0f}h-{1:.1f}z", left, width, height);
}

/// At round times.
std::string ticks_markup(double step) {
  const double pitch = tick_pitch(step);
  std::string ticks;
  for (int tick = 0; (tick + 0.5) * pitch < step; ++tick) {
    ticks += fmt::format(R"(<span style="width:{:.3f}%">{}</span>)",
                         100 * std::min(pitch / step, 1 - tick * pitch / step),
                         cli::seconds(tick * pitch));
  }
  return fmt::format(R"(<div><span></span><div class="ticks">{}</div></div>)", ticks);
}

std::string lane_markup(const Lane& lane, double step, std::string_view style) {
  const double scale = kWidth / step;
  const std::vector<Run> runs = runs_of(lane, 0, step, kMergedWidth / scale);
  std::map<Rgb, std::string> paths;
  std::string shapes;
  for (const Run& run : runs) {
    const Bar& bar = run.bars.front();
    const std::string path = outline_of(run.begin() * scale, run.busy * scale);
    if (runs.size() > kMostTooltips || run.bars.size() > 1) {
      paths[std::ranges::max(run.by_color, {}, &std::pair<Rgb, double>::second).first] += path;
    } else {
      shapes += fmt::format(R"(<path fill="#{:06x}" d="{}"><title>{}, {}</title></path>)",
                            bar.color, path, escaped(bar.detail), cli::seconds(run.busy));
    }
  }
  for (const auto& [color, path] : paths) {
    shapes += fmt::format(R"(<path fill="#{:06x}" d="{}"/>)", color, path);
  }
  return row_markup(style, escaped(lane.name), shapes);
}

std::string memory_markup(const Timeline& timeline, int64_t stage) {
  const auto peaks = peaks_of(timeline.stages[stage].memory, 0, timeline.seconds, 2000);
  double most = 1;
  for (const MemoryPoint& point : peaks) most = std::max(most, total(point.by_use));
  std::string shapes;
  std::vector<double> tops(peaks.size());
  for (const Use use : every<Use>()) {
    std::string path;
    for (size_t i = 0; i < peaks.size(); ++i) {
      tops[i] += peaks[i].by_use[use];
      path += fmt::format("H{:.0f}V{:.1f}", kWidth * peaks[i].seconds / timeline.seconds,
                          100 * (1 - tops[i] / most));
    }
    // Each area reaches down to zero, so it goes behind those before it.
    shapes.insert(0, fmt::format(R"(<path fill="#{:06x}" d="M0 100{}H{}V100z"/>)", kUseColors[use],
                                 path, kWidth));
  }
  return row_markup(
      "tall apart",
      fmt::format("memory of stage {}<br>up to {} allocated", stage, cli::bytes(most)), shapes);
}

std::string lanes_markup(const Picture& picture, const Timeline& timeline) {
  const Cost& cost = picture.explanation.value().cost;
  std::string rows = ticks_markup(timeline.seconds);
  const int64_t stages = std::ssize(timeline.stages);
  for (int64_t stage = 0; stage < stages; stage += ceil_div(stages, kMostStagesDrawn)) {
    rows += lane_markup(pass_lane(timeline, stage), timeline.seconds, "");
  }
  std::vector<Lane> streams = stream_lanes(timeline.stages[cost.time.stage]);
  if (Lane blocks = block_lane(timeline.stages[cost.time.stage]); !blocks.bars.empty()) {
    streams.insert(streams.begin(), std::move(blocks));
  }
  streams.front().name += fmt::format(", stage {}", cost.time.stage);
  for (const Lane& lane : streams) {
    rows += lane_markup(lane, timeline.seconds, &lane == streams.data() ? "apart" : "");
  }
  return rows + memory_markup(timeline, cost.memory.stage);
}

}  // namespace

std::string timeline_markup(const Picture& picture) {
  Timeline timeline;
  try {
    timeline = timeline_of(picture);
  } catch (const Failure& failure) {
    const Diagnostic& why = failure.diagnostics().front();
    return fmt::format("<p>Not drawn: {}; {}.</p>", escaped(why.message), escaped(why.help));
  }
  return fmt::format(
      R"(<p class="faint">{} “Exposed” is where compute waits for communication. Bars too narrow )"
      R"(to draw are as tall as they are dense. {}</p>)"
      R"({}{}<div class="tabs">{}{}{}<div class="lanes">{}</div></div>{})",
      picture.layout.pp() > 1
          ? "Gaps in a stage are the pipeline's bubble. Below them are the streams of the busiest."
          : "Below the passes are the streams of a rank.",
      detail_note(timeline, picture.layout), legend_markup(pass_legend(timeline)),
      legend_markup(stream_legend(timeline.stages[picture.explanation.value().cost.time.stage])),
      tab_markup("zoom", 0, "whole step", true), tab_markup("zoom", 1, "4×", false),
      tab_markup("zoom", 2, "12×", false), lanes_markup(picture, timeline),
      legend_markup(use_legend(picture.plan.workload)));
}

}  // namespace meshwright::report
