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
  [[nodiscard]] std::vector<report::Slice> time_slices() const {
    return is_candidate() ? report::slices_of(cost->time)
                          : report::time_slices(picture->explanation.value());
  }
  [[nodiscard]] std::vector<report::Slice> memory_slices() const {
    return report::slices_of(cost->memory);
  }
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
  const double base = figure(compared_layouts.front());
  const auto cell = [&](const ComparedLayout& each) {
    const double value = figure(each);
    text(value > 0 ? format_quantity(value, dimension) : "none");
    if (value <= 0 || base <= 0 || std::abs(value / base - 1) < 5e-4) return;
    ImGui::SameLine();
    text(value < 2 * base ? fmt::format("{:+.1f}%", 100 * (value / base - 1))
                          : fmt::format("× {:.1f}", value / base),
         value < base ? ui.theme().good : ui.theme().error);
  };
  row(ui, compared_layouts, name, cell, color);
}

/// A row for each part of the bars that is not nil in all of them.
void slice_rows(Ui& ui, const ComparedLayouts& compared_layouts, Dimension dimension, double whole,
                std::vector<report::Slice> (ComparedLayout::*slices_of)() const) {
  std::vector<std::string> listed;
  for (const ComparedLayout& compared_layout : compared_layouts) {
    for (const report::Slice& slice : (compared_layout.*slices_of)()) {
      if (slice.value < cli::kNilShare * whole || std::ranges::count(listed, slice.name) > 0)
        continue;
      listed.push_back(slice.name);
      const auto size_in = [&](const ComparedLayout& each) {
        const std::vector<report::Slice> own = (each.*slices_of)();
        const auto found = std::ranges::find(own, slice.name, &report::Slice::name);
        return found == own.end() ? 0 : found->value;
      };
      figure_row(ui, compared_layouts, slice.name, dimension, size_in, slice.color);
    }
  }
}

void draw_buttons(Ui& ui, const ComparedLayout& compared_layout) {
  if (compared_layout.is_candidate()) {
    if (ImGui::SmallButton("Show")) ui.attempt([&] { ui.session.select(*compared_layout.layout); });
    ImGui::SameLine();
    return text("the best candidate", ui.theme().faint);
  }
  const auto pinned = std::ranges::find(ui.pinned, compared_layout.picture, &Pin::picture);
  if (pinned == ui.pinned.end()) {
    ImGui::BeginDisabled(!can_pin(ui));
    if (ImGui::SmallButton("Pin")) pin(ui);
    ImGui::EndDisabled();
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
  figure_row(ui, compared_layouts, "step", Dimension::seconds,
             [](const ComparedLayout& each) { return each.cost->time.step; });
  row(ui, compared_layouts, "", [&](const ComparedLayout& each) {
    stacked_bar(ui, each.time_slices(), longest, Dimension::seconds);
  });
  slice_rows(ui, compared_layouts, Dimension::seconds, longest, &ComparedLayout::time_slices);
  row(ui, compared_layouts, "MFU",
      [&](const ComparedLayout& each) { text(cli::percent(each.cost->mfu)); });
}

void memory_rows(Ui& ui, const ComparedLayouts& compared_layouts) {
  double fullest = 0;
  for (const ComparedLayout& each : compared_layouts) {
    fullest = std::max({fullest, each.cost->memory.reserved, each.cost->memory.available});
  }
  figure_row(ui, compared_layouts, "memory", Dimension::bytes,
             [](const ComparedLayout& each) { return each.cost->memory.reserved; });
  row(ui, compared_layouts, "", [&](const ComparedLayout& each) {
    stacked_bar(ui, each.memory_slices(), fullest, Dimension::bytes, each.cost->memory.available);
  });
  slice_rows(ui, compared_layouts, Dimension::bytes, compared_layouts.front().cost->memory.reserved,
             &ComparedLayout::memory_slices);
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
  row(ui, compared_layouts, "layout", [&](const ComparedLayout& each) {
    paragraph(
        each.picture->plan.model ? describe_layout(*each.layout) : describe_mesh(*each.layout),
        ink);
  });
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
    paragraph(ui.session.shown().is_recorded()
                  ? "A recording has one layout. What a run of it measured can stand beside it."
                  : "Pin a layout to keep it here while you try others. Percentages are against "
                    "the first column.",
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
