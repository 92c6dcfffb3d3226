#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/files.h"
#include "planner/interop/export_into.h"
#include "planner/interop/import.h"
#include "ui/gui/state/candidates.h"
#include "ui/gui/state/evaluation.h"
#include "ui/gui/state/history.h"

namespace meshwright::gui {

/// What undo restores.
struct Draft {
  std::string text;
  /// The keys of `layout` that the search keeps: at first, those that the file has.
  Keys kept;
  /// The file left its layout open, and the user has not touched it: the best one is shown.
  bool follows_search = false;
  bool operator==(const Draft&) const = default;
};

/// The plan that is open. An edit changes only the draft, and `poll` brings the rest up to date, so
/// nothing moves under a frame that is being drawn. An action that fails throws a `Failure` and
/// changes nothing.
class Session {
 public:
  /// `wake` is called from other threads when `poll` has something to pick up.
  Session(std::function<Simulator()> load_simulator, const std::function<void()>& wake);

  /// A launch script, a config, a model's files or a report opens as a new plan, which has no file
  /// yet. Both return what reading it found, since the plan's text does not tell.
  Diagnostics open(const std::filesystem::path& file);
  Diagnostics open(const std::filesystem::path& file, const std::string& bytes,
                   const ImportOptions& options);
  /// A plan that has no file yet.
  void open_text(const std::string& text);
  /// The picture of a script, under the plan that it has.
  void open_recorded(const std::shared_ptr<const report::Picture>& picture);
  /// The launch script or config that was opened. Empty for anything else.
  [[nodiscard]] std::filesystem::path job_file() const { return job_ ? imported_ : ""; }
  /// That file as `export --into` would write it, with the layout on screen.
  [[nodiscard]] Rewrite rewrite() const;
  /// The keys that were edited, and that a rewrite leaves out: all but the layout and the size.
  [[nodiscard]] std::vector<std::string> unwritten_keys() const;
  /// Refuses if the file has changed since it was opened, or is read-only.
  void save_into_job(const Rewrite& rewrite);
  /// Refuses a text that would not open again, and a file that holds anything but a plan.
  void save(const std::filesystem::path& file);
  /// Whether `file` holds anything but what `open` last read from it or `save` wrote to it.
  [[nodiscard]] bool would_overwrite(const std::filesystem::path& file) const;

  void edit(const Changes& changes);
  /// One keystroke in the field of `key`. `changes_for` gets the plan as it was before the first,
  /// so what was typed on the way leaves no trace. The keystrokes are undone as one.
  using Typing = std::function<Changes(const Keys&, const Layout&)>;
  void type(const std::string& key, const Typing& changes_for);
  /// See `History::push` for `gesture`.
  void replace_text(const std::string& text, const std::string& gesture = {});
  void select(const Layout& layout);
  void keep(Keys kept);
  History<Draft>& history() { return history_; }

  void cancel_search();
  void restart_search();

  /// Returns whether there is anything new to show.
  bool poll();
  [[nodiscard]] bool busy() const;

  /// The plan as it is shown and saved.
  [[nodiscard]] std::string text() const;
  /// `plan.yaml, edited`
  [[nodiscard]] std::string title() const;
  [[nodiscard]] const std::filesystem::path& file() const { return file_; }
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  /// Differs for each plan that has been opened.
  [[nodiscard]] int64_t document() const { return document_; }
  [[nodiscard]] bool has_unsaved_edits() const { return history_.now().text != saved_text_; }

  Evaluation& shown() { return shown_; }
  [[nodiscard]] bool is_searching() const { return searching_.busy(); }
  /// From 0 to 1.
  [[nodiscard]] double search_progress() const { return *search_done_; }
  /// Whether what is shown is about to be replaced by the best layout of the search.
  [[nodiscard]] bool awaits_search() const {
    return history_.now().follows_search && is_searching();
  }
  /// Empty while the search runs, and if it was cancelled or `why_no_candidates` says why.
  [[nodiscard]] const Candidates& candidates() const { return candidates_; }
  /// The place of the one that is on screen.
  [[nodiscard]] std::optional<size_t> shown_candidate() const { return shown_candidate_; }
  [[nodiscard]] const Diagnostics& why_no_candidates() const { return why_no_candidates_; }

 private:
  /// What an edit starts from.
  struct Base {
    Draft draft;
    std::string shown_text;
    Keys keys;
    Layout layout;
  };

  struct JobFile {
    std::string bytes;
    ImportOptions reading;
    Keys keys;  ///< Of the plan that it gave.
  };

  [[nodiscard]] Base base() const;
  Diagnostics begin_import(const Plan& plan, const std::filesystem::path& file,
                           const FilesRead& read);
  void apply(const Base& base, const Changes& changes, const std::string& gesture);
  void begin(const std::string& text, const std::filesystem::path& folder);
  [[nodiscard]] std::string text_with(const Layout& layout) const;
  [[nodiscard]] std::string search_text() const;

  int64_t document_ = 0;
  std::filesystem::path file_;
  std::filesystem::path folder_;  ///< Of the file as it was opened. The draft's paths start there.
  std::string file_bytes_;
  std::filesystem::path imported_;           ///< The script or config that the plan was made of,
  std::vector<std::filesystem::path> read_;  ///< and every file that was read with it.
  std::optional<JobFile> job_;
  std::string saved_text_;  ///< The draft as of then.
  History<Draft> history_{Draft{}};
  Base before_typing_;
  std::optional<Draft> polled_;
  int64_t polled_document_ = 0;
  Keys searched_;  ///< The plan that the candidates are for.
  std::shared_ptr<std::atomic<double>> search_done_ = std::make_shared<std::atomic<double>>();
  Candidates candidates_;
  std::optional<size_t> shown_candidate_;
  Diagnostics why_no_candidates_;
  Evaluation shown_;
  Background<Candidates> searching_;
};

}  // namespace meshwright::gui
