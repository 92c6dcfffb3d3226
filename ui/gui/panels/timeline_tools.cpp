#include <algorithm>
#include <array>
#include <span>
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
void add_up(const Ui& ui, TimelinePanel& panel) {
  const std::array<std::pair<FoundOps*, std::span<const report::Lane>>, 2> both{
      {{&panel.predicted, panel.streams},
       {&panel.measured,
        ui.trace ? measured_rank(*ui.trace, panel).second : std::span<const report::Lane>()}}};
  if (panel.searched != panel.search) {
    panel.searched = panel.search;
    for (const auto& [found, lanes] : both) {
      found->lanes = panel.search.empty() ? std::vector<report::Lane>{}
                                          : report::matching(lanes, panel.search);
    }
    panel.added_up.reset();
  }
  const double whole = std::max(panel.lanes->timeline.seconds, panel.trace_seconds);
  const auto [one, other] = panel.selection.value_or(std::pair(0.0, whole));
  const std::pair<double, double> range = std::minmax(one, other);
  if (std::exchange(panel.added_up, range) == range) return;
  for (const auto& [found, lanes] : both) {
    found->totals = report::totals_between(panel.search.empty() ? lanes : found->lanes,
                                           panel.stream_legend, range.first, range.second);
  }
}

std::string sums_text(const report::LaneTotals& totals, bool is_searched) {
  if (totals.bars == 0) return "no drawn op";
  if (is_searched) {
    return fmt::format("{}, {} in all, {} on average, {} at most", format_count(totals.bars, "op"),
                       cli::seconds(totals.seconds),
                       cli::seconds(totals.seconds / static_cast<double>(totals.bars)),
                       cli::seconds(totals.longest));
  }
  std::string words;
  for (const report::Slice& slice : totals.slices) {
    words +=
        fmt::format("{}{} {}", words.empty() ? "" : ", ", slice.name, cli::seconds(slice.value));
  }
  return words;
}

std::string totals_text(const Ui& ui, const TimelinePanel& panel) {
  const bool is_searched = !panel.search.empty();
  const auto [from, to] = panel.added_up.value();
  std::string words = panel.selection ? fmt::format("In {}: ", cli::seconds(to - from)) : "";
  words += sums_text(panel.predicted.totals, is_searched);
  const int64_t drawn = panel.lanes->timeline.detailed_micro_batches;
  if (const int64_t all = panel.lanes->picture->layout.num_micro_batches;
      is_searched && drawn < all) {
    words += fmt::format(" (ops are drawn for {} of {} micro-batches)", format_count(drawn),
                         format_count(all));
  }
  return ui.trace ? words + ". Measured: " + sums_text(panel.measured.totals, is_searched) : words;
}

}  // namespace

const std::pair<const Rank, std::vector<report::Lane>>& measured_rank(const SavedTrace& trace,
                                                                      const TimelinePanel& panel) {
  const auto same = trace.ranks.find(panel.lanes->timeline.stages[panel.stage].first_rank);
  return same != trace.ranks.end() ? *same : *trace.ranks.begin();
}

void draw_timeline_tools(Ui& ui, TimelinePanel& panel) {
  ImGui::SetNextItemWidth(em(11));
  ImGui::InputTextWithHint("##search", "search, as in all_gather", &panel.search);
  landmark(ui, "search");
  add_up(ui, panel);
  ImGui::SameLine();
  if (button(ui, ui.trace ? "Hide measured" : "Measured…")) {
    ui.trace ? ui.trace.reset() : ask_to_open_trace(ui);
  }
  tooltip("Lays a trace of `meshwright run --trace` under the predicted one.");
  ImGui::SameLine();
  const bool has_totals = panel.selection || !panel.search.empty();
  ui.timeline_totals = has_totals ? totals_text(ui, panel) : "";
  paragraph(has_totals ? ui.timeline_totals : "Scroll to zoom. Right-drag to add up a span.",
            has_totals ? ui.theme().text : ui.theme().faint);
}

}  // namespace meshwright::gui
