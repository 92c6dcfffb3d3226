#include "ui/gui/actions.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/interop/export.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostPinned = 8;

std::string folder_of(const Ui& ui) {
  const fs::path& file = ui.session.file();
  return fs::absolute((file.empty() ? ui.session.folder() : file.parent_path()) / ".")
      .lexically_normal()
      .string();
}

void save_to(Ui& ui, const fs::path& file, const std::function<void()>& then) {
  ui.session.save(file);
  ui.status = "Saved " + cli::printable(file.filename().string());
  if (then) then();
}

}  // namespace

void after_asking(Ui& ui, const std::function<void()>& action) {
  if (ui.session.has_unsaved_edits()) {
    ui.after_discarding = action;
  } else {
    ui.attempt(action);
  }
}

void note_opened(Ui& ui, const fs::path& file, Diagnostics found) {
  if (!found.empty()) ui.notice = Notice{"Opened as a new plan", std::move(found)};
  // Only a saved run has these.
  if (std::error_code absent; fs::is_regular_file(file, absent) &&
                              faults_of([&] { ui.runs = read_saved_runs(file); }).empty()) {
    ui.wanted_tab = Tab::compare;
  }
}

void ask_to_open(Ui& ui) {
  const auto open = [&ui](const fs::path& file) {
    after_asking(ui, [&ui, file] { note_opened(ui, file, ui.session.open(file)); });
  };
  ui.file_request = {.title = "Open a plan, a launch script, a config, a model or a report",
                     .button = "Open",
                     .path = folder_of(ui),
                     .then = open,
                     .takes_folders = true};
}

void ask_to_open_trace(Ui& ui) {
  const auto open = [&ui](const fs::path& file) {
    ui.trace = read_saved_trace(file);
    ui.wanted_tab = Tab::timeline;
  };
  ui.file_request = {"Open a trace of run --trace", "Open", false, folder_of(ui), open};
}

void ask_to_apply(Ui& ui) {
  ui.attempt([&] {
    ui.rewrite = ui.session.rewrite();
    if (const auto keys = ui.session.unwritten_keys(); !keys.empty()) {
      ui.rewrite->notes.insert(ui.rewrite->notes.begin(),
                               fmt::format("Only the layout and the number of GPUs are written. "
                                           "You also changed {}: see to that in your job yourself.",
                                           fmt::join(keys, ", ")));
    }
  });
}

void ask_to_open_run(Ui& ui) {
  const auto open = [&ui](const fs::path& file) {
    ui.runs = read_saved_runs(file);
    ui.wanted_tab = Tab::compare;
  };
  ui.file_request = {"Open a result of run -o", "Open", false, folder_of(ui), open};
}

void ask_to_quit(Ui& ui) {
  after_asking(ui, [&ui] { ui.quits = true; });
}

void save(Ui& ui, const std::function<void()>& then) {
  const fs::path file = ui.session.file();
  if (file.empty() || ui.session.would_overwrite(file)) return save_as(ui, then);
  ui.attempt([&] { save_to(ui, file, then); });
}

void save_as(Ui& ui, const std::function<void()>& then) {
  const fs::path& file = ui.session.file();
  ui.file_request = {"Save the plan", "Save", true,
                     folder_of(ui) + (file.empty() ? "plan.yaml" : file.filename().string()),
                     [&ui, then](const fs::path& chosen) { save_to(ui, chosen, then); }};
}

void copy_text(Ui& ui, const std::string& what, const std::string& text) {
  ImGui::SetClipboardText(text.c_str());
  ui.status = "Copied " + what;
}

void copy_command(Ui& ui, const std::string& command) {
  ui.attempt([&] {
    // The plan goes along, so the command holds whether or not it has been saved.
    const std::string text = text_for_file(ui.session.text(), ui.session.folder(), "/dev/stdin");
    std::string end = "PLAN";
    while (text.find(end) != std::string::npos) end += '_';
    copy_text(ui, "the command",
              fmt::format("meshwright {0} /dev/stdin <<'{1}'\n{2}{3}{1}\n", command, end, text,
                          text.ends_with('\n') ? "" : "\n"));
  });
}

void copy_export(Ui& ui, const std::string& target) {
  ui.attempt([&] {
    const Export exported = export_plan(ui.session.shown().last_sound_plan(), target);
    copy_text(ui, "for " + target, exported.text);
    Notice notice{ui.status, exported.warnings, exported.notes};
    if (!exported.not_exported.empty()) {
      notice.remarks.push_back(
          fmt::format("Not set there: {}", fmt::join(exported.not_exported, ", ")));
    }
    if (!notice.diagnostics.empty() || !notice.remarks.empty()) ui.notice = std::move(notice);
  });
}

bool can_pin(Ui& ui) {
  const Evaluation& shown = ui.session.shown();
  const auto is_shown = [&](const Pin& pin) { return pin.picture->plan.text == shown.text(); };
  return shown.is_current() && !shown.is_recorded() && shown.picture()->explanation &&
         ui.pinned.size() < kMostPinned && std::ranges::none_of(ui.pinned, is_shown);
}

void pin(Ui& ui) {
  if (!can_pin(ui)) return;
  ui.pinned.push_back({ui.session.shown().picture(), ui.session.document()});
  ui.status = "Pinned, under Compare";
}

void show_pinned(Ui& ui, const Pin& pin) {
  const Plan& plan = pin.picture->plan;
  if (pin.document == ui.session.document()) {
    return ui.attempt([&] { ui.session.replace_text(plan.text); });
  }
  // It must not be saved over the file that is open now.
  after_asking(ui, [&ui, text = plan.text, folder = plan.folder] {
    ui.session.open_text(text_for_file(text, folder, "plan.yaml"));
  });
}

void check_numerically(Ui& ui) {
  Evaluation& shown = ui.session.shown();
  if (shown.is_current()) shown.numeric().start(shown.picture()->plan);
}

}  // namespace meshwright::gui
