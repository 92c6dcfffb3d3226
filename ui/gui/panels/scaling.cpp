#include <algorithm>
#include <cmath>
#include <cstdio>

#include <fmt/format.h>
#include <implot.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

int format_magnitude(double value, char* buffer, int size, void* /*unused*/) {
  return std::snprintf(buffer, size, "%s", cli::magnitude(value).c_str());
}

int format_tick(double value, char* buffer, int size, void* /*unused*/) {
  return std::snprintf(buffer, size, value >= 100 ? "%.0f" : "%.3g", value);
}

void plot_curve(Ui& ui, const report::Scaling& scaling, const report::Curve& curve, ImVec2 size) {
  // A title has room in a low plot, where the label of an upright axis has none.
  const std::string title = fmt::format("{} against {}", curve.y_title, curve.x_title);
  const auto flags = (ImPlotFlags_CanvasOnly & ~ImPlotFlags_NoTitle) | ImPlotFlags_NoInputs;
  if (!ImPlot::BeginPlot(title.c_str(), size, flags)) return;
  const auto [least, most] = std::ranges::minmax(curve.x);
  ImPlot::SetupAxisScale(ImAxis_X1, ImPlotScale_Log10);
  ImPlot::SetupAxisFormat(ImAxis_X1, format_tick);
  ImPlot::SetupAxisFormat(ImAxis_Y1, format_magnitude);
  std::vector<double> ticks;
  for (const double x : curve.x) {
    const bool has_room =
        ticks.empty() || x / ticks.back() > std::pow(most / least, em(3) / size.x);
    if (has_room) ticks.push_back(x);
  }
  ImPlot::SetupAxisTicks(ImAxis_X1, ticks.data(), static_cast<int>(ticks.size()));
  ImPlot::SetupAxesLimits(least / 1.2, most * 1.2, 0, 1.15 * std::ranges::max(curve.y),
                          ImPlotCond_Always);
  ImPlot::PushPlotClipRect();
  ImDrawList& list = *ImPlot::GetPlotDrawList();
  const auto point = [&](size_t i) { return ImPlot::PlotToPixels(curve.x[i], curve.y[i]); };
  for (size_t i = 0; i < curve.x.size(); ++i) list.PathLineTo(point(i));
  list.PathStroke(packed(ui.theme().accent), ImDrawFlags_None, em(0.14F));
  for (size_t i = 0; i < curve.x.size(); ++i)
    list.AddCircleFilled(point(i), em(0.28F), packed(ui.theme().accent));
  if (scaling.own)
    list.AddCircle(point(*scaling.own), em(0.55F), packed(ui.theme().text), 0, em(0.13F));
  ImPlot::PopPlotClipRect();
  ImPlot::EndPlot();
}

/// The last column takes the rest of the width, and wraps.
void draw_points(Ui& ui, const report::Scaling& scaling) {
  const int columns = static_cast<int>(scaling.rows.front().size());
  if (!ImGui::BeginTable("points", columns,
                         ImGuiTableFlags_BordersInnerH | ImGuiTableFlags_SizingFixedFit))
    return;
  for (int column = 0; column < columns; ++column) {
    ImGui::TableSetupColumn("", column + 1 == columns ? ImGuiTableColumnFlags_WidthStretch : 0);
  }
  for (size_t row = 0; row < scaling.rows.size(); ++row) {
    const report::Rgb color = row == 0                 ? ui.theme().faint
                              : row - 1 == scaling.own ? ui.theme().accent
                                                       : ui.theme().text;
    for (const std::string& cell : scaling.rows[row]) {
      ImGui::TableNextColumn();
      &cell == &scaling.rows[row].back() ? paragraph(cell, color) : text(cell + "  ", color);
      explain_term(cell);
    }
  }
  ImGui::EndTable();
}

}  // namespace

void draw_scaling(Ui& ui) {
  Evaluation& shown = ui.session.shown();
  if (!shown.picture()->plan.model) {
    return placeholder(ui, "A script is recorded at one size. Scaling needs a plan with a model.");
  }
  const auto& outcome = shown.scaling();
  if (!outcome) return placeholder(ui, "Searching each size…");
  for (const Diagnostic& fault : outcome->faults) draw_diagnostic(ui, fault);
  if (!outcome->value) return;
  const report::Scaling& scaling = *outcome->value;
  const ScopedFont font(nullptr, kSmallText);
  paragraph(fmt::format("{} A ring marks the plan's number. {}", scaling.caption, scaling.note),
            ui.theme().faint);
  if (scaling.rows.size() == 1) return;
  const ImVec2 room = ImGui::GetContentRegionAvail();
  const bool is_alone = scaling.curves.size() == 1;
  const float below = is_alone ? 0 : em(1.7F) * static_cast<float>(scaling.rows.size());
  for (const report::Curve& curve : scaling.curves) {
    if (&curve != scaling.curves.data()) ImGui::SameLine(0, 0);
    plot_curve(ui, scaling, curve,
               {(is_alone ? 0.4F : 0.5F) * room.x, std::max(em(11), room.y - below)});
  }
  if (is_alone) ImGui::SameLine();
  draw_points(ui, scaling);
}

}  // namespace meshwright::gui
