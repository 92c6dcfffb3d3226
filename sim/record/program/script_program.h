#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "planner/ir/program.h"
#include "planner/plan/plan.h"
#include "sim/record/program/recorded_step.h"
#include "sim/record/script.h"

namespace meshwright {

struct SourceLine {
  std::string file;  ///< Empty if there is none.
  int line = 0;
  auto operator<=>(const SourceLine&) const = default;
};

/// Where a buffer was allocated.
struct Origin {
  SourceLine user;     ///< The innermost line of the user's own code,
  SourceLine library;  ///< and of a library other than PyTorch that it called.
};

/// What is known of a role besides its ops.
struct RecordedRole {
  std::vector<RecordedPass> passes;
  std::vector<Origin> origins;  ///< By value, for those that take memory.
};

/// The second optimizer step of a script, with a role for each pipeline stage.
struct ScriptProgram {
  Program program;
  std::vector<RecordedRole> roles;
  /// Of the whole model. Shards that were cut by hand do not tell what they are a part of.
  std::optional<int64_t> parameters;
  /// In a step, on all ranks: the rows that are looked up in the largest embedding.
  std::optional<int64_t> tokens;
  double model_flops = 0;           ///< Of one rank of each stage together, without recomputation.
  std::set<std::string> stand_ins;  ///< Those that the step used, in words.
  Diagnostics warnings;
};

/// Runs the first rank of each stage on fake tensors. The plan must have a cluster. Throws a
/// `Failure` if the script does, or if it does something whose cost on a GPU cannot be told.
ScriptProgram script_program(const Plan& plan, const Layout& layout, const Script& script);

}  // namespace meshwright
