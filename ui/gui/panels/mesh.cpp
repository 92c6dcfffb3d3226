#include <algorithm>

#include <fmt/format.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

/// More than this are smaller than a pixel on any screen.
constexpr int64_t kMostDrawn = int64_t{1} << 17;

void prepare_colors(MeshPanel& panel, const std::shared_ptr<const report::Picture>& picture) {
  const bool is_new = panel.picture != picture;
  if (is_new) {
    panel.picture = picture;
    panel.aspect = 0;
    panel.colorings = report::colorings_of(*picture);
    for (const Group group : report::distinct_groups(*picture)) {
      panel.reach[group] = report::farthest_medium(*picture, group);
    }
  }
  const auto chosen = std::ranges::find(panel.colorings, panel.chosen,
                                        [](const auto& each) { return std::optional(each); });
  const report::Coloring coloring =
      chosen == panel.colorings.end() ? panel.colorings.front() : *chosen;
  if (!is_new && coloring == panel.coloring) return;
  panel.coloring = coloring;
  panel.paint = report::paint_of(*picture, coloring, kMostDrawn);
}

void prepare_floor(MeshPanel& panel, ImVec2 size) {
  if (panel.aspect == size.x / size.y) return;
  panel.aspect = size.x / size.y;
  const size_t before = panel.floor.gpus.size();
  panel.floor = report::floor_plan_of(panel.picture->cluster, panel.aspect, kMostDrawn);
  if (panel.floor.gpus.size() != before) panel.zoom = 1;
  if (panel.held >= std::ssize(panel.paint.ranks)) panel.held.reset();
}

void draw_choice(Ui& ui, MeshPanel& panel, const report::Coloring& coloring) {
  const std::string label = report::label_of(coloring);
  if (ImGui::RadioButton(label.c_str(), coloring == panel.coloring)) panel.chosen = coloring;
  explain_term(label);
  landmark(ui, "color." + label);
  if (coloring.kind != report::Coloring::members) return;
  const Medium medium = panel.reach[coloring.group];
  ImGui::SameLine();
  text(format_count(panel.picture->mesh[coloring.group].size()), ui.theme().faint);
  if (!panel.picture->plan.cluster) return;
  ImGui::SameLine();
  text_right(name_of(medium), medium == Medium::nvlink ? ui.theme().faint : ui.theme().error);
  explain_term(name_of(medium));
}

void draw_scale(Ui& ui, const report::Paint& paint) {
  if (paint.scale.empty()) return;
  const ImVec2 corner = ImGui::GetCursorScreenPos();
  const float width = ImGui::GetContentRegionAvail().x;
  const float step = width / static_cast<float>(paint.scale.size());
  for (size_t i = 0; i < paint.scale.size(); ++i) {
    ImGui::GetWindowDrawList()->AddRectFilled(corner + ImVec2(step * i, 0),
                                              corner + ImVec2(step * (i + 1), em(0.7F)),
                                              packed(paint.scale[i]));
  }
  ImGui::Dummy({width, em(0.5F)});
  text(paint.low, ui.theme().faint);
  ImGui::SameLine();
  text_right(paint.high, ui.theme().faint);
}

/// Beside the mesh, where they hide none of the rank's peers.
void draw_facts(Ui& ui, MeshPanel& panel, Rank rank) {
  const Theme& theme = ui.theme();
  const std::vector<report::PeerGroup> peers = report::peer_groups(*panel.picture, panel.coloring);
  heading(ui, fmt::format("Rank {}", rank));
  for (const auto& [name, value] : report::facts_of(*panel.picture, rank)) {
    for (const auto& [group, color] : peers) {
      if (color && name == name_of(group)) swatch(*color);
    }
    text(name, theme.faint);
    explain_term(name);
    flow(width_of(value));
    text_right(value, theme.text);
  }
  for (const Diagnostic& problem : ui.session.shown().problems()) {
    for (const auto& [file, line, ranks] : problem.sites) {
      if (std::ranges::count(ranks, rank) == 0) continue;
      paragraph("at " + report::short_place({file, line}), theme.error);
    }
  }
  ImGui::Separator();
  const ScopedFont font(nullptr, kSmallText);
  paragraph(
      panel.coloring.kind == report::Coloring::members
          ? fmt::format("Its {} group is lit.", name_of(panel.coloring.group))
          : "Its peers are lit in the colour of their axis. Colour by a group to see its links.",
      theme.faint);
  if (panel.coloring.kind == report::Coloring::members) {
    text("━ on NVLink", theme.text);
    flow(width_of("━ leaves NVLink"));
    text("━ leaves NVLink", theme.error);
  }
  if (panel.held != rank) return text("Click to hold them.", theme.faint);
  if (dismissed(ui, "Let go")) panel.held.reset();
}

void draw_key(Ui& ui, MeshPanel& panel) {
  ImGui::PushStyleVarY(ImGuiStyleVar_FramePadding, 0);
  if (panel.colorings.front().kind != report::Coloring::members || panel.picture->explanation)
    heading(ui, "Colour by");
  for (const report::Coloring& coloring : panel.colorings) {
    if (coloring.kind != report::Coloring::members) draw_choice(ui, panel, coloring);
  }
  if (panel.picture->layout.world_size() > 1) {
    heading(ui, panel.picture->plan.cluster ? "Group, size and link" : "Group and size");
  }
  for (const report::Coloring& coloring : panel.colorings) {
    if (coloring.kind == report::Coloring::members) draw_choice(ui, panel, coloring);
  }
  ImGui::PopStyleVar();
  ImGui::Separator();
  const ScopedFont font(nullptr, kSmallText);
  draw_scale(ui, panel.paint);
  paragraph(panel.paint.caption, ui.theme().faint);
}

}  // namespace

void draw_mesh(Ui& ui, MeshPanel& panel) {
  prepare_colors(panel, ui.session.shown().picture());
  const float key_width = em(13.5F);
  const ImVec2 size = ImGui::GetContentRegionAvail() - ImVec2(key_width + em(0.8F), em(1.3F));
  if (size.x < em(2) || size.y < em(2)) return;
  prepare_floor(panel, size);

  ImGui::BeginChild("floor", {size.x, 0}, 0,
                    ImGuiWindowFlags_NoScrollbar | ImGuiWindowFlags_NoScrollWithMouse);
  const std::optional<Rank> focus = draw_floor(ui, panel, size);
  {
    const ScopedFont font(nullptr, kSmallText);
    text(report::describe_floor(*panel.picture, panel.floor), ui.theme().faint);
    const std::string_view hint = panel.zoom > 1 ? "Drag to pan, double-click to see all"
                                                 : "Point at a GPU for its peers, scroll to zoom";
    ImGui::SameLine();
    if (ImGui::GetContentRegionAvail().x > width_of(hint)) text_right(hint, ui.theme().faint);
  }
  ImGui::EndChild();
  ImGui::SameLine(0, em(0.8F));
  ImGui::BeginChild("key");
  // In a low panel the facts take the place of the key.
  if (!focus || size.y > em(36)) draw_key(ui, panel);
  if (focus) draw_facts(ui, panel, *focus);
  ImGui::EndChild();
}

}  // namespace meshwright::gui
