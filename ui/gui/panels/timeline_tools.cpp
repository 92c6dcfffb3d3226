#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <imgui.h>
#include <imgui_stdlib.h>

#include "ui/gui/actions.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

/// Both go through every bar, so they are kept until the search or the selection changes.
void add_up(TimelinePanel& panel) {
  if (panel.searched != panel.search) {
    panel.searched = panel.search;
    panel.found = panel.search.empty() ? std::vector<report::Lane>{}
                                       : report::matching(panel.streams, panel.search);
    panel.added_up.reset();
  }
  const auto [one, other] = panel.selection.value_or(std::pair(0.0, panel.lanes->timeline.seconds));
  const std::pair<double, double> range = std::minmax(one, other);
  if (std::exchange(panel.added_up, range) == range) return;
  panel.totals = report::totals_between(panel.search.empty() ? panel.streams : panel.found,
                                        panel.stream_legend, range.first, range.second);
}

std::string totals_text(const TimelinePanel& panel) {
  const report::LaneTotals& totals = panel.totals;
  std::string words;
  if (panel.selection) {
    words = fmt::format("In {}: ",
                        cli::seconds(panel.added_up.value().second - panel.added_up.value().first));
  }
  if (totals.bars == 0) return words + "no op is drawn that matches";
  if (!panel.search.empty()) {
    return words + fmt::format("{}, {} in all, {} on average, {} at most",
                               format_count(totals.bars, "op"), cli::seconds(totals.seconds),
                               cli::seconds(totals.seconds / static_cast<double>(totals.bars)),
                               cli::seconds(totals.longest));
  }
  for (const report::Slice& slice : totals.slices)
    words += fmt::format("{} {}, ", slice.name, cli::seconds(slice.value));
  return words + format_count(totals.bars, "op");
}

}  // namespace

void draw_timeline_tools(Ui& ui, TimelinePanel& panel) {
  ImGui::SetNextItemWidth(em(11));
  ImGui::InputTextWithHint("##search", "search, as in all_gather", &panel.search);
  landmark(ui, "search");
  add_up(panel);
  ImGui::SameLine();
  if (button(ui, ui.trace ? "Hide measured" : "Measured…")) {
    ui.trace ? ui.trace.reset() : ask_to_open_trace(ui);
  }
  tooltip("Lays a trace of `meshwright run --trace` under the predicted one.");
  ImGui::SameLine();
  const bool has_totals = panel.selection || !panel.search.empty();
  ui.timeline_totals = has_totals ? totals_text(panel) : "";
  paragraph(has_totals ? ui.timeline_totals : "Scroll to zoom. Right-drag to add up a span.",
            has_totals ? ui.theme().text : ui.theme().faint);
}

}  // namespace meshwright::gui
