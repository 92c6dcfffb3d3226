#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

void draw_change(const Ui& ui, double before, double after, bool is_fault) {
  const double share = after / before - 1;
  ImGui::TableNextColumn();
  if (std::abs(share) < cli::kNilShare) return text_right("same", ui.theme().faint);
  text_right((share > 0 ? "+" : "−") + cli::percent(std::abs(share)), is_fault ? ui.theme().error
                                                                      : share < 0
                                                                          ? ui.theme().good
                                                                          : ui.theme().text);
}

bool is_left_to_user(const Ui& ui, const Remedy& remedy) {
  return remedy.alternative->is_of_runtime && !ui.session.job_file().empty();
}

/// Returns whether it was clicked.
bool draw_remedy(Ui& ui, const Remedy& remedy, const Cost& now, Dimension dimension) {
  const Alternative& other = *remedy.alternative;
  ImGui::TableNextColumn();
  const std::string label = other.change + (is_left_to_user(ui, remedy) ? " *" : "");
  const bool is_clicked =
      ImGui::Selectable(label.c_str(), false, ImGuiSelectableFlags_SpanAllColumns);
  landmark(ui, "remedy." + other.change);
  tooltip(fmt::format("The step then takes {}. It reserves {}, and {}. Click to make the change.",
                      cli::seconds(other.cost.time.step), cli::bytes(other.cost.memory.reserved),
                      cli::verdict_words(other.cost.verdict())));
  ImGui::TableNextColumn();
  text_right(format_quantity(remedy.saved, dimension), ui.theme().text);
  draw_change(ui, now.ranked_seconds(), other.cost.ranked_seconds(), false);
  draw_change(ui, now.memory.reserved, other.cost.memory.reserved, !other.cost.fits());
  return is_clicked;
}

}  // namespace

bool draw_remedies(Ui& ui, const TreePanel& panel) {
  Evaluation& shown = ui.session.shown();
  const report::Picture& picture = *shown.picture();
  const report::CostPath& path = panel.selected.value();
  heading(ui, "To shrink " + path.back());
  const auto& outcome = shown.alternatives();
  bool is_done = false;
  if (!outcome || !outcome->value) {
    text("Costing the changes…", ui.theme().faint);
  } else if (const auto remedies = remedies_for(*outcome->value, picture.trees, panel.tree, path);
             remedies.empty()) {
    paragraph(
        "No single change of the layout or the runtime shrinks it. The candidates below change "
        "several keys at once.",
        ui.theme().faint);
  } else if (ImGui::BeginTable("remedies", 4, ImGuiTableFlags_BordersInnerH)) {
    ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthStretch);
    for (int i = 0; i < 3; ++i)
      ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, em(3.7F));
    ImGui::TableNextColumn();
    text("change", ui.theme().faint);
    for (const char* title : {"saves", "step", "memory"}) {
      ImGui::TableNextColumn();
      text_right(title, ui.theme().faint);
    }
    // Their text is that of the picture, and would undo any later edit.
    ImGui::BeginDisabled(!shown.is_current());
    for (const Remedy& remedy : remedies) {
      if (!draw_remedy(ui, remedy, picture.explanation.value().cost, panel.dimension)) continue;
      ui.session.replace_text(remedy.alternative->text);
      is_done = true;
    }
    ImGui::EndDisabled();
    ImGui::EndTable();
    if (std::ranges::any_of(remedies,
                            [&](const Remedy& each) { return is_left_to_user(ui, each); })) {
      paragraph("* Apply writes only the layout. Turn this on in your script yourself.",
                ui.theme().faint);
    }
    if (!remedies.back().alternative->cost.fits())
      paragraph("Memory in red would not fit.", ui.theme().faint);
  }
  return dismissed(ui, "Back") || is_done;
}

}  // namespace meshwright::gui
