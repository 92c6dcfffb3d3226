#include <algorithm>
#include <array>
#include <utility>

#include <imgui.h>

#include "ui/gui/actions.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

/// Open for as long as it is called. `draw` returns whether the dialog is done.
template <class Draw>
void modal(const std::string& title, float width, Draw draw) {
  const ImGuiViewport& viewport = *ImGui::GetMainViewport();
  if (!ImGui::IsPopupOpen(title.c_str())) ImGui::OpenPopup(title.c_str());
  ImGui::SetNextWindowPos(viewport.GetCenter(), ImGuiCond_Always, {0.5F, 0.5F});
  width = std::min(em(width), viewport.Size.x);
  ImGui::SetNextWindowSizeConstraints({width, 0}, {width, 0.9F * viewport.Size.y});
  if (!ImGui::BeginPopupModal(title.c_str(), nullptr, ImGuiWindowFlags_AlwaysAutoResize)) return;
  if (draw()) ImGui::CloseCurrentPopup();
  ImGui::EndPopup();
}

bool confirmed() { return ImGui::IsKeyPressed(ImGuiKey_Enter, false); }

bool draw_notice(Ui& ui) {
  const Notice& notice = ui.notice.value();
  for (const Diagnostic& diagnostic : notice.diagnostics) draw_diagnostic(ui, diagnostic);
  for (const std::string& remark : notice.remarks) {
    paragraph(cli::printable(remark), ui.theme().text);
  }
  ImGui::Spacing();
  if (dismissed(ui, "Close") || confirmed()) ui.notice.reset();
  return !ui.notice;
}

bool draw_question(Ui& ui) {
  paragraph("The plan has edits that are not saved.", ui.theme().text);
  ImGui::Spacing();
  const bool saves = button(ui, "Save");
  ImGui::SameLine();
  const bool discards = button(ui, "Discard");
  ImGui::SameLine();
  if (!dismissed(ui, "Cancel") && !saves && !discards) return false;
  const auto action = std::exchange(ui.after_discarding, nullptr);
  if (saves) save(ui, action);
  if (discards) ui.attempt(action);
  return true;
}

bool draw_help(Ui& ui) {
  constexpr auto kParts = std::to_array<std::array<const char*, 2>>(
      {{"Describe the job",
        "Under Job, choose the model, the cluster and the workload. The search runs again after "
        "each change, and lists its candidates at the bottom. Click one to see it."},
       {"Read the mesh",
        "Each square is a GPU. Point at one to see what it holds and whom it talks to, and click "
        "to keep that. Scroll to zoom, drag to pan, and double-click to see it all."},
       {"Change it",
        "Under Layout, step a degree or drag an axis into another place. Under Wiring, type what "
        "your own code does. Point at a problem to light up its ranks."},
       {"Find where it goes",
        "Costs breaks time and memory down. Timeline shows the step stage by stage; scroll to zoom "
        "into single kernels. Pin layouts to see them side by side under Compare."},
       {"Ask", "Rest the pointer on any term for its meaning. The menus show every shortcut."}});
  for (const auto& [title, words] : kParts) {
    heading(ui, title);
    paragraph(words, ui.theme().text);
  }
  ImGui::Spacing();
  ui.shows_help = !dismissed(ui, "Close") && !confirmed();
  return !ui.shows_help;
}

}  // namespace

void draw_dialogs(Ui& ui) {
  if (ui.notice) {
    modal(std::string(ui.notice->title), 38, [&] { return draw_notice(ui); });
  } else if (ui.after_discarding) {
    modal("Unsaved edits", 22, [&] { return draw_question(ui); });
  } else if (ui.file_request) {
    modal(std::string(ui.file_request->title), 38, [&] { return draw_file_dialog(ui); });
  } else if (ui.shows_help) {
    modal("The explorer", 38, [&] { return draw_help(ui); });
  }
}

}  // namespace meshwright::gui
