#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "ui/gui/actions.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

/// One column. The best candidate has no picture of its own, and borrows that of its job.
struct ComparedLayout {
  std::shared_ptr<const report::Picture> picture;
  const Layout* layout;
  const Cost* cost;

  [[nodiscard]] bool is_candidate() const { return layout != &picture->layout; }
};
using ComparedLayouts = std::vector<ComparedLayout>;

/// Those that are pinned, the one on screen and the best candidate, each once.
ComparedLayouts compared_layouts_of(Ui& ui) {
  ComparedLayouts compared_layouts;
  const auto add = [&](const std::shared_ptr<const report::Picture>& picture) {
    const auto is_same = [&](const ComparedLayout& known) {
      return known.picture->plan.text == picture->plan.text;
    };
    if (!picture->explanation || std::ranges::any_of(compared_layouts, is_same)) return;
    compared_layouts.push_back({picture, &picture->layout, &picture->explanation->cost});
  };
  const Evaluation& shown = ui.session.shown();
  for (const Pin& pin : ui.pinned) add(pin.picture);
  add(shown.picture());
  const std::vector<Candidate>& rows = ui.session.candidates().rows;
  const auto is_best = [&](const ComparedLayout& known) {
    return place_of(*known.layout, rows) == 0U;
  };
  if (shown.is_current() && !rows.empty() && std::ranges::none_of(compared_layouts, is_best)) {
    compared_layouts.push_back({shown.picture(), &rows.front().layout, &rows.front().cost});
  }
  return compared_layouts;
}

/// `color` is that of the row's part in the bar above it.
template <class Cell>
void row(Ui& ui, const ComparedLayouts& compared_layouts, std::string_view name, Cell cell,
         std::optional<report::Rgb> color = {}) {
  ImGui::TableNextRow();
  ImGui::TableNextColumn();
  if (color) swatch(*color);
  text(name, ui.theme().faint);
  explain_term(name);
  for (const ComparedLayout& compared_layout : compared_layouts) {
    ImGui::TableNextColumn();
    ImGui::PushID(compared_layout.layout);
    cell(compared_layout);
    ImGui::PopID();
  }
}

/// A figure of which less is better, and how it stands to that of the first column.
template <class Figure>
void figure_row(Ui& ui, const ComparedLayouts& compared_layouts, std::string_view name,
                Dimension dimension, Figure figure, std::optional<report::Rgb> color = {}) {
  const auto is_absent = [&](const ComparedLayout& each) { return figure(*each.cost) <= 0; };
  if (std::ranges::all_of(compared_layouts, is_absent)) return;
  const double base = figure(*compared_layouts.front().cost);
  const auto cell = [&](const ComparedLayout& each) {
    const double value = figure(*each.cost);
    text(format_quantity(value, dimension));
    if (base <= 0 || std::abs(value / base - 1) < 5e-4) return;
    ImGui::SameLine();
    text(value < 2 * base ? fmt::format("{:+.1f}%", 100 * (value / base - 1))
                          : fmt::format("× {:.1f}", value / base),
         value < base ? ui.theme().good : ui.theme().error);
  };
  row(ui, compared_layouts, name, cell, color);
}

void draw_buttons(Ui& ui, const ComparedLayout& compared_layout) {
  if (compared_layout.is_candidate()) {
    if (ImGui::SmallButton("Show")) ui.attempt([&] { ui.session.select(*compared_layout.layout); });
    ImGui::SameLine();
    return text("the best candidate", ui.theme().faint);
  }
  const auto pinned = std::ranges::find(ui.pinned, compared_layout.picture, &Pin::picture);
  if (pinned == ui.pinned.end()) {
    if (ImGui::SmallButton("Pin")) pin(ui);
    ImGui::SameLine();
    return text("on screen", ui.theme().accent);
  }
  const bool unpins = ImGui::SmallButton("Unpin");
  ImGui::SameLine();
  if (compared_layout.picture->plan.text == ui.session.shown().text()) {
    text("on screen", ui.theme().accent);
  } else if (ImGui::SmallButton("Show")) {
    show_pinned(ui, *pinned);
  }
  if (unpins) ui.pinned.erase(pinned);
}

void time_rows(Ui& ui, const ComparedLayouts& compared_layouts) {
  double longest = 0;
  for (const ComparedLayout& each : compared_layouts)
    longest = std::max(longest, each.cost->time.step);
  const auto times = [&](std::string_view name, auto figure,
                         std::optional<report::Rgb> color = {}) {
    figure_row(ui, compared_layouts, name, Dimension::seconds, figure, color);
  };
  times("step", [](const Cost& cost) { return cost.time.step; });
  row(ui, compared_layouts, "", [&](const ComparedLayout& each) {
    stacked_bar(ui, report::slices_of(each.cost->time), longest, Dimension::seconds);
  });
  times("compute", [](const Cost& cost) { return cost.time.compute; }, report::kBlue);
  for (const Group group : every<Group>()) {
    // A wait too short to see in any bar is not worth a row.
    const auto matters = [&](const ComparedLayout& each) {
      return each.cost->time.exposed[group] > 1e-3 * longest;
    };
    if (std::ranges::none_of(compared_layouts, matters)) continue;
    times(
        fmt::format("waiting for {}", name_of(group)),
        [&](const Cost& cost) { return cost.time.exposed[group]; }, report::color_of(group));
  }
  times("pipeline bubble", [](const Cost& cost) { return cost.time.bubble; }, report::kGrey);
  row(ui, compared_layouts, "MFU",
      [&](const ComparedLayout& each) { text(cli::percent(each.cost->mfu)); });
}

