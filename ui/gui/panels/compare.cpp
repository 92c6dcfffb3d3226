#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "ui/cli/text.h"
#include "ui/gui/actions.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

/// One column. The best candidate has no picture of its own, and borrows that of its job.
struct Contender {
  std::shared_ptr<const view::Picture> picture;
  const Layout* layout;
  const Cost* cost;

  [[nodiscard]] bool is_candidate() const { return layout != &picture->layout; }
};
using Contenders = std::vector<Contender>;

/// Those that are pinned, the one on screen and the best candidate, each once.
Contenders contenders_of(Ui& ui) {
  Contenders contenders;
  const auto add = [&](const std::shared_ptr<const view::Picture>& picture) {
    const auto is_same = [&](const Contender& known) {
      return known.picture->plan.text == picture->plan.text;
    };
    if (!picture->explanation || std::ranges::any_of(contenders, is_same)) return;
    contenders.push_back({picture, &picture->layout, &picture->explanation->cost});
  };
  const Evaluation& shown = ui.session.shown();
  for (const Pin& pin : ui.pinned) add(pin.picture);
  add(shown.picture());
  const std::vector<Candidate>& rows = ui.session.candidates().rows;
  const auto is_best = [&](const Contender& known) { return place_of(*known.layout, rows) == 0U; };
  if (shown.is_current() && !rows.empty() && std::ranges::none_of(contenders, is_best)) {
    contenders.push_back({shown.picture(), &rows.front().layout, &rows.front().cost});
  }
  return contenders;
}

/// `color` is that of the row's part in the bar above it.
template <class Cell>
void row(Ui& ui, const Contenders& contenders, std::string_view name, Cell cell,
         std::optional<view::Rgb> color = {}) {
  ImGui::TableNextRow();
  ImGui::TableNextColumn();
  if (color) swatch(*color);
  text(name, ui.theme().faint);
  explain_term(name);
  for (const Contender& contender : contenders) {
    ImGui::TableNextColumn();
    ImGui::PushID(contender.layout);
    cell(contender);
    ImGui::PopID();
  }
}

/// A figure of which less is better, and how it stands to that of the first column.
template <class Figure>
void figure_row(Ui& ui, const Contenders& contenders, std::string_view name, Dimension dimension,
                Figure figure, std::optional<view::Rgb> color = {}) {
  const auto is_absent = [&](const Contender& each) { return figure(*each.cost) <= 0; };
  if (std::ranges::all_of(contenders, is_absent)) return;
  const double base = figure(*contenders.front().cost);
  const auto cell = [&](const Contender& each) {
    const double value = figure(*each.cost);
    text(format_quantity(value, dimension));
    if (base <= 0 || std::abs(value / base - 1) < 5e-4) return;
    ImGui::SameLine();
    text(value < 2 * base ? fmt::format("{:+.1f}%", 100 * (value / base - 1))
                          : fmt::format("× {:.1f}", value / base),
         value < base ? ui.theme().good : ui.theme().error);
  };
  row(ui, contenders, name, cell, color);
}

void draw_buttons(Ui& ui, const Contender& contender) {
  if (contender.is_candidate()) {
    if (ImGui::SmallButton("Show")) ui.attempt([&] { ui.session.select(*contender.layout); });
    ImGui::SameLine();
    return text("the best candidate", ui.theme().faint);
  }
  const auto pinned = std::ranges::find(ui.pinned, contender.picture, &Pin::picture);
  if (pinned == ui.pinned.end()) {
    if (ImGui::SmallButton("Pin")) pin(ui);
    ImGui::SameLine();
    return text("on screen", ui.theme().accent);
  }
  const bool unpins = ImGui::SmallButton("Unpin");
  ImGui::SameLine();
  if (contender.picture->plan.text == ui.session.shown().text()) {
    text("on screen", ui.theme().accent);
  } else if (ImGui::SmallButton("Show")) {
    show_pinned(ui, *pinned);
  }
  if (unpins) ui.pinned.erase(pinned);
}

void time_rows(Ui& ui, const Contenders& contenders) {
  double longest = 0;
  for (const Contender& each : contenders) longest = std::max(longest, each.cost->time.step);
  const auto times = [&](std::string_view name, auto figure, std::optional<view::Rgb> color = {}) {
    figure_row(ui, contenders, name, Dimension::seconds, figure, color);
  };
  times("step", [](const Cost& cost) { return cost.time.step; });
  row(ui, contenders, "", [&](const Contender& each) {
    stacked_bar(ui, view::slices_of(each.cost->time), longest, Dimension::seconds);
  });
  times("compute", [](const Cost& cost) { return cost.time.compute; }, view::kBlue);
  for (const Group group : every<Group>()) {
    // A wait too short to see in any bar is not worth a row.
    const auto matters = [&](const Contender& each) {
      return each.cost->time.exposed[group] > 1e-3 * longest;
    };
    if (std::ranges::none_of(contenders, matters)) continue;
    times(
        fmt::format("waiting for {}", name_of(group)),
        [&](const Cost& cost) { return cost.time.exposed[group]; }, view::color_of(group));
  }
  times("pipeline bubble", [](const Cost& cost) { return cost.time.bubble; }, view::kGrey);
  row(ui, contenders, "MFU", [&](const Contender& each) { text(cli::percent(each.cost->mfu)); });
}

void memory_rows(Ui& ui, const Contenders& contenders) {
  double fullest = 0;
  for (const Contender& each : contenders) {
    fullest = std::max({fullest, each.cost->memory.reserved, each.cost->memory.available});
  }
  figure_row(ui, contenders, "memory", Dimension::bytes,
             [](const Cost& cost) { return cost.memory.reserved; });
  row(ui, contenders, "", [&](const Contender& each) {
    const Memory& memory = each.cost->memory;
    stacked_bar(ui, view::slices_of(memory), fullest, Dimension::bytes, memory.available);
  });
  for (const Use use : every<Use>()) {
    figure_row(
        ui, contenders, name_of(use), Dimension::bytes,
        [&](const Cost& cost) { return cost.memory.by_use[use]; }, view::kUseColors[use]);
  }
}

void draw_contenders(Ui& ui, const Contenders& contenders, float room) {
  const int columns = static_cast<int>(contenders.size());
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
  const view::Rgb ink = ui.theme().text;
  row(ui, contenders, "", [&](const Contender& each) { draw_buttons(ui, each); });
  row(ui, contenders, "job",
      [&](const Contender& each) { paragraph(view::job_name(*each.picture), ink); });
  row(ui, contenders, "layout",
      [&](const Contender& each) { paragraph(describe_layout(*each.layout), ink); });
  time_rows(ui, contenders);
  memory_rows(ui, contenders);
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
    elided(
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
  if (const Contenders contenders = contenders_of(ui); !contenders.empty()) {
    draw_contenders(ui, contenders, room);
  }
  ImGui::EndChild();
}

}  // namespace meshwright::gui
