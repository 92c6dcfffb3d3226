// The keys of `layout` beside the mesh, one row each. The members of `Layout` and `PartialLayout`,
// the reader, the writer, the schema, the explorer's form and the caches' keys all come from it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planner/base/limits.h"

namespace meshwright {

/// The widest part of a program that a key changes. What is kept for one layout serves all that
/// agree with it in the keys of that part, and of those before it.
enum class Affects : uint8_t {
  sharding,  ///< Any block, also those that hold weights.
  passes,    ///< The blocks that a micro-batch passes through.
  stages,    ///< Which of those each stage has.
  calls,     ///< The order and the number of a stage's passes.
  nothing,   ///< Only the parts of a model that are in no program.
};

/// The jobs in which a key makes a difference.
enum class Applies : uint8_t {
  always,
  experts,
  pipeline,
  tp,
  sp,
  training,
  recompute,
  zero3,
  costed_parts,  ///< The model has encoders of the prompt, a VAE or a second transformer.
};

struct KeyTraits {
  Affects affects = Affects::sharding;
  Applies applies = Applies::always;
  int64_t least = 1;  ///< Of an integer, or of each in a list.
  int64_t most = limits::kRanks;
  bool is_derived = false;  ///< It mostly follows from the others, so no form asks for it.
};

using LayerCounts = std::vector<int64_t>;
using ModuleNames = std::vector<std::string>;

// KEY(name, type, default, traits). `resolve_layout` has the defaults that depend on the job.
#define MESHWRIGHT_LAYOUT_KEYS(KEY)                                                                \
  KEY(ep, int64_t, 1, .applies = Applies::experts)                                                 \
  KEY(etp, int64_t, 1, .applies = Applies::experts)                                                \
  KEY(zero, int64_t, 0, .least = 0, .most = 3)                                                     \
  KEY(reshard, bool, true, .applies = Applies::zero3)                                              \
  KEY(micro_batch_size, int64_t, 1, .affects = Affects::passes, .most = limits::kBatch)            \
  KEY(num_micro_batches, int64_t, 1, .affects = Affects::calls, .most = limits::kBatch,            \
      .is_derived = true)                                                                          \
  KEY(schedule, Schedule, Schedule::one_f_one_b, .affects = Affects::calls,                        \
      .applies = Applies::pipeline)                                                                \
  KEY(virtual_stages, int64_t, 1, .affects = Affects::calls, .applies = Applies::pipeline,         \
      .most = limits::kLayers)                                                                     \
  KEY(stage_layers, LayerCounts, {}, .affects = Affects::stages, .applies = Applies::pipeline,     \
      .least = 0, .most = limits::kLayers, .is_derived = true)                                     \
  KEY(recompute, Recompute, Recompute::none, .affects = Affects::passes,                           \
      .applies = Applies::training)                                                                \
  KEY(recompute_layers, LayerShare, {}, .affects = Affects::stages, .applies = Applies::recompute) \
  KEY(tp_sequence_parallel, bool, true, .applies = Applies::tp)                                    \
  KEY(sp_mode, SpMode, SpMode::strict, .applies = Applies::sp)                                     \
  KEY(offload, Offload, Offload::none, .applies = Applies::always)                                 \
  KEY(offload_optimizer, bool, false, .applies = Applies::training)                                \
  KEY(offload_activations, OffloadShare, {}, .affects = Affects::passes,                           \
      .applies = Applies::training)                                                                \
  KEY(offload_idle, bool, false, .affects = Affects::nothing, .applies = Applies::costed_parts)    \
  KEY(shard_encoders, bool, false, .affects = Affects::nothing, .applies = Applies::costed_parts)  \
  KEY(vae_tiling, bool, false, .affects = Affects::nothing, .applies = Applies::costed_parts)      \
  KEY(vae_parallel, int64_t, 1, .affects = Affects::nothing, .applies = Applies::costed_parts)     \
  KEY(hsdp_ignore, ModuleNames, {}, .is_derived = true)

}  // namespace meshwright