void memory_rows(Ui& ui, const ComparedLayouts& compared_layouts) {
  double fullest = 0;
  for (const ComparedLayout& each : compared_layouts) {
    fullest = std::max({fullest, each.cost->memory.reserved, each.cost->memory.available});
  }
  figure_row(ui, compared_layouts, "memory", Dimension::bytes,
             [](const Cost& cost) { return cost.memory.reserved; });
  row(ui, compared_layouts, "", [&](const ComparedLayout& each) {
    const Memory& memory = each.cost->memory;
    stacked_bar(ui, report::slices_of(memory), fullest, Dimension::bytes, memory.available);
  });
  for (const Use use : every<Use>()) {
    const auto serves = [](const auto& each) { return each.cost->serving.has_value(); };
    if (use == Use::cache && std::ranges::none_of(compared_layouts, serves)) continue;
    figure_row(
        ui, compared_layouts, name_of(use), Dimension::bytes,
        [&](const Cost& cost) { return cost.memory.by_use[use]; }, report::kUseColors[use]);
  }
}

void draw_compared_layouts(Ui& ui, const ComparedLayouts& compared_layouts, float room) {
  const int columns = static_cast<int>(compared_layouts.size());
  const float labels = em(12.5F);
  const float padding = 2 * ImGui::GetStyle().CellPadding.x + 1;
  const float width = std::clamp((room - labels - em(1)) / columns - padding, em(11.5F), em(28));
  // Without a width of its own, the table would end where the window does before it is scrolled.
  if (!ImGui::BeginTable("layouts", columns + 1, ImGuiTableFlags_BordersInner,
                         {labels + columns * (width + padding), 0})) {
    return;
  }
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, labels);
  for (int column = 0; column < columns; ++column) {
    ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, width);
  }
  const report::Rgb ink = ui.theme().text;
  row(ui, compared_layouts, "", [&](const ComparedLayout& each) { draw_buttons(ui, each); });
  row(ui, compared_layouts, "job",
      [&](const ComparedLayout& each) { paragraph(report::job_name(*each.picture), ink); });
  row(ui, compared_layouts, "layout",
      [&](const ComparedLayout& each) { paragraph(describe_layout(*each.layout), ink); });
  time_rows(ui, compared_layouts);
  memory_rows(ui, compared_layouts);
  ImGui::EndTable();
}

void draw_run(Ui& ui, const SavedRun& run) {
  std::vector<cli::Row> rows{{"", "measured", "predicted", "error"}};
  for (const SavedRun::Figure& figure : run.figures) {
    const auto shown = [&](std::optional<double> value) {
      return value ? format_quantity(*value, figure.dimension) : "–";
    };
    const double measured = figure.measured.value_or(0);
    rows.push_back({figure.name, shown(figure.measured), shown(figure.predicted),
                    measured > 0 && figure.predicted
                        ? fmt::format("{:+.1f}%", 100 * (*figure.predicted / measured - 1))
                        : "–"});
  }
  ImGui::PushID(&run);
  ImGui::BeginChild("run", {em(28), 0}, ImGuiChildFlags_AutoResizeY);
  paragraph(run.title, ui.theme().text);
  figure_table(ui, rows);
  if (!run.figures.empty() && !run.figures.front().predicted) {
    paragraph("Time is predicted only for a plan with a `cluster`.", ui.theme().faint);
  }
  ImGui::EndChild();
  ImGui::PopID();
}

}  // namespace

void draw_compare(Ui& ui) {
  if (button(ui, "Open a run's result…")) ask_to_open_run(ui);
  tooltip("Shows what `meshwright run -o` measured beside what was predicted.");
  ImGui::SameLine();
  if (ui.runs.empty()) {
    paragraph(
        "Pin a layout to keep it here while you try others. Percentages are against the first "
        "column.",
        ui.theme().faint);
  } else if (button(ui, "Close the run")) {
    ui.runs.clear();
  }

  const float room = ImGui::GetContentRegionAvail().x;
  ImGui::BeginChild("columns", {}, 0, ImGuiWindowFlags_HorizontalScrollbar);
  for (const SavedRun& run : ui.runs) {
    if (&run != ui.runs.data()) ImGui::SameLine(0, em(2));
    draw_run(ui, run);
  }
  if (!ui.runs.empty()) ImGui::Separator();
  if (const ComparedLayouts compared_layouts = compared_layouts_of(ui); !compared_layouts.empty()) {
    draw_compared_layouts(ui, compared_layouts, room);
  }
  ImGui::EndChild();
}

}  // namespace meshwright::gui
