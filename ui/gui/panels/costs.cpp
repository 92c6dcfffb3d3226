#include <algorithm>

#include <fmt/format.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

void draw_parts(Ui& ui, const std::vector<report::Slice>& slices, double whole,
                Dimension dimension) {
  if (!ImGui::BeginTable("parts", 3, ImGuiTableFlags_BordersInnerH)) return;
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthStretch);
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, em(5));
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, em(3.5F));
  for (const auto& [name, value, color] : slices) {
    ImGui::TableNextColumn();
    swatch(color);
    text(name);
    explain_term(name);
    ImGui::TableNextColumn();
    text_right(format_quantity(value, dimension), ui.theme().text);
    ImGui::TableNextColumn();
    text_right(cli::percent(value / whole), ui.theme().faint);
  }
  ImGui::EndTable();
}

void draw_time(Ui& ui, const report::Picture& picture, const Explanation& explanation) {
  const StepTime& time = explanation.cost.time;
  const std::vector<report::Slice> slices = report::slices_of(time);
  heading(ui, picture.layout.pp() > 1 ? fmt::format("Time of stage {}, the busiest", time.stage)
                                      : "Time");
  stacked_bar(ui, slices, time.step, Dimension::seconds);
  draw_parts(ui, slices, time.step, Dimension::seconds);
  if (explanation.time_correction != 1) {
    paragraph(
        fmt::format("Measured runs multiply these times by {:.3g}.", explanation.time_correction),
        ui.theme().faint);
  }
  if (explanation.traffic.empty()) return;
  ImGui::Spacing();
  heading(ui, "Communication of one rank");
  figure_table(ui, report::traffic_rows(explanation));
}

void draw_model_parts(Ui& ui, const Plan& plan, const Explanation& explanation) {
  if (const std::vector<cli::Row> rows = report::part_rows(explanation); !rows.empty()) {
    ImGui::Spacing();
    heading(ui, "Parts");
    ImGui::PushID("parts of the model");
    figure_table(ui, rows);
    ImGui::PopID();
    for (const std::string& note : report::part_notes(explanation, plan.workload)) {
      paragraph(note, ui.theme().faint);
    }
  }
  const std::string missing = plan.model ? cli::describe_missing_parts(*plan.model) : "";
  if (!missing.empty()) paragraph(missing, ui.theme().faint);
}

void draw_memory(Ui& ui, const Explanation& explanation) {
  const Memory& worst = explanation.cost.memory;
  const double whole = std::max(worst.reserved, worst.available);
  const bool has_stages = explanation.stages.size() > 1;
  heading(ui, has_stages ? fmt::format("Peak memory of stage {}, the fullest", worst.stage)
                         : "Peak memory");
  stacked_bar(ui, report::slices_of(worst), whole, Dimension::bytes, worst.available);
  draw_parts(ui, report::slices_of(worst), worst.reserved, Dimension::bytes);
  paragraph(fmt::format("The line marks the {} that a GPU has free.", cli::bytes(worst.available)),
            ui.theme().faint);
  if (!has_stages) return;

  heading(ui, "Each stage at its peak");
  if (!ImGui::BeginTable("stages", 3)) return;
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, em(1.8F));
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthStretch);
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, em(4.2F));
  ImGuiListClipper clipper;
  for (clipper.Begin(static_cast<int>(explanation.stages.size())); clipper.Step();) {
    for (int stage = clipper.DisplayStart; stage < clipper.DisplayEnd; ++stage) {
      const Memory& memory = explanation.stages[stage];
      ImGui::TableNextRow();
      ImGui::TableNextColumn();
      text_right(fmt::to_string(stage), ui.theme().faint);
      ImGui::TableNextColumn();
      stacked_bar(ui, report::slices_of(memory), whole, Dimension::bytes, memory.available);
      ImGui::TableNextColumn();
      text_right(cli::bytes(memory.reserved), memory.fits() ? ui.theme().text : ui.theme().error);
    }
  }
  ImGui::EndTable();
}

}  // namespace

void draw_costs(Ui& ui) {
  const report::Picture& picture = *ui.session.shown().picture();
  ImGui::BeginChild("time", {0.52F * ImGui::GetContentRegionAvail().x, 0});
  draw_time(ui, picture, picture.explanation.value());
  draw_model_parts(ui, picture.plan, picture.explanation.value());
  ImGui::EndChild();
  ImGui::SameLine(0, em(1.5F));
  ImGui::BeginChild("memory");
  draw_memory(ui, picture.explanation.value());
  ImGui::EndChild();
}

}  // namespace meshwright::gui
