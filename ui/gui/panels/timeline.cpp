#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>
#include <implot.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

constexpr float kMergedPixels = 3;
constexpr ImPlotFlags kPlotFlags = ImPlotFlags_NoTitle | ImPlotFlags_NoLegend |
                                   ImPlotFlags_NoMenus | ImPlotFlags_NoMouseText |
                                   ImPlotFlags_NoBoxSelect;
constexpr ImPlotAxisFlags kFixedAxis = ImPlotAxisFlags_Lock | ImPlotAxisFlags_NoHighlight;

void prepare(TimelinePanel& panel, const std::shared_ptr<const StepLanes>& lanes, int64_t busiest) {
  const Timeline& timeline = lanes->timeline;
  if (panel.lanes != lanes) {
    // The same part of the step stays in view.
    const double stretch = timeline.seconds / (panel.lanes ? panel.lanes->timeline.seconds : 1);
    panel.from *= stretch;
    panel.to *= stretch;
    panel.lanes = lanes;
    panel.legend = report::pass_legend(timeline);
    panel.stage = -1;
    panel.selection.reset();
  }
  const int64_t stage =
      std::min(panel.chosen_stage.value_or(busiest), std::ssize(timeline.stages) - 1);
  if (stage == panel.stage) return;
  panel.stage = stage;
  panel.streams = report::stream_lanes(timeline.stages[stage]);
  if (report::Lane blocks = report::block_lane(timeline.stages[stage]); !blocks.bars.empty()) {
    panel.streams.insert(panel.streams.begin(), std::move(blocks));
  }
  panel.stream_legend = report::stream_legend(timeline.stages[stage]);
  if (!report::detail_note(timeline, lanes->picture->layout).empty()) {
    panel.stream_legend.push_back({"not drawn", 0, report::kGrey});
  }
  panel.most_memory = 1;
  for (const MemoryPoint& point : timeline.stages[stage].memory) {
    panel.most_memory = std::max(panel.most_memory, total(point.by_use));
  }
  panel.searched.reset();
}

double longest_step(const Ui& ui, const TimelinePanel& panel) {
  return std::max(panel.lanes->timeline.seconds, ui.trace ? ui.trace->seconds : 0);
}

/// The labels are above the first plot, where they stay in view in a low window.
void set_up_time_axis(const Ui& ui, TimelinePanel& panel, bool is_labelled) {
  const double seconds = longest_step(ui, panel);
  ImPlot::SetupAxis(ImAxis_X1, nullptr,
                    ImPlotAxisFlags_NoHighlight |
                        (is_labelled ? ImPlotAxisFlags_Opposite : ImPlotAxisFlags_NoTickLabels));
  ImPlot::SetupAxisLinks(ImAxis_X1, &panel.from, &panel.to);
  ImPlot::SetupAxisLimitsConstraints(ImAxis_X1, 0, seconds);
  ImPlot::SetupAxisZoomConstraints(ImAxis_X1, 1e-6 * seconds, seconds);
  ImPlot::SetupAxisFormat(ImAxis_X1, format_seconds);
  // ImPlot's own ticks are too close for labels with a unit.
  const double pitch = report::tick_pitch(panel.to - panel.from);
  if (const double first = std::ceil(panel.from / pitch), last = std::floor(panel.to / pitch - 0.2);
      last > first) {
    ImPlot::SetupAxisTicks(ImAxis_X1, first * pitch, last * pitch,
                           static_cast<int>(last - first) + 1);
  }
}

void describe(const report::Run& run) {
  const std::string what =
      run.bars.size() == 1 ? run.bars.front().detail
                           : fmt::format("{} spans; zoom in to tell them apart", run.bars.size());
  ImGui::SetTooltip("%s\n%s, from %s", what.c_str(), cli::seconds(run.busy).c_str(),
                    cli::seconds(run.begin()).c_str());
}

