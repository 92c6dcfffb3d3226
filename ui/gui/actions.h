#pragma once

#include <functional>
#include <string>

#include "ui/gui/ui.h"

// What menus, shortcuts and buttons have in common.
namespace meshwright::gui {

/// Runs `action` at once, or after asking what is to become of unsaved edits.
void after_asking(Ui& ui, const std::function<void()>& action);

/// Shows what `Session::open` returned, and the view that suits the file.
void note_opened(Ui& ui, const std::filesystem::path& file, Diagnostics found);

void ask_to_open(Ui& ui);
void ask_to_open_run(Ui& ui);
void ask_to_open_trace(Ui& ui);
/// Shows how the launch script or config that is open would change.
void ask_to_apply(Ui& ui);
void ask_to_quit(Ui& ui);

/// `then` runs only if the plan was saved.
void save(Ui& ui, const std::function<void()>& then = {});
void save_as(Ui& ui, const std::function<void()>& then = {});

void copy_text(Ui& ui, const std::string& what, const std::string& text);
/// A line for a shell that runs `command` on the plan as it is shown.
void copy_command(Ui& ui, const std::string& command);

/// `target` is one of `export_targets`.
void copy_export(Ui& ui, const std::string& target);

bool can_pin(Ui& ui);
void pin(Ui& ui);
void show_pinned(Ui& ui, const Pin& pin);
void check_numerically(Ui& ui);

}  // namespace meshwright::gui
