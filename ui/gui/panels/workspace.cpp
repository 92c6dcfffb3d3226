#include <algorithm>
#include <cmath>
#include <utility>

#include <imgui_internal.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

float gap() { return std::round(em(0.4F)); }

/// The gap between two panels. Returns how far it was dragged in this frame.
float splitter(const char* id, ImVec2 corner, ImVec2 size) {
  const bool is_upright = size.x < size.y;
  ImGui::SetCursorScreenPos(corner);
  ImGui::InvisibleButton(id, size);
  if (ImGui::IsItemHovered() || ImGui::IsItemActive()) {
    ImGui::SetMouseCursor(is_upright ? ImGuiMouseCursor_ResizeEW : ImGuiMouseCursor_ResizeNS);
  }
  const ImVec2 moved = ImGui::IsItemActive() ? ImGui::GetIO().MouseDelta : ImVec2();
  return is_upright ? moved.x : moved.y;
}

template <class Draw>
void panel(Ui& ui, const char* id, ImVec2 corner, ImVec2 size, Draw draw) {
  ImGui::SetCursorScreenPos(corner);
  begin_panel(ui, id, {std::max(1.0F, size.x), std::max(1.0F, size.y)});
  draw();
  ImGui::EndChild();
}

template <class Draw>
void tab(Ui& ui, const char* label, bool is_wanted, Draw draw) {
  const bool is_open =
      ImGui::BeginTabItem(label, nullptr, is_wanted ? ImGuiTabItemFlags_SetSelected : 0);
  landmark(ui, label);
  if (!is_open) return;
  ImGui::BeginChild("page");
  draw();
  ImGui::EndChild();
  ImGui::EndTabItem();
}

void draw_editors(Ui& ui, Workspace& workspace) {
  if (const Evaluation& shown = ui.session.shown(); shown.is_recorded()) {
    if (shown.picture() && !shown.picture()->recorded) {
      return paragraph(
          "This is a saved report of `check` or `hang`. To change the layout, open the plan or the "
          "script itself.",
          ui.theme().faint);
    }
    paragraph("This was recorded under the plan below. To try another, record it again.",
              ui.theme().faint);
    const ScopedFont font(ui.fonts.mono);
    return paragraph(shown.text(), ui.theme().text);
  }
  if (!ImGui::BeginTabBar("editors")) return;
  tab(ui, "Job", false, [&] { draw_job(ui); });
  tab(ui, "Layout", ImGui::IsWindowAppearing(), [&] { draw_layout(ui, workspace.layout); });
  tab(ui, "Wiring", false, [&] { draw_wiring(ui); });
  tab(ui, "YAML", false, [&] { draw_source(ui); });
  ImGui::EndTabBar();
}

void draw_views(Ui& ui, Workspace& workspace) {
  if (!ImGui::BeginTabBar("views")) return;
  const std::optional<Tab> wanted = std::exchange(ui.wanted_tab, std::nullopt);
  const Evaluation& shown = ui.session.shown();
  const auto view = [&](const char* label, Tab own, auto draw) {
    tab(ui, label, wanted == own, [&] {
      if (!shown.picture()) return placeholder(ui, "Searching for the best layout…");
      if (own != Tab::mesh && own != Tab::compare && !shown.picture()->explanation) {
        return placeholder(ui,
                           shown.is_recorded()
                               ? "A report of faults has no costs. For those, start with: "
                                 "meshwright ui PLAN -- SCRIPT"
                               : "This layout cannot be costed. Problems, on the left, says why.");
      }
      draw();
    });
  };
  view("Mesh", Tab::mesh, [&] { draw_mesh(ui, workspace.mesh); });
  view("Costs", Tab::costs, [&] { draw_costs(ui, workspace.costs); });
  view("Timeline", Tab::timeline, [&] { draw_timeline(ui, workspace.timeline); });
  view("Compare", Tab::compare, [&] { draw_compare(ui); });
  view("Scaling", Tab::scaling, [&] { draw_scaling(ui); });
  ImGui::EndTabBar();
}