/// Merged bars are as tall as they are dense, so that rare waits do not look like a long one. Their
/// colours are stacked by their shares.
void draw_lane(const report::Lane& lane, float top, float bottom, bool fades) {
  ImDrawList& list = *ImPlot::GetPlotDrawList();
  const ImPlotRange time = ImPlot::GetPlotLimits().X;
  const float left = ImPlot::GetPlotPos().x;
  const double pixel = time.Size() / ImPlot::GetPlotSize().x;
  const auto x_of = [&](double seconds) {
    return left + static_cast<float>((std::clamp(seconds, time.Min, time.Max) - time.Min) / pixel);
  };
  for (const report::Run& run : report::runs_of(lane, time.Min, time.Max, kMergedPixels * pixel)) {
    const report::Bar& bar = run.bars.front();
    const auto density = static_cast<float>(run.busy / std::max(run.end() - run.begin(), pixel));
    const ImVec2 low{std::floor(x_of(run.begin())),
                     bottom - std::max(2.0F, (bottom - top) * density)};
    const float width = std::max(1.0F, std::floor(x_of(run.end())) - low.x);
    const ImVec2 high{low.x + width - (run.bars.size() == 1 && width > 5 ? 1 : 0), bottom};
    for (float y = high.y; const auto& [color, seconds] : run.by_color) {
      const float next = y - (high.y - low.y) * static_cast<float>(seconds / run.busy);
      list.AddRectFilled({low.x, next}, {high.x, std::exchange(y, next)},
                         packed(color, fades ? 0.18F : 1));
    }
    if (fades) continue;
    if (run.bars.size() == 1 && width > em(1) && bottom - top >= em(0.85F) &&
        width > width_of(bar.label) + 2) {
      list.AddText((low + high - ImVec2(width_of(bar.label), em(1))) / 2,
                   packed(report::ink_on(bar.color)), bar.label.c_str());
    }
    if (ImPlot::IsPlotHovered() &&
        ImGui::IsMouseHoveringRect({low.x, top}, {low.x + width, bottom}, false)) {
      describe(run);
    }
  }
}

/// The right button selects a span, and a click with it clears that.
void follow_selection(const Ui& ui, TimelinePanel& panel) {
  const double now = ImPlot::GetPlotMousePos().x;
  if (ImPlot::IsPlotHovered() && ImGui::IsMouseClicked(ImGuiMouseButton_Right))
    panel.selection = {now, now};
  if (!panel.selection) return;
  auto& [began, ended] = *panel.selection;
  if (ImGui::IsMouseDragging(ImGuiMouseButton_Right)) ended = std::clamp(now, panel.from, panel.to);
  const float top = ImPlot::GetPlotPos().y;
  ImPlot::GetPlotDrawList()->AddRectFilled(
      {ImPlot::PlotToPixels(std::min(began, ended), 0).x, top},
      {ImPlot::PlotToPixels(std::max(began, ended), 0).x, top + ImPlot::GetPlotSize().y},
      packed(ui.theme().accent, 0.3F));
  if (began == ended && !ImGui::IsMouseDown(ImGuiMouseButton_Right)) panel.selection.reset();
}

/// `found` stands out of `lanes`, unless it is empty. Returns the lane that was clicked.
std::optional<int64_t> plot_lanes(Ui& ui, TimelinePanel& panel, const char* id,
                                  const std::vector<report::Lane>& lanes,
                                  std::span<const report::Lane> found, float height,
                                  std::optional<int64_t> marked) {
  std::optional<int64_t> clicked;
  const bool is_first = &lanes == &panel.lanes->passes;
  if (!ImPlot::BeginPlot(id, {-1, height + (is_first ? em(1.2F) : 0)}, kPlotFlags)) return clicked;
  const int64_t count = std::ssize(lanes);
  const float pitch = height / static_cast<float>(count);
  std::vector<double> ticks;
  std::vector<const char*> labels;
  for (int64_t lane = 0; lane < count; lane += std::lround(std::ceil(em(0.95F) / pitch))) {
    ticks.push_back(static_cast<double>(lane) + 0.5);
    labels.push_back(lanes[lane].name.c_str());
  }
  set_up_time_axis(ui, panel, is_first);
  ImPlot::SetupAxis(ImAxis_Y1, nullptr,
                    kFixedAxis | ImPlotAxisFlags_Invert | ImPlotAxisFlags_NoGridLines);
  ImPlot::SetupAxisLimits(ImAxis_Y1, 0, static_cast<double>(count), ImPlotCond_Always);
  ImPlot::SetupAxisTicks(ImAxis_Y1, ticks.data(), static_cast<int>(ticks.size()), labels.data());
  ImPlot::PushPlotClipRect();
  const auto y_of = [](int64_t lane) {
    return std::floor(ImPlot::PlotToPixels(0, static_cast<double>(lane)).y);
  };
  const float left = ImPlot::GetPlotPos().x;
  const float right = left + ImPlot::GetPlotSize().x;
  // Of lanes thinner than two pixels, only some are drawn.
  const int64_t stride = std::lround(std::ceil(2 / pitch));
  for (int64_t lane = 0; lane < count; lane += stride) {
    const float top = y_of(lane) + (pitch > em(1) ? 2 : pitch > 5 ? 1 : 0);
    // A track shows which label a low bar belongs to.
    ImPlot::GetPlotDrawList()->AddRectFilled({left, top}, {right, y_of(lane + stride)},
                                             packed(ui.theme().line, 0.3F));
    draw_lane(lanes[lane], top, y_of(lane + stride), !found.empty());
    if (!found.empty()) draw_lane(found[lane], top, y_of(lane + stride), false);
  }
  follow_selection(ui, panel);
  ui.landmarks[id] = ImPlot::GetPlotPos() + ImPlot::GetPlotSize() / 2;
  if (marked && count > 1) {
    ImPlot::GetPlotDrawList()->AddRect({left, y_of(*marked)}, {right, y_of(*marked + 1) + 1},
                                       packed(ui.theme().text));
  }
  ImPlot::PopPlotClipRect();
  if (ImPlot::IsPlotHovered() && ImGui::IsMouseClicked(ImGuiMouseButton_Left)) {
    clicked =
        std::clamp<int64_t>(std::lround(std::floor(ImPlot::GetPlotMousePos().y)), 0, count - 1);
  }
  ImPlot::EndPlot();
  return clicked;
}

