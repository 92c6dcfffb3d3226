#pragma once

#include <cstddef>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/ir/program.h"
#include "sim/record/program/script_groups.h"

namespace meshwright {

/// A forward pass, a backward pass or the optimizer's step, by its first and last kernel.
struct RecordedPass {
  Call call;
  size_t first_op = 0;
  size_t last_op = 0;
};

/// One rank's step, as a flat body. Its first values are the recording's buffers, in their order.
/// The rest are views that only give a GEMM, attention or a collective its sizes.
struct RecordedStep {
  Block block;
  std::vector<RecordedPass> passes;
};

/// `step` is what python/meshwright_recorder/explain/trace.py describes.
RecordedStep recorded_step(const nlohmann::json& step, Rank rank, ScriptGroups& groups);

}  // namespace meshwright
