#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sim/record/program/script_cost.h"
#include "ui/report/text.h"

namespace meshwright::report {

/// What `explain` shows of a script.
struct ScriptReport {
  std::string name;
  std::optional<int64_t> parameters;
  std::optional<int64_t> tokens;
  Explanation explanation;
  std::vector<LineMemory> lines;  ///< At the peak of the fullest stage.
  std::set<std::string> stand_ins;
};

/// A library's file from its package on, and the user's from the working directory.
std::string short_place(const SourceLine& at);

/// The script and its step, and on a second line the cluster.
std::string describe_script(const ScriptReport& script, const Cluster& cluster);

/// A heading, then the lines that hold most, each followed by the libraries' lines within it,
/// indented.
std::vector<cli::Row> line_rows(const ScriptReport& script);

}  // namespace meshwright::report