/// Two panels, one above the other. The lower takes `share` of the height.
template <class Upper, class Lower>
void split(Ui& ui, const char* id, ImVec2 corner, ImVec2 size, float& share, Upper upper,
           Lower lower) {
  ImGui::PushID(id);
  const float top = std::round(size.y * (1 - share));
  panel(ui, "upper", corner, {size.x, top - gap()}, upper);
  panel(ui, "lower", corner + ImVec2(0, top), {size.x, size.y - top}, lower);
  const float moved = splitter("gap", corner + ImVec2(0, top - gap()), {size.x, gap()});
  share = std::clamp(share - moved / size.y, 0.1F, 0.8F);
  ImGui::PopID();
}

void draw_panels(Ui& ui, Workspace& workspace) {
  const ImVec2 margin{gap(), 0};
  const ImVec2 corner = ImGui::GetMainViewport()->WorkPos + margin;
  const ImVec2 size = ImGui::GetMainViewport()->WorkSize - margin * 2 - ImVec2(0, gap());
  if (size.x < em(10) || size.y < em(10)) return;
  const float side = std::round(std::min(em(workspace.side_width), size.x / 2));
  // With nothing to list, Problems leaves its room to the editors.
  Evaluation& shown = ui.session.shown();
  const bool is_quiet = shown.problems().empty() && shown.numeric().verdict().empty();
  float quiet_share = em(6.2F) / size.y;
  float recorded_share = 0.7F;
  split(
      ui, "side", corner, {side, size.y},
      is_quiet              ? quiet_share
      : shown.is_recorded() ? recorded_share
                            : workspace.problems_share,
      [&] { draw_editors(ui, workspace); }, [&] { draw_problems(ui, workspace.problems); });
  const float moved = splitter("gap", corner + ImVec2(side, 0), {gap(), size.y});
  workspace.side_width = std::clamp(workspace.side_width + moved / em(1), 16.0F, 60.0F);

  const ImVec2 right = corner + ImVec2(side + gap(), 0);
  const float width = size.x - side - gap();
  const float headline = std::round(em(4.9F));
  panel(ui, "headline", right, {width, headline}, [&] { draw_headline(ui); });
  const ImVec2 below = right + ImVec2(0, headline + gap());
  const ImVec2 rest{width, size.y - headline - gap()};
  const auto views = [&] { draw_views(ui, workspace); };
  if (ui.shows_candidates && !shown.is_recorded()) {
    split(ui, "main", below, rest, workspace.candidates_share, views,
          [&] { draw_candidates(ui, workspace.candidates); });
  } else {
    // Under the same identity, so that the open tab stays.
    ImGui::PushID("main");
    panel(ui, "upper", below, rest, views);
    ImGui::PopID();
  }
}

}  // namespace

void draw_workspace(Ui& ui, Workspace& workspace) {
  ui.landmarks.clear();
  // ImGui does this only under keyboard navigation.
  if (ImGui::IsKeyPressed(ImGuiKey_Escape, false)) ImGui::ClosePopupsExceptModals();
  draw_menu(ui);
  ImGui::SetNextWindowPos(ImGui::GetMainViewport()->WorkPos);
  ImGui::SetNextWindowSize(ImGui::GetMainViewport()->WorkSize);
  ImGui::PushStyleVar(ImGuiStyleVar_WindowRounding, 0);
  ImGui::Begin("workspace", nullptr,
               ImGuiWindowFlags_NoDecoration | ImGuiWindowFlags_NoMove |
                   ImGuiWindowFlags_NoScrollWithMouse | ImGuiWindowFlags_NoBringToFrontOnFocus);
  ImGui::PopStyleVar();
  draw_panels(ui, workspace);
  ImGui::End();
  draw_dialogs(ui);
}

}  // namespace meshwright::gui
