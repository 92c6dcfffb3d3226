#include <algorithm>

#include <fmt/format.h>
#include <implot.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

ImVec2 pixel_of(const Cost& cost) {
  return ImPlot::PlotToPixels(cost.memory.reserved / kGiB, cost.time.step);
}

/// The limits hold the front, the memory limit and the layout on screen. A candidate that is far
/// slower than these would only flatten them, and is left out.
void set_up_axes(const std::vector<Candidate>& rows, const Cost* shown) {
  constexpr double kFarSlower = 1.5;
  ImPlotRange time{rows.front().cost.time.step, rows.front().cost.time.step};
  for (const Candidate& row : rows) {
    if (row.on_front || row.cost.time.step < kFarSlower * time.Min) time.Max = row.cost.time.step;
  }
  double most = rows.front().cost.memory.available;
  if (shown != nullptr) {
    time = {std::min(time.Min, shown->time.step), std::max(time.Max, shown->time.step)};
    most = std::max(most, shown->memory.reserved);
  }
  const double margin = std::max(0.1 * time.Size(), 0.01 * time.Min);
  ImPlot::SetupAxes("step against memory in GiB", nullptr, ImPlotAxisFlags_NoHighlight,
                    ImPlotAxisFlags_NoHighlight);
  ImPlot::SetupAxisFormat(ImAxis_Y1, format_seconds);
  ImPlot::SetupAxesLimits(0, 1.08 * most / kGiB, time.Min - margin, time.Max + 2.5 * margin,
                          ImPlotCond_Always);
  ImPlot::SetupFinish();
}

void draw_limit(const Theme& theme, const Memory& memory) {
  ImDrawList& list = *ImPlot::GetPlotDrawList();
  const ImVec2 low{ImPlot::PlotToPixels(memory.available / kGiB, 0).x, ImPlot::GetPlotPos().y};
  const ImVec2 high = ImPlot::GetPlotPos() + ImPlot::GetPlotSize();
  list.AddRectFilled(low, high, packed(theme.error, 0.12F));
  list.AddLine(low, {low.x, high.y}, packed(theme.error));
  list.AddText(low + ImVec2(-width_of("limit") - em(0.3F), 0), packed(theme.error), "limit");
}

}  // namespace

std::optional<size_t> draw_front(Ui& ui, const std::vector<size_t>& places) {
  const ScopedFont font(nullptr, kSmallText);
  if (!ImPlot::BeginPlot("##front", {-1, -1}, ImPlotFlags_CanvasOnly)) return std::nullopt;
  const Theme& theme = ui.theme();
  const std::vector<Candidate>& rows = ui.session.candidates().rows;
  const auto& picture = ui.session.shown().picture();
  const Cost* shown = picture && picture->explanation ? &picture->explanation->cost : nullptr;
  set_up_axes(rows, shown);

  ImPlot::PushPlotClipRect();
  ImDrawList& list = *ImPlot::GetPlotDrawList();
  draw_limit(theme, rows.front().cost.memory);
  for (const Candidate& row : rows) {
    if (row.on_front) list.PathLineTo(pixel_of(row.cost));
  }
  list.PathStroke(packed(theme.accent, 0.7F), ImDrawFlags_None, em(0.12F));
  std::optional<size_t> nearest;
  float least = em(1) * em(1);
  for (const size_t place : places) {
    const ImVec2 point = pixel_of(rows[place].cost);
    if (point.y < ImPlot::GetPlotPos().y) continue;
    if (rows[place].on_front) {
      list.AddNgonFilled(point, em(0.4F), packed(theme.accent), 4);
    } else {
      list.AddCircleFilled(point, em(0.2F), packed(theme.faint, 0.8F));
    }
    ui.landmarks[fmt::format("point.{}", place + 1)] = point;
    const ImVec2 away = point - ImGui::GetMousePos();
    if (const float squared = away.x * away.x + away.y * away.y; squared < least) {
      least = squared;
      nearest = place;
    }
  }
  if (shown != nullptr)
    list.AddCircle(pixel_of(*shown), em(0.55F), packed(theme.text), 0, em(0.13F));
  ImPlot::PopPlotClipRect();

  const bool is_hovered = ImPlot::IsPlotHovered();
  ImPlot::EndPlot();
  if (!is_hovered || !nearest) {
    tooltip(
        "Each point is a candidate, and the ring is the layout on screen. The line is the "
        "Pareto front: the fastest for its memory.");
    return std::nullopt;
  }
  const Candidate& row = rows[*nearest];
  ImGui::SetTooltip("%s\n%s\n%s, %s", row.mesh.c_str(), row.options.c_str(),
                    cli::seconds(row.cost.time.step).c_str(),
                    cli::bytes(row.cost.memory.reserved).c_str());
  return ImGui::IsMouseClicked(ImGuiMouseButton_Left) ? nearest : std::nullopt;
}

}  // namespace meshwright::gui
