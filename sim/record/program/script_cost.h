#pragma once

#include <cstdint>
#include <vector>

#include "planner/cost/cached/cost_model.h"
#include "sim/record/program/script_program.h"

namespace meshwright {

/// The figures that `explain` gives for a plan. `extra_memory` is added to each stage's peak.
Explanation explain(const ScriptProgram& script, const Cluster& cluster, const Layout& layout,
                    const Runtime& runtime, double extra_memory);

/// With one entry for each stage, whose calls are the passes that were recorded.
Timeline timeline_of(const ScriptProgram& script, const Cluster& cluster);

/// What a line has allocated, and not yet freed, at a peak.
struct LineMemory {
  SourceLine at;
  Bytes by_use;
  std::vector<LineMemory> within;  ///< The lines of libraries that it called, likewise.
};

/// The user's lines, with the one that holds most first.
std::vector<LineMemory> lines_at_peak(const ScriptProgram& script, int64_t stage);

}  // namespace meshwright