void plot_memory(Ui& ui, TimelinePanel& panel, const Memory& peak) {
  const float height = std::max(em(2.4F), ImGui::GetContentRegionAvail().y);
  if (!ImPlot::BeginPlot("##memory", {-1, height}, kPlotFlags)) return;
  set_up_time_axis(ui, panel, false);
  ImPlot::SetupAxis(ImAxis_Y1, nullptr, kFixedAxis);
  const double unit = panel.most_memory > kGiB ? kGiB : kGiB / 1024;
  const double highest = 1.15 * panel.most_memory / unit;
  ImPlot::SetupAxisFormat(ImAxis_Y1, unit == kGiB ? "%g GiB" : "%g MiB");
  ImPlot::SetupAxisLimits(ImAxis_Y1, 0, highest, ImPlotCond_Always);
  // ImPlot's own labels run into each other in a low plot, and that of 0 over its edge.
  const double pitch =
      report::tick_pitch(highest, std::clamp(static_cast<int>(height / em(1.3F)), 3, 8));
  std::vector<double> ticks;
  for (int tick = 1; tick == 1 || tick * pitch <= panel.most_memory / unit; ++tick)
    ticks.push_back(tick * pitch);
  if (height < em(4)) ticks.erase(ticks.begin(), ticks.end() - 1);
  ImPlot::SetupAxisTicks(ImAxis_Y1, ticks.data(), static_cast<int>(ticks.size()));
  const ImPlotRange time = ImPlot::GetPlotLimits().X;
  const int64_t steps = std::max(1L, std::lround(ImPlot::GetPlotSize().x));
  const auto peaks =
      report::peaks_of(panel.lanes->timeline.stages[panel.stage].memory, time.Min, time.Max, steps);
  ImPlot::PushPlotClipRect();
  const float base = ImPlot::PlotToPixels(0, 0).y;
  const float per_unit = ImPlot::PlotToPixels(0, 1).y - base;
  float x = ImPlot::GetPlotPos().x;
  for (const MemoryPoint& point : peaks) {
    // The axis spans a longer measured step too, for which no memory is predicted.
    if (point.seconds > panel.lanes->timeline.seconds) break;
    float y = base;
    std::string words;
    const bool is_hovered =
        ImPlot::IsPlotHovered() && std::floor(ImGui::GetMousePos().x) == std::floor(x);
    for (const Use use : every<Use>()) {
      const float top = y + per_unit * static_cast<float>(point.by_use[use] / unit);
      ImPlot::GetPlotDrawList()->AddRectFilled({x, top}, {x + 1, y},
                                               packed(report::kUseColors[use]));
      y = top;
      if (is_hovered) words += fmt::format("\n{}: {}", name_of(use), cli::bytes(point.by_use[use]));
    }
    if (is_hovered) {
      ImGui::SetTooltip("%s at %s%s", cli::bytes(total(point.by_use)).c_str(),
                        cli::seconds(point.seconds).c_str(), words.c_str());
    }
    ++x;
  }
  const float limit = base + per_unit * static_cast<float>(peak.available / unit);
  ImPlot::GetPlotDrawList()->AddLine({ImPlot::GetPlotPos().x, limit}, {x, limit},
                                     packed(ui.theme().error));
  ImPlot::PopPlotClipRect();
  ImPlot::EndPlot();
}

