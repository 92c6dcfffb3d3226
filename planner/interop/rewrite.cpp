#include "planner/interop/rewrite.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/spelling.h"
#include "planner/interop/edits.h"
#include "planner/interop/lookup.h"

namespace meshwright::interop {
namespace {

/// Each trial reads the whole text again. This is the text that all of one change's may read.
constexpr size_t kMostTrialBytes = size_t{1} << 25;

int original_line(const std::string& name, const Draft& draft) {
  const Setting* setting = Lookup(draft.original).find(name);
  return setting != nullptr ? setting->line : draft.original.line;
}

/// The flags of the layout, in the file's order from the last.
std::vector<std::string> layout_flags(const Match& match) {
  const Lookup lookup(match.source);
  std::vector<const Setting*> found;
  for (const Entry& entry : match.dialect->entries) {
    const Setting* setting = lookup.find(entry.names);
    const bool is_degree =
        entry.keys.size() == 1 && std::ranges::count(kAxisNames, entry.keys[0], full_key) +
                                          (entry.keys[0] == "layout.ep" ? 1 : 0) >
                                      0;
    if (setting != nullptr && is_degree && setting->is_known) found.push_back(setting);
  }
  std::ranges::sort(found, std::greater{});
  std::vector<std::string> flags;
  flags.reserve(found.size());
  for (const Setting* setting : found) flags.push_back(setting->name);
  return flags;
}

size_t count_named(const std::string& name, const Source& source) {
  return std::ranges::count_if(source.settings, [pattern = plain_name(name)](const Setting& each) {
    return fits_pattern(pattern, plain_name(each.name));
  });
}

/// A new value may reach other settings through a variable, but an added or removed one must leave
/// them as they are.
bool has_effect(const Change& change, const Source& before, const Source& after) {
  if (change.kind == Change::remove
          ? count_named(change.name, after) >= count_named(change.name, before)
          : !is_applied(change, after)) {
    return false;
  }
  if (change.kind == Change::set) return true;
  const Change removal{Change::remove, change.name};
  const auto same = [](const Setting& one, const Setting& other) {
    return one.name == other.name && one.value == other.value;
  };
  return before.words == after.words &&
         std::ranges::is_permutation(with_changes(before, {&removal, 1}).settings,
                                     with_changes(after, {&removal, 1}).settings, same);
}

/// `${SLURM_NNODES:-1}` is 1 only outside a job.
bool is_schedulers_default(std::string_view text, const Edit& edit) {
  const size_t open = text.rfind("${", edit.start);
  return open != text.npos && text.find('}', open) > edit.start &&
         text.substr(open + 2).starts_with("SLURM_");
}

std::optional<std::pair<Edit, Match>> find_edit(const Change& change, const Draft& draft) {
  const Match& match = draft.match;
  if (!change.file.empty()) return std::nullopt;
  const std::vector<Edit> edits =
      match.language == Language::shell
          ? script_edits(draft.text, match.source, change, layout_flags(match))
          : config_edits(draft.text, match, change);
  ImportOptions options = draft.options;
  options.from = match.dialect->name;
  for (const Edit& edit :
       std::span(edits).first(std::min(edits.size(), kMostTrialBytes / (draft.text.size() + 1)))) {
    std::string text = draft.text;
    try {
      Match trial = recognize(text.replace(edit.start, edit.end - edit.start, edit.text),
                              draft.file, options);
      if (trial.language == match.language && has_effect(change, match.source, trial.source)) {
        return std::pair(edit, std::move(trial));
      }
    } catch (const Failure&) {
      continue;  // It broke the syntax.
    }
  }
  return std::nullopt;
}

void commit(std::pair<Edit, Match> found, Draft& draft) {
  const Edit& edit = found.first;
  draft.text.replace(edit.start, edit.end - edit.start, edit.text);
  draft.match = std::move(found.second);
}

/// A flag may be given several times.
bool try_change(const Change& change, Draft& draft) {
  while (!is_applied(change, draft.match.source)) {
    auto found = find_edit(change, draft);
    if (!found) return false;
    commit(std::move(*found), draft);
  }
  return true;
}

std::string instruction_for(const Change& change) {
  if (change.kind == Change::remove) return fmt::format("remove {}", quote(change.name));
  if (change.value.is_null()) return fmt::format("add {}", quote(change.name));
  return fmt::format("set {} to {}", quote(change.name), quote(text_of(change.value)));
}

Diagnostic cannot_make(const Change& change, const Draft& draft) {
  const Match& match = draft.match;
  const Setting* setting = Lookup(match.source).find(change.name);
  const bool is_in_config =
      !match.configs.empty() && !change.name.starts_with('-') && !names_variable(change.name);
  const std::string& config =
      change.file.empty() && is_in_config ? match.configs.front() : change.file;
  const std::string why = is_in_config         ? fmt::format("it belongs in {}", quote(config))
                          : setting == nullptr ? "there is no place for it"
                          : !setting->is_known ? "its value is known only when the script runs"
                                               : "it is computed, or set in another file";
  return {.rule = "mesh.export",
          .message = fmt::format("cannot {}: {}", instruction_for(change), why),
          .help = is_in_config ? "run `export --into` on that file"
                               : "make that change by hand, and run this again for the rest",
          .line = original_line(change.name, draft)};
}

/// The script has several commands for the framework, and nothing says which is run.
void require_alike(std::span<const Change> changes, const Draft& draft) {
  for (const Source& other : draft.match.others) {
    const auto missed = std::ranges::find_if_not(
        changes, [&](const Change& change) { return is_applied(change, other); });
    if (missed == changes.end()) continue;
    throw Failure(Diagnostic{
        .rule = "mesh.export",
        .message = "this script has several launch commands, and they do not share their layout",
        .help = fmt::format("in the one that you run, {}; or give it a script of its own",
                            instruction_for(*missed)),
        .line = draft.original.line});
  }
}

}  // namespace

void resize(const Nodes& nodes, Draft& draft) {
  for (const Change& change : size_changes(draft.match, nodes)) {
    if (is_applied(change, draft.match.source)) continue;
    auto found = find_edit(change, draft);
    if (!found) throw Failure(cannot_make(change, draft));
    if (!is_schedulers_default(draft.text, found->first)) commit(std::move(*found), draft);
  }
}

void make_changes(std::span<const Change> changes, const Dialect& writer, Draft& draft) {
  const bool takes_flags = writer.syntax == Syntax::flags || writer.takes_overrides;
  const auto can_add = [&](const Change& change) {
    return draft.match.language != Language::shell || names_variable(change.name) ||
           change.name.starts_with('-') ||
           (takes_flags && (writer.syntax == Syntax::flags || !change.value.is_structured()));
  };
  // A computed value comes right once those that it is computed from have.
  std::vector<Change> left;
  for (const Change& change : changes) {
    if ((change.kind == Change::add && !can_add(change)) || !try_change(change, draft))
      left.push_back(change);
  }
  Diagnostics faults;
  for (const Change& change : left) {
    if (is_applied(change, draft.match.source)) continue;
    const Change added{Change::add, change.name, change.value};
    const bool overrides_config = draft.match.language == Language::shell && change.is_addable &&
                                  !change.name.starts_with('-') && !draft.match.configs.empty() &&
                                  can_add(added);
    if (!overrides_config || !try_change(added, draft))
      faults.push_back(cannot_make(change, draft));
  }
  throw_if_errors(faults);
  require_alike(changes, draft);
}

void check_side_effects(const Source& intended, bool changes_job, const Draft& draft,
                        Diagnostics& warnings) {
  const Lookup wanted(intended);
  const Lookup now(draft.match.source);
  Diagnostics found;
  for (const Setting& setting : intended.settings) {
    const Setting* other = now.find(setting.name);
    if (wanted.find(setting.name) != &setting || other == nullptr ||
        same_value(other->value, setting.value)) {
      continue;
    }
    // A number is no path or name. The value is not shown, since it may be a secret.
    const bool matters = changes_job || setting.value.is_number();
    found.push_back(
        {.rule = matters ? "mesh.export" : "mesh.export_differs",
         .message = fmt::format("{} changes too, since it shares a variable with the layout",
                                quote(setting.name)),
         .help = matters
                     ? "write its value out, or give it a variable of its own, and run this again"
                     : "if it names a checkpoint or a log that you want to go on with, write its "
                       "old value out",
         .severity = matters ? Severity::error : Severity::warning,
         .line = original_line(setting.name, draft)});
  }
  throw_if_errors(found);
  warnings.insert(warnings.end(), found.begin(), found.end());
}

}  // namespace meshwright::interop
