#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "planner/interop/changes.h"

// Makes changes of settings in a file's text. Each throws a `Failure` that says what to edit.
namespace meshwright::interop {

/// A text, and what it says.
struct Draft {
  std::string text;
  std::filesystem::path file;
  ImportOptions options;
  Match match;
  Source original = match.source;  ///< Messages give its lines.
};

/// A size that the scheduler's variables give is left to them.
void resize(const Nodes& nodes, Draft& draft);

void make_changes(std::span<const Change> changes, const Dialect& writer, Draft& draft);

/// A variable that was changed may feed other settings. That is a warning for a path or a name,
/// unless it `changes_job`, and else an error.
void check_side_effects(const Source& intended, bool changes_job, const Draft& draft,
                        Diagnostics& warnings);

}  // namespace meshwright::interop
