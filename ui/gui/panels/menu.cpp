#include <algorithm>
#include <functional>
#include <vector>

#include "planner/base/presets.h"
#include "planner/interop/export.h"
#include "ui/gui/actions.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

struct Item {
  const char* label;
  const char* keys_shown;
  ImGuiKeyChord keys;
  std::function<void()> action;
  bool enabled = true;
};
using Items = std::vector<Item>;

constexpr ImGuiKeyChord ctrl(ImGuiKeyChord key) { return ImGuiMod_Ctrl | key; }
constexpr ImGuiKeyChord ctrl_shift(ImGuiKeyChord key) { return ImGuiMod_Shift | ctrl(key); }

Items file_items(Ui& ui) {
  return {{"Open…", "Ctrl+O", ctrl(ImGuiKey_O), [&] { ask_to_open(ui); }},
          {"Open a run's result…", "Ctrl+R", ctrl(ImGuiKey_R), [&] { ask_to_open_run(ui); }},
          {"Open a measured trace…", "", 0, [&] { ask_to_open_trace(ui); }},
          {"Apply to the script…", "Ctrl+E", ctrl(ImGuiKey_E), [&] { ask_to_apply(ui); },
           !ui.session.job_file().empty()},
          {"Save", "Ctrl+S", ctrl(ImGuiKey_S), [&] { save(ui); }},
          {"Save as…", "Ctrl+Shift+S", ctrl_shift(ImGuiKey_S), [&] { save_as(ui); }},
          {"Quit", "Ctrl+Q", ctrl(ImGuiKey_Q), [&] { ask_to_quit(ui); }}};
}

Items edit_items(Ui& ui) {
  History<Draft>& history = ui.session.history();
  return {{"Undo", "Ctrl+Z", ctrl(ImGuiKey_Z), [&] { history.undo(); }, history.can_undo()},
          {"Redo", "Ctrl+Y", ctrl(ImGuiKey_Y), [&] { history.redo(); }, history.can_redo()},
          {nullptr, nullptr, ctrl_shift(ImGuiKey_Z), [&] { history.redo(); }},
          {"Pin for comparison", "Ctrl+P", ctrl(ImGuiKey_P), [&] { pin(ui); }, can_pin(ui)},
          {"Run the numeric check", "F5", ImGuiKey_F5, [&] { check_numerically(ui); },
           ui.session.shown().is_current()}};
}

Items copy_items(Ui& ui) {
  return {{"The plan as YAML", "Ctrl+Shift+C", ctrl_shift(ImGuiKey_C),
           [&] { copy_text(ui, "the plan", ui.session.shown().text()); }},
          {"The check command", "", 0, [&] { copy_command(ui, "check"); }},
          {"The explain command", "", 0, [&] { copy_command(ui, "explain"); }},
          {"The run command", "", 0, [&] { copy_command(ui, "run"); }}};
}

Items view_items(Ui& ui) {
  const auto show = [&](Tab tab) { return [&ui, tab] { ui.wanted_tab = tab; }; };
  const auto zoom = [&](float step) {
    return [&ui, step] { ui.zoom = std::clamp(ui.zoom + step, 0.7F, 3.0F); };
  };
  const bool is_dark = ui.shade == Shade::dark;
  return {{"Mesh", "Ctrl+1", ctrl(ImGuiKey_1), show(Tab::mesh)},
          {"Costs", "Ctrl+2", ctrl(ImGuiKey_2), show(Tab::costs)},
          {"Timeline", "Ctrl+3", ctrl(ImGuiKey_3), show(Tab::timeline)},
          {"Compare", "Ctrl+4", ctrl(ImGuiKey_4), show(Tab::compare)},
          {"Scaling", "Ctrl+5", ctrl(ImGuiKey_5), show(Tab::scaling)},
          {ui.shows_candidates ? "Hide the candidates" : "Show the candidates", "Ctrl+J",
           ctrl(ImGuiKey_J), [&] { ui.shows_candidates = !ui.shows_candidates; }},
          {is_dark ? "Light theme" : "Dark theme", "Ctrl+T", ctrl(ImGuiKey_T),
           [&ui, is_dark] { ui.shade = is_dark ? Shade::light : Shade::dark; }},
          {"Larger text", "Ctrl+=", ctrl(ImGuiKey_Equal), zoom(0.1F)},
          {"Smaller text", "Ctrl+-", ctrl(ImGuiKey_Minus), zoom(-0.1F)}};
}

/// The shortcuts work whether or not the menu is open. `more` adds to it.
void menu(Ui& ui, const char* title, const Items& items, const std::function<void()>& more = {}) {
  const bool has_dialog = ImGui::IsPopupOpen("", ImGuiPopupFlags_AnyPopup);
  for (const Item& item : items) {
    if (item.keys == 0 || !item.enabled || has_dialog) continue;
    if (ImGui::Shortcut(item.keys, ImGuiInputFlags_RouteGlobal)) item.action();
  }
  if (!ImGui::BeginMenu(title)) return landmark(ui, title);
  for (const auto& [label, keys_shown, keys, action, enabled] : items) {
    if (label == nullptr) continue;
    if (ImGui::MenuItem(label, keys_shown, false, enabled)) action();
    landmark(ui, label);
  }
  if (more) more();
  ImGui::EndMenu();
}

void list_examples(Ui& ui) {
  for (const Preset& example : example_presets()) {
    if (!ImGui::MenuItem(std::string(example.name).c_str())) continue;
    after_asking(ui, [&ui, &example] { ui.session.open_text(std::string(example.text)); });
  }
}

void list_exports(Ui& ui) {
  ImGui::SeparatorText("Exported for");
  for (const std::string& target : export_targets()) {
    if (ImGui::MenuItem(target.c_str(), nullptr, false, ui.session.shown().is_current()))
      copy_export(ui, target);
    landmark(ui, target);
  }
}

}  // namespace

void draw_menu(Ui& ui) {
  ImGui::PushStyleVarY(ImGuiStyleVar_FramePadding, em(0.4F));
  const bool is_open = ImGui::BeginMainMenuBar();
  ImGui::PopStyleVar();
  if (!is_open) return;
  menu(ui, "File", file_items(ui));
  menu(ui, "Edit", edit_items(ui));
  menu(ui, "Copy", copy_items(ui), [&] { list_exports(ui); });
  menu(ui, "View", view_items(ui));
  menu(ui, "Examples", {}, [&] { list_examples(ui); });
  menu(ui, "Help", {{"How to use the explorer", "F1", ImGuiKey_F1, [&] { ui.shows_help = true; }}});

  const std::string name = ui.session.title();
  align_right(width_of(ui.status) + width_of(name) + em(2));
  text(ui.status, ui.theme().good);
  text(name, ui.theme().faint);
  ImGui::EndMainMenuBar();
}

}  // namespace meshwright::gui
