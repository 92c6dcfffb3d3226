#include "ui/gui/form.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <imgui_internal.h>
#include <imgui_stdlib.h>
#include <yaml-cpp/yaml.h>

#include "planner/mesh/wiring_values.h"
#include "ui/gui/state/edits.h"
#include "ui/gui/widgets.h"

namespace meshwright::gui {
namespace {

std::string written_or(Ui& ui, const std::string& key, std::string_view usual) {
  const Keys& keys = ui.session.shown().keys();
  const auto found = keys.find(key);
  return std::string(found == keys.end() ? usual : found->second);
}

/// Null for a value that only starts like a list or a mapping.
YAML::Node parsed(const std::string& value) {
  try {
    return YAML::Load(value);
  } catch (const YAML::Exception&) {
    return {};
  }
}

void set(Ui& ui, const std::string& key, std::string_view chosen) {
  ui.edit(change_key(ui.session.shown().keys(), key, std::string(chosen)));
}

void list_choices(Ui& ui, const std::string& key, std::string_view current,
                  std::span<const std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (ImGui::Selectable(std::string(choice).c_str(), choice == current)) set(ui, key, choice);
  }
  ImGui::EndCombo();
}

}  // namespace

bool is_written(Ui& ui, const std::string& key) { return ui.session.shown().keys().contains(key); }

void row_label(Ui& ui, const std::string& key) {
  const std::string name = key.substr(key.find('.') + 1);
  const bool is_at_fault = std::ranges::any_of(
      ui.session.shown().problems(),
      [&](const auto& found) { return found.key == key && found.severity == Severity::error; });
  const float start = ImGui::GetCursorPosX();
  const float column = std::min(em(9.3F), ImGui::GetContentRegionAvail().x / 2);
  ImGui::AlignTextToFramePadding();
  text(name, is_at_fault ? ui.theme().error : ui.theme().text);
  explain_term(name);
  ImGui::SameLine();
  ImGui::SetCursorPosX(std::max(ImGui::GetCursorPosX(), start + column));
  ImGui::SetNextItemWidth(-1);
}

void follow_field(Ui& ui, const std::string& key, bool is_edited,
                  const Session::Typing& changes_for) {
  History<Draft>& history = ui.session.history();
  if (is_edited) ui.attempt([&] { ui.session.type(key, changes_for); });
  if (ImGui::IsItemDeactivated()) history.end_gesture();
  // A field with the focus keeps the shortcut from the menu.
  if (ImGui::IsItemActive() && ImGui::IsKeyChordPressed(ImGuiMod_Ctrl | ImGuiKey_Z)) {
    history.undo();
    if (auto* state = ImGui::GetInputTextState(ImGui::GetItemID())) {
      state->ReloadUserBufAndSelectAll();
    }
  }
}

void text_row(Ui& ui, const std::string& key, const std::string& usual,
              std::span<const std::string_view> offers) {
  ImGui::PushID(key.c_str());
  row_label(ui, key);
  if (!offers.empty()) ImGui::SetNextItemWidth(-ImGui::GetFrameHeight() - 2);
  std::string typed = written_or(ui, key, "");
  const bool is_edited = ImGui::InputTextWithHint("##text", usual.c_str(), &typed, kFieldFlags);
  follow_field(ui, key, is_edited, [&](const Keys& keys, const Layout&) {
    const auto before = keys.find(key);
    const bool is_same = before == keys.end() ? typed.empty() : before->second == typed;
    return is_same ? Changes{} : change_key(keys, key, typed);
  });
  landmark(ui, key);
  if (width_of(typed) > ImGui::GetItemRectSize().x - em(1) && !ImGui::IsItemActive())
    tooltip(typed);
  if (!offers.empty()) {
    ImGui::SameLine(0, 1);
    const auto flags = ImGuiComboFlags_NoPreview | ImGuiComboFlags_HeightLarge;
    if (ImGui::BeginCombo("##offers", "", flags)) list_choices(ui, key, typed, offers);
  }
  ImGui::PopID();
}

void choice_row(Ui& ui, const std::string& key, std::string_view usual,
                std::span<const std::string_view> choices) {
  row_label(ui, key);
  const std::string current = written_or(ui, key, usual);
  if (ImGui::BeginCombo(("##" + key).c_str(), current.c_str(), ImGuiComboFlags_HeightLarge)) {
    list_choices(ui, key, current, choices);
  }
}

void parts_rows(Ui& ui, const std::string& key, std::span<const std::string_view> parts) {
  const auto mapping_in = [&](const Keys& keys) {
    const YAML::Node written = parsed(keys.contains(key) ? keys.at(key) : "");
    return written.IsMap() ? written : YAML::Load("{}");
  };
  const YAML::Node shown = mapping_in(ui.session.shown().keys());
  for (const std::string_view part : parts) {
    const std::string name(part);
    const std::string id = fmt::format("{}.{}", key, part);
    row_label(ui, fmt::format("{} {}", key, part));
    auto typed = shown[name] ? shown[name].as<std::string>("") : "";
    const bool is_edited = ImGui::InputText(("##" + id).c_str(), &typed,
                                            kFieldFlags | ImGuiInputTextFlags_CharsDecimal);
    follow_field(ui, id, is_edited, [&](const Keys& keys, const Layout&) {
      YAML::Node mapping = mapping_in(keys);
      typed.empty() ? void(mapping.remove(name)) : void(mapping[name] = typed);
      return Changes{{key, mapping.size() == 0 ? "" : YAML::Dump(mapping)}};
    });
    landmark(ui, id);
  }
}

void list_row(Ui& ui, const std::string& key, std::span<const std::string_view> modes,
              std::span<const std::string_view> items) {
  row_label(ui, key);
  const std::string current = written_or(ui, key, modes.front());
  if (!ImGui::BeginCombo(("##" + key).c_str(), current.c_str(), ImGuiComboFlags_HeightLargest))
    return;
  for (const std::string_view mode : modes) {
    if (ImGui::Selectable(std::string(mode).c_str(), mode == current)) set(ui, key, mode);
  }
  ImGui::SeparatorText("or these modules");
  auto listed = parsed(current).as<std::vector<std::string>>(std::vector<std::string>{});
  for (const std::string_view item : items) {
    bool is_listed = std::ranges::count(listed, item) > 0;
    if (!ImGui::Checkbox(std::string(item).c_str(), &is_listed)) continue;
    if (std::erase(listed, item) == 0) listed.emplace_back(item);
    set(ui, key, listed.empty() ? "" : fmt::format("[{}]", fmt::join(listed, ", ")));
  }
  ImGui::EndCombo();
}

void switch_row(Ui& ui, const std::string& key, bool usual) {
  row_label(ui, key);
  bool on = YAML::Node(written_or(ui, key, "")).as<bool>(usual);
  if (ImGui::Checkbox(("##" + key).c_str(), &on)) set(ui, key, on ? "true" : "false");
}

}  // namespace meshwright::gui
