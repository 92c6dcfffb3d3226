#include <algorithm>
#include <cstdlib>
#include <utility>

#include <imgui.h>
#include <imgui_stdlib.h>

#include "planner/base/enum_table.h"
#include "ui/gui/panels/panels.h"
#include "ui/gui/widgets.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostEntries = 2000;
constexpr auto kListedEndings =
    names(".yaml", ".yml", ".json", ".toml", ".py", ".sh", ".slurm", ".sbatch");

/// With `~/` read as a shell would.
fs::path path_of(const FileRequest& request) {
  const char* home = std::getenv("HOME");
  const bool is_at_home = home != nullptr && request.path.starts_with("~/");
  return is_at_home ? home + request.path.substr(1) : request.path;
}

/// Folders, then the files that may be plans, scripts, configs or results.
std::vector<std::string> entries_of(const fs::path& folder) {
  std::vector<std::string> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder / ".", error), end;
       entry != end && entries.size() < kMostEntries; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.')) continue;
    if (entry->is_directory(error)) {
      entries.push_back(name + "/");
    } else if (std::ranges::count(kListedEndings, entry->path().extension().string()) > 0) {
      entries.push_back(name);
    }
  }
  std::ranges::sort(entries, {},
                    [](const std::string& name) { return std::pair(!name.ends_with('/'), name); });
  entries.insert(entries.begin(), "../");
  return entries;
}

/// Returns whether a file was double-clicked.
bool browse(FileRequest& request) {
  const fs::path folder = path_of(request).parent_path();
  const std::string file = path_of(request).filename().string();
  bool is_chosen = false;
  ImGui::BeginChild("entries", {0, em(16)}, ImGuiChildFlags_FrameStyle);
  for (const std::string& name : entries_of(folder)) {
    ImGui::PushID(name.c_str());
    if (ImGui::Selectable("", name == file, ImGuiSelectableFlags_AllowDoubleClick)) {
      const bool is_folder = name.ends_with('/');
      request.path = (folder / name / "").lexically_normal().string();
      if (!is_folder) request.path.pop_back();
      if (is_folder && request.writes) request.path += file;
      is_chosen = !is_folder && name == file && ImGui::IsMouseDoubleClicked(ImGuiMouseButton_Left);
    }
    ImGui::SameLine(0, 0);
    text(cli::printable(name));
    ImGui::PopID();
  }
  ImGui::EndChild();
  return is_chosen;
}

}  // namespace

bool draw_file_dialog(Ui& ui) {
  FileRequest& request = ui.file_request.value();
  if (std::exchange(request.wants_focus, false)) ImGui::SetKeyboardFocusHere();
  ImGui::SetNextItemWidth(-1);
  const bool is_entered =
      ImGui::InputText("##path", &request.path,
                       ImGuiInputTextFlags_EnterReturnsTrue | ImGuiInputTextFlags_ElideLeft);
  if (ImGui::IsItemActive()) landmark(ui, "path");
  const bool is_picked = browse(request) || is_entered;

  // A file is replaced only by the button that says so.
  const fs::path path = path_of(request);
  const bool replaces = request.writes && ui.session.would_overwrite(path);
  std::error_code absent;
  const bool is_model = request.takes_folders && (fs::exists(path / "config.json", absent) ||
                                                  fs::exists(path / "model_index.json", absent));
  const char* label = replaces ? "Replace" : is_model ? "Open this model" : request.button.c_str();
  const bool is_chosen = button(ui, label) || (is_picked && !replaces);
  ImGui::SameLine();
  if (dismissed(ui, "Cancel")) {
    ui.file_request.reset();
    return true;
  }
  if (replaces) {
    ImGui::SameLine();
    text(fs::equivalent(path, ui.session.file(), absent) ? "Another program has changed this file."
                                                         : "This file exists.",
         ui.theme().warning);
  }
  if (!is_chosen) return false;
  if (path.empty() || (fs::is_directory(path, absent) && !is_model)) {
    request.path = (path / "").string();
    request.wants_focus = true;
    return false;
  }
  const auto then = std::exchange(ui.file_request, std::nullopt).value().then;
  ui.attempt([&] { then(path); });
  return true;
}

}  // namespace meshwright::gui
