#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ui/gui/state/saved_run.h"
#include "ui/gui/state/saved_trace.h"
#include "ui/gui/state/session.h"
#include "ui/gui/theme.h"

namespace meshwright::gui {

/// A question for a path.
struct FileRequest {
  std::string title;
  std::string button;
  bool writes = false;
  std::string path;
  std::function<void(const std::filesystem::path&)> then;
  bool wants_focus = true;
  bool takes_folders = false;
};

/// What a dialog has to tell.
struct Notice {
  std::string title;
  Diagnostics diagnostics;
  std::vector<std::string> remarks;
};

struct Pin {
  std::shared_ptr<const report::Picture> picture;
  int64_t document;  ///< The session's, when it was pinned.
};

/// What the panels share. What only one of them needs is in that panel's own state.
struct Ui {
  Session& session;
  Fonts fonts;
  Shade shade = Shade::dark;
  float zoom = 1;  ///< The user's, on top of the screen's scale.
  bool shows_candidates = true;
  bool quits = false;

  std::optional<Tab> wanted_tab;
  std::vector<Rank> lit_ranks;  ///< Those of the diagnostic under the pointer.
  std::vector<Pin> pinned;
  std::vector<SavedRun> runs;
  std::optional<SavedTrace> trace;

  // The dialogs that are open.
  std::optional<Notice> notice;
  std::optional<FileRequest> file_request;
  std::optional<Rewrite> rewrite;
  std::function<void()> after_discarding;
  bool shows_help = false;

  std::string status;           ///< The last thing that was done, for the menu bar.
  std::string timeline_totals;  ///< For `--log`.
  /// The centres of some widgets in this frame, for `--log`.
  std::map<std::string, ImVec2> landmarks;

  [[nodiscard]] const Theme& theme() const { return theme_of(shade); }

  /// Shows what `action` throws in a dialog.
  void attempt(const std::function<void()>& action) {
    if (Diagnostics faults = faults_of(action); !faults.empty()) {
      status.clear();
      notice = {"That did not work, and nothing has changed", std::move(faults)};
    }
  }
  void edit(const Changes& changes) {
    attempt([&] { session.edit(changes); });
  }
};

}  // namespace meshwright::gui
