#pragma once

#include <vector>

#include "planner/ir/program.h"
#include "planner/job/layout.h"
#include "planner/job/runtime.h"

namespace meshwright {

inline constexpr int32_t kStepUnit = 0;

struct ZeroOptions {
  bool trains = true;
  bool splits = false;   ///< Whether to write the phases of a split backward pass.
  bool overlaps = true;  ///< Whether the buckets communicate beside compute.
  /// Other stages wait for this one's passes, so none of those waits for what is done once a step.
  bool pipelined = false;
  bool late_gradients = false;       ///< A bucket's step begins with its only backward pass,
  bool updates_in_backward = false;  ///< or ends with its last.
  bool drops_early = false;  ///< Trained working weights are freed after their only backward pass.
  /// FSDP frees a gather's buffer at the next gather, and a head in its root has none.
  bool holds_last_layer = false;
  bool syncs_once =
      false;  ///< Gradients stay whole under FSDP's `no_sync`, each in its own buffer.
};

/// With several micro-batches, the gradients of the first are there during all the others.
inline bool is_one_pass(const Layout& layout) {
  return layout.num_micro_batches == 1 && layout.pp() == 1;
}

inline bool makes_gradients_late(const Runtime& runtime, const Layout& layout) {
  return runtime.lazy_gradients && is_one_pass(layout);
}

/// The routines that run the model units in `sequence`, with their buckets' bodies inserted:
/// weights arrive ahead of the compute, and gradients leave beside the next unit's.
Chunk insert_zero_into_chunk(const std::vector<Unit>& units, const std::vector<int32_t>& sequence,
                             const ZeroOptions& options);

/// Writes `begin` and `finish`, which serve all of a stage's buckets.
void insert_zero_into_step(const std::vector<Unit>& units, const ZeroOptions& options,
                           Chunk& first);

}  // namespace meshwright
