#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "planner/plan/plan.h"

namespace meshwright {

/// Spare layers go to the middle stages first: the last also runs the head, and the first holds
/// the most activations.
std::vector<int64_t> balanced_stages(int64_t layers, int64_t stages);

/// The interleaved schedule runs as many equal rounds as the micro-batches can fill the stages,
/// as PyTorch's does.
inline bool fills_rounds(int64_t micro_batches, int64_t pp) {
  return micro_batches % std::max<int64_t>(1, micro_batches / pp) == 0;
}

/// Fills in the micro-batches, the schedule and the stages of a layout whose degrees are known.
void resolve_pipeline(const PartialLayout& written, const std::optional<Model>& model,
                      const Workload& workload, Layout& layout, Diagnostics& diagnostics);

}  // namespace meshwright