void caption(Ui& ui, const std::string& title, std::span<const report::Slice> colors,
             const std::string& remark) {
  {
    const ScopedFont font(ui.fonts.bold);
    text(title);
  }
  ImGui::SameLine(0, em(1));
  legend(ui, colors);
  if (remark.empty()) return;
  ImGui::SameLine(0, em(1));
  const bool fits = ImGui::GetContentRegionAvail().x > width_of(remark);
  text_right(fits ? remark : "(?)", ui.theme().faint);
  if (!fits) tooltip(remark);
}

}  // namespace

void draw_timeline(Ui& ui, TimelinePanel& panel) {
  Evaluation& shown = ui.session.shown();
  const auto& lanes = shown.lanes();
  for (const Diagnostic& why : shown.why_no_lanes()) draw_diagnostic(ui, why);
  if (!lanes) return placeholder(ui, shown.why_no_lanes().empty() ? "Playing the step…" : "");
  prepare(panel, lanes, lanes->picture->explanation.value().cost.time.stage);

  // A measured step may be longer than the predicted one.
  if (const double traced = ui.trace ? ui.trace->seconds : 0;
      std::exchange(panel.trace_seconds, traced) != traced) {
    panel.from = 0;
    panel.to = longest_step(ui, panel);
    panel.searched.reset();
  }

  const ScopedFont font(nullptr, kSmallText);
  ImGui::PushStyleVarY(ImGuiStyleVar_ItemSpacing, em(0.15F));
  draw_timeline_tools(ui, panel);
  const float room = ImGui::GetContentRegionAvail().y - em(ui.trace ? 6.7F : 5.2F);
  const auto stages = static_cast<float>(lanes->passes.size());
  const auto own = static_cast<float>(panel.streams.size());
  const auto measured =
      static_cast<float>(ui.trace ? measured_rank(*ui.trace, panel).second.size() : 0);
  const float pitch = std::clamp(0.75F * room / (stages + own + measured), em(1.05F), em(3));
  const float passes =
      std::max(em(stages > 1 ? 2.5F : 1.5F),
               std::min(pitch * stages + em(0.4F), room - pitch * (own + measured) - em(4.3F)));
  // ImPlot fits a view only to its own items, and these plots have none.
  if (ImGui::IsWindowHovered() && ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left)) {
    panel.from = 0;
    panel.to = longest_step(ui, panel);
  }
  if (ImPlot::BeginAlignedPlots("step")) {
    caption(ui, "Passes", panel.legend,
            stages > 1 ? "Gaps are the bubble. Click a stage for its layers and kernels." : "");
    if (const auto stage =
            plot_lanes(ui, panel, "##passes", lanes->passes, {}, passes, panel.stage)) {
      panel.chosen_stage = stage;
    }
    caption(ui, stages > 1 ? fmt::format("Stage {}", panel.stage) : "Kernels", panel.stream_legend,
            report::detail_note(lanes->timeline, lanes->picture->layout));
    plot_lanes(ui, panel, "##streams", panel.streams, panel.predicted.lanes, pitch * own + em(0.4F),
               std::nullopt);
    if (ui.trace) {
      const auto& [rank, traced] = measured_rank(*ui.trace, panel);
      caption(ui, fmt::format("Measured on rank {}", rank), {},
              "Its step took " + cli::seconds(ui.trace->seconds));
      plot_lanes(ui, panel, "##measured", traced, panel.measured.lanes, pitch * measured + em(0.4F),
                 std::nullopt);
    }
    const Memory& peak = lanes->picture->explanation.value().stages[panel.stage];
    caption(
        ui, "Memory", report::use_legend(lanes->picture->plan.workload),
        peak.part.empty() ? "" : fmt::format("The peak is not in a step, but in {}.", peak.part));
    plot_memory(ui, panel, peak);
    ImPlot::EndAlignedPlots();
  }
  ImGui::PopStyleVar();
}

}  // namespace meshwright::gui
