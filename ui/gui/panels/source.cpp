#include <imgui.h>
#include <imgui_stdlib.h>

#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {

void draw_source(Ui& ui) {
  const ScopedFont font(ui.fonts.mono);
  std::string typed = ui.session.shown().text();
  if (ImGui::InputTextMultiline("##source", &typed, {-1, -1}, ImGuiInputTextFlags_WordWrap)) {
    ui.session.replace_text(typed, "source");
  }
  landmark(ui, "source");
  if (ImGui::IsItemDeactivated()) ui.session.history().end_gesture();
}

}  // namespace meshwright::gui
