#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

bool has_bars() { return ImGui::GetWindowWidth() > em(25); }

/// One row. A click selects it, and a double click fills the view with it.
bool draw_row(Ui& ui, TreePanel& panel, const report::CostNode& node, const report::CostPath& path,
              double whole, bool starts_open) {
  ImGui::TableNextRow();
  ImGui::TableNextColumn();
  ImGui::PushID(node.name.c_str());
  const bool is_open = ImGui::TreeNodeEx(
      "##node", ImGuiTreeNodeFlags_SpanAllColumns | ImGuiTreeNodeFlags_OpenOnArrow |
                    (node.children.empty() ? ImGuiTreeNodeFlags_Leaf : 0) |
                    (starts_open ? ImGuiTreeNodeFlags_DefaultOpen : 0) |
                    (panel.selected == path ? ImGuiTreeNodeFlags_Selected : 0));
  if (ImGui::IsItemVisible()) landmark(ui, fmt::format("cost.{}", fmt::join(path, ".")));
  if (ImGui::IsItemClicked() && !ImGui::IsItemToggledOpen()) {
    const bool zooms = ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left) && !node.children.empty();
    if (zooms) panel.top = path;
    panel.selected = zooms || panel.selected == path ? std::nullopt : std::optional(path);
  }
  explain_term(node.name);
  ImGui::SameLine(0, 0);
  paragraph(node.name, ui.theme().text);
  if (ImGui::TableNextColumn()) {
    stacked_bar(ui, {static_cast<const report::Slice*>(&node), 1}, whole, panel.dimension);
  }
  ImGui::TableNextColumn();
  text_right(format_quantity(node.value, panel.dimension), ui.theme().text);
  ImGui::TableNextColumn();
  text_right(cli::percent(node.value / whole), ui.theme().faint);
  return is_open;
}

/// The largest of them that has children starts open.
void draw_children(Ui& ui, TreePanel& panel, const report::CostNode& node, report::CostPath path,
                   double whole) {
  path.emplace_back();
  const auto first = std::ranges::find(node.children, false,
                                       [](const auto& each) { return each.children.empty(); });
  for (const report::CostNode& child : node.children) {
    path.back() = child.name;
    const bool starts_open =
        &child == std::to_address(first) && path.size() <= panel.top.size() + 2;
    if (draw_row(ui, panel, child, path, whole, starts_open)) {
      draw_children(ui, panel, child, path, whole);
      ImGui::TreePop();
    }
    ImGui::PopID();
  }
}

void draw_tree(Ui& ui, TreePanel& panel, const report::CostNode& root) {
  if (report::node_at(root, panel.top) == nullptr) panel.top.clear();
  if (panel.selected && report::node_at(root, *panel.selected) == nullptr) panel.selected.reset();
  if (!panel.top.empty()) {
    const std::string shown = fmt::to_string(fmt::join(panel.top, " › "));
    if (ImGui::SmallButton("Zoom out")) panel.top.pop_back();
    ImGui::SameLine();
    elided(shown, ui.theme().text);
  }
  if (!ImGui::BeginTable("tree", 4)) return;
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthStretch, 4);
  ImGui::TableSetupColumn(
      "", has_bars() ? ImGuiTableColumnFlags_WidthStretch : ImGuiTableColumnFlags_Disabled,
      has_bars() ? 1 : 0);
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, em(4));
  ImGui::TableSetupColumn("", ImGuiTableColumnFlags_WidthFixed, em(3));
  ImGui::PushStyleVar(ImGuiStyleVar_IndentSpacing, em(0.8F));
  ImGui::PushStyleVarX(ImGuiStyleVar_FramePadding, em(0.1F));
  const report::CostNode& top = *report::node_at(root, panel.top);
  draw_children(ui, panel, top, panel.top, top.value);
  ImGui::PopStyleVar(2);
  ImGui::EndTable();
}

void draw_time(Ui& ui, TreePanel& panel, const report::Picture& picture) {
  const Explanation& explanation = picture.explanation.value();
  const StepTime& time = explanation.cost.time;
  heading(ui, picture.layout.pp() > 1 ? fmt::format("Time of stage {}, the busiest", time.stage)
                                      : "Time");
  paragraph(report::time_range_note(picture), ui.theme().faint);
  draw_tree(ui, panel, picture.trees.time);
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

void draw_memory(Ui& ui, TreePanel& panel, const report::Picture& picture) {
  const Explanation& explanation = picture.explanation.value();
  const Memory& worst = explanation.cost.memory;
  const double whole = std::max(worst.reserved, worst.available);
  const bool has_stages = explanation.stages.size() > 1;
  heading(ui, has_stages ? fmt::format("Peak memory of stage {}, the fullest", worst.stage)
                         : "Peak memory");
  const auto color_for = [&](Verdict verdict) {
    return verdict == Verdict::fits    ? ui.theme().faint
           : verdict == Verdict::tight ? ui.theme().warning
                                       : ui.theme().error;
  };
  paragraph(report::memory_note(worst), color_for(worst.verdict()));
  if (const HostMemory& host = explanation.cost.host; host.bytes > 0) {
    paragraph(report::host_note(host), color_for(host.fits() ? Verdict::fits : Verdict::no));
  }
  if (!worst.part.empty())
    paragraph(fmt::format("The peak is while {} runs.", worst.part), ui.theme().faint);
  draw_tree(ui, panel, picture.trees.memory);
  draw_model_parts(ui, picture.plan, explanation);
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

void draw_costs(Ui& ui, CostsPanel& panel) {
  const report::Picture& picture = *ui.session.shown().picture();
  // The changes for a selected item take the place of the other tree.
  const auto half = [&](TreePanel& own, TreePanel& other, auto draw) {
    if (!other.selected || !picture.plan.model) return draw(own);
    if (draw_remedies(ui, other)) other.selected.reset();
  };
  const ImVec2 room = ImGui::GetContentRegionAvail() - ImVec2(0, em(1.3F));
  ImGui::BeginChild("time", {0.5F * room.x, room.y});
  half(panel.time, panel.memory, [&](TreePanel& own) { draw_time(ui, own, picture); });
  ImGui::EndChild();
  ImGui::SameLine(0, em(1));
  ImGui::BeginChild("memory", {0, room.y});
  half(panel.memory, panel.time, [&](TreePanel& own) { draw_memory(ui, own, picture); });
  ImGui::EndChild();
  const ScopedFont font(nullptr, kSmallText);
  text(picture.plan.model
           ? "Click an item for the changes that would shrink it. Double-click to zoom into it."
           : "Double-click an item to zoom into it.",
       ui.theme().faint);
}

}  // namespace meshwright::gui
