#pragma once

#include <cstdint>
#include <vector>

#include "planner/job/layout.h"

// The schedules in which a rank's two chunks lie in a V, in the order in which PyTorch runs them
// (torch/distributed/pipelining/schedules.py). Chunk 0 is on the way down the ranks, and chunk 1 on
// the way back, so every rank holds the same number of micro-batches at its peak.
namespace meshwright {

/// ZB-V of Qi et al., arXiv 2405.15362.
std::vector<Action> zero_bubble_v_actions(int64_t stages, int64_t micro_batches, int64_t stage);

/// DeepSeek-V3's DualPipe (arXiv 2412.19437), folded in half. It needs 2 × `stages` micro-batches.
std::vector<Action> dualpipe_v_actions(int64_t stages, int64_t micro_batches, int64_t stage);

}  // namespace meshwright
