#include <algorithm>
#include <array>
#include <sstream>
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

void draw_diff(const Ui& ui, const std::string& diff) {
  const ScopedFont font(ui.fonts.mono);
  ImGui::PushStyleVarY(ImGuiStyleVar_ItemSpacing, 0);
  std::istringstream lines(diff);
  for (std::string line; std::getline(lines, line);) {
    if (line.ends_with('\r')) line.pop_back();
    paragraph(cli::printable(line), line.starts_with('+')   ? ui.theme().good
                                    : line.starts_with('-') ? ui.theme().error
                                                            : ui.theme().faint);
  }
  ImGui::PopStyleVar();
}

bool draw_rewrite(Ui& ui) {
  const Rewrite& rewrite = ui.rewrite.value();
  const std::string name = cli::printable(ui.session.job_file().filename().string());
  paragraph(
      name + (rewrite.diff.empty() ? " already has this layout." : " changes only in these lines."),
      ui.theme().text);
  ImGui::BeginDisabled(rewrite.diff.empty());
  const bool saves = button(ui, "Save the script");
  ImGui::EndDisabled();
  ImGui::SameLine();
  const bool is_done = dismissed(ui, "Cancel") || saves;
  for (const std::string& note : rewrite.notes) paragraph(cli::printable(note), ui.theme().warning);
  for (const Diagnostic& warning : rewrite.warnings) draw_diagnostic(ui, warning);
  draw_diff(ui, rewrite.diff);
  if (saves) {
    ui.attempt([&] {
      ui.session.save_into_job(rewrite);
      ui.status = "Saved " + name;
    });
  }
  if (is_done) ui.rewrite.reset();
  return is_done;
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
        "Costs breaks time and memory down; click an item for the changes that shrink it. Timeline "
        "shows the step down to single kernels, and Scaling the job on fewer and more GPUs. Pin "
        "layouts to see them side by side under Compare."},
       {"Take it back to your job",
        "Open your launch script or config, pick a candidate, and press Apply. You see the change "
        "before it is saved."},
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
  } else if (ui.rewrite) {
    modal("Apply the layout", 56, [&] { return draw_rewrite(ui); });
  } else if (ui.shows_help) {
    modal("The explorer", 38, [&] { return draw_help(ui); });
  }
}

}  // namespace meshwright::gui
