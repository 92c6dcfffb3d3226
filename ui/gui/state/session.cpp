#include "ui/gui/state/session.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/document.h"
#include "planner/base/encoding.h"
#include "planner/base/files.h"
#include "planner/interop/open_plan.h"
#include "planner/interop/outputs.h"
#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"
#include "ui/gui/state/first_plan.h"
#include "ui/gui/state/saved_run.h"
#include "ui/gui/state/yaml_tree.h"
#include "ui/report/saved_findings.h"
#include "ui/report/text.h"

namespace meshwright::gui {
namespace {

namespace fs = std::filesystem;

bool is_of_layout(const std::string& key) { return key.starts_with("layout."); }

}  // namespace

Session::Session(std::function<Simulator()> load_simulator, const std::function<void()>& wake)
    : shown_(std::move(load_simulator), wake), searching_(wake) {}

Diagnostics Session::open(const fs::path& file) {
  std::error_code absent;
  return open(file, fs::is_directory(file, absent) ? "" : read_file(file), {});
}

Diagnostics Session::open(const fs::path& file, const std::string& bytes,
                          const ImportOptions& options) {
  const FilesRead read;
  const std::string text = decode_text(bytes);
  if (std::error_code absent; fs::is_directory(file, absent) || is_model_config(text)) {
    return begin_import(plan_for_model(file, options), file, read);
  }
  if (const auto saved = report::read_findings(text)) {
    const Plan plan = open_plan(saved->plan, "", options);
    begin_import(plan, file, read);
    shown_.set_recording(Recording{plan.text, nullptr, saved->diagnostics});
    return {};
  }
  if (is_saved_run(text)) return begin_import(open_plan(text, file, options), file, read);
  if (!options.from.empty() || kind_of_input(text, file) != FileKind::plan) {
    JobFile job{bytes, options};
    Diagnostics found = begin_import(plan_for_job(text, file, job.reading), file, read);
    job.keys = keys_of(history_.now().text);
    if (std::error_code absent; fs::is_regular_file(file, absent)) job_ = std::move(job);
    // The script's own layout is on screen, and the search looks for a better one.
    Draft draft = history_.now();
    draft.kept.clear();
    history_ = History(std::move(draft));
    return found;
  }
  const Plan plan = open_plan(text, file, options);
  // What `--set` changes is an edit like any other, so the comments stay.
  begin(options.set.empty() ? text : rewritten(text, tree_of(parse_document(plan.text))),
        plan.folder);
  saved_text_ = text;
  if (std::error_code absent; fs::is_regular_file(file, absent)) file_ = file;
  file_bytes_ = bytes;
  return {};
}

void Session::open_text(const std::string& text) { begin(text, {}); }

void Session::open_recorded(const std::shared_ptr<const report::Picture>& picture) {
  begin(picture->plan.text, picture->plan.folder);
  history_ = History(Draft{picture->plan.text});
  shown_.set_recording(Recording{picture->plan.text, picture});
}

Diagnostics Session::begin_import(const Plan& plan, const fs::path& file, const FilesRead& read) {
  begin(plan.text, plan.folder);
  imported_ = file;
  read_ = read.paths();
  read_.push_back(file);
  return plan.warnings;
}

Rewrite Session::rewrite() const {
  const JobFile& job = job_.value();
  return export_into(parse_plan(text(), folder_), job.bytes, imported_, job.reading);
}

std::vector<std::string> Session::unwritten_keys() const {
  std::vector<Keys::value_type> edited;
  std::ranges::set_symmetric_difference(job_.value().keys, keys_of(history_.now().text),
                                        std::back_inserter(edited));
  constexpr auto kSizeKeys = names("cluster.gpus", "cluster.nodes", "cluster.gpus_per_node");
  std::vector<std::string> keys;
  for (const auto& [key, value] : edited) {
    const bool is_section = key.find('.') == key.npos && value.starts_with('{');
    if (is_section || is_of_layout(key) || std::ranges::count(kSizeKeys, key) > 0) continue;
    if (keys.empty() || keys.back() != key) keys.push_back(key);
  }
  return keys;
}

void Session::save_into_job(const Rewrite& rewrite) {
  JobFile& job = job_.value();
  if (read_file(imported_) != job.bytes) {
    throw Failure(
        Diagnostic{.rule = "input.overwrite",
                   .message = fmt::format("another program has changed `{}`", imported_.string()),
                   .help = "open it again, and pick the layout anew"});
  }
  const OutputPath output{imported_, OutputKind::job, imported_};
  check_outputs({&output, 1}, {}, Force::none);
  write_file(imported_, rewrite.text);
  job.bytes = rewrite.text;
  // An edit that the script cannot say is still in no file.
  if (unwritten_keys().empty() &&
      std::ranges::count(rewrite.warnings, "mesh.export_differs", &Diagnostic::rule) == 0) {
    saved_text_ = history_.now().text;
  }
}

void Session::begin(const std::string& text, const fs::path& folder) {
  const Plan plan = parse_plan(text, folder);
  Draft draft{text, keys_of(text)};
  std::erase_if(draft.kept, [](const auto& entry) { return !is_of_layout(entry.first); });
  Diagnostics unfilled;
  check_world_size(plan, unfilled);
  draft.follows_search = !unfilled.empty() || draft.kept.empty();

  ++document_;
  file_.clear();
  file_bytes_.clear();
  imported_.clear();
  job_.reset();
  shown_.set_recording(std::nullopt);
  read_.clear();
  folder_ = folder;
  saved_text_ = draft.text;
  history_ = History(std::move(draft));
  polled_.reset();
  searched_.clear();
}

void Session::save(const fs::path& file) {
  const std::string shown = text();
  const FilesRead named;
  parse_plan(shown, folder_);
  std::vector<fs::path> read = named.paths();
  read.insert(read.end(), read_.begin(), read_.end());
  // The plan's own file may be changed or read-only, which `would_overwrite` has had confirmed.
  std::error_code absent;
  const OutputPath output{file, OutputKind::plan, file_};
  check_outputs({&output, 1}, read, fs::equivalent(file, file_, absent) ? Force::on : Force::none);
  const std::string bytes = encode_like(text_for_file(shown, folder_, file), file_bytes_);
  write_file(file, bytes);
  file_ = file;
  file_bytes_ = bytes;
  // The best layout is now the file's, and stays when the search finds another.
  if (shown != history_.now().text) replace_text(shown);
  saved_text_ = shown;
}

bool Session::would_overwrite(const fs::path& file) const {
  std::error_code absent;
  if (!fs::is_regular_file(file, absent)) return false;
  if ((fs::status(file, absent).permissions() & fs::perms::owner_write) == fs::perms::none) {
    return true;
  }
  bool is_own = false;
  faults_of(
      [&] { is_own = fs::equivalent(file, file_, absent) && read_file(file) == file_bytes_; });
  return !is_own;
}

Session::Base Session::base() const {
  return {history_.now(), text(), shown_.keys(), shown_.layout()};
}

void Session::apply(const Base& base, const Changes& changes, const std::string& gesture) {
  Draft draft = base.draft;
  // An edit of the job may drop a derived key of the layout, but does not choose one. Wiring is
  // typed for the layout on screen, which must not give way to one that it happens to suit.
  const std::string& key = changes.front().first;
  if (is_of_layout(key) || (key.starts_with("wiring.") && base.shown_text != draft.text)) {
    draft.text = base.shown_text;
    draft.follows_search = false;
  }
  draft.text = with_changes(draft.text, changes);
  history_.push(std::move(draft), gesture);
}

void Session::edit(const Changes& changes) { apply(base(), changes, {}); }

void Session::type(const std::string& key, const Typing& changes_for) {
  if (!history_.continues(key)) {
    history_.end_gesture();
    before_typing_ = base();
  }
  const Changes changes = changes_for(before_typing_.keys, before_typing_.layout);
  changes.empty() ? history_.retract() : apply(before_typing_, changes, key);
}

void Session::replace_text(const std::string& text, const std::string& gesture) {
  history_.push({text, history_.now().kept}, gesture);
}

void Session::select(const Layout& layout) { replace_text(text_with(layout)); }

void Session::keep(Keys kept) {
  Draft draft = history_.now();
  draft.kept = std::move(kept);
  history_.push(std::move(draft));
}

std::string Session::text_with(const Layout& layout) const {
  // `groups` and a listed schedule are spelled as the search was given them.
  const PartialLayout written = parse_plan(search_text(), folder_).layout;
  return with_changes(history_.now().text, {{"layout", layout_keys(layout, written).dump()}});
}

std::string Session::search_text() const {
  const Draft& draft = history_.now();
  Changes changes{{"layout", ""}};
  changes.insert(changes.end(), draft.kept.begin(), draft.kept.end());
  return with_changes(draft.text, changes);
}

std::string Session::text() const {
  const Draft& draft = history_.now();
  // Until the next `poll`, the candidates may be those of another job.
  const bool has_best = draft.follows_search && !candidates_.rows.empty() && polled_ == draft;
  return has_best ? text_with(candidates_.rows.front().layout) : draft.text;
}

std::string Session::title() const {
  const auto& picture = shown_.picture();
  if (picture && picture->recorded) return "a recording of " + cli::printable(picture->script);
  if (shown_.is_recorded()) return cli::printable(imported_.filename().string());
  const std::string name = !file_.empty()       ? file_.filename().string()
                           : !imported_.empty() ? "a new plan of " + imported_.filename().string()
                                                : "example";
  return cli::printable(name) + (has_unsaved_edits() ? ", edited" : "");
}

void Session::cancel_search() {
  // No best layout will come, so the one on screen stays.
  if (awaits_search() && shown_.picture()) faults_of([&] { select(shown_.picture()->layout); });
  searching_.cancel();
  polled_.reset();
}

void Session::restart_search() {
  searched_.clear();
  polled_.reset();
}

bool Session::poll() {
  if (std::exchange(polled_document_, document_) != document_) shown_.forget_picture();
  bool changed = polled_ != history_.now();
  if (changed) {
    polled_ = history_.now();
    // While the text is no YAML, the candidates of the last one that was stay.
    faults_of([&] {
      const std::string text = search_text();
      if (Keys job = keys_of(text); job != searched_) {
        searched_ = std::move(job);
        candidates_ = {};
        why_no_candidates_.clear();
        search_done_ = std::make_shared<std::atomic<double>>();
        searching_.start(
            [text, folder = folder_, done = search_done_](const std::stop_token& stop) {
              return candidates_of(parse_plan(text, folder), stop, *done);
            });
      }
    });
  }
  auto outcome = searching_.take();
  if (outcome) {
    candidates_ = std::move(outcome->value).value_or(Candidates{});
    why_no_candidates_ = outcome->faults;
    changed = changed || history_.now().follows_search;
  }
  if (changed) shown_.read(text(), folder_, awaits_search());
  if (changed || outcome) shown_candidate_ = place_of(shown_.layout(), candidates_.rows);
  return shown_.poll() || changed || outcome;
}

bool Session::busy() const {
  return polled_ != history_.now() || searching_.busy() || shown_.busy();
}

}  // namespace meshwright::gui
