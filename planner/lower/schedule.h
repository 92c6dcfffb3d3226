#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "planner/ir/program.h"
#include "planner/job/layout.h"
#include "planner/job/runtime.h"

namespace meshwright {

/// All that the order of a step's calls depends on.
struct Pipeline {
  Schedule schedule;
  int64_t stages;
  int64_t micro_batches;
  int64_t chunks = 1;  ///< On each stage.
  bool trains = true;  ///< If not, there are only forward passes.
  std::shared_ptr<const ActionLists> actions;
  auto operator<=>(const Pipeline&) const = default;
};

Pipeline pipeline_of(const Layout& layout, const Workload& workload);

/// Whether any backward pass runs as two halves, I and W.
bool splits_backward(const Layout& layout);

/// A chunk of a stage.
struct VirtualStage {
  int64_t stage;
  int32_t chunk;
};

/// The virtual stage that lies `hop` further along the model, if there is one.
std::optional<VirtualStage> neighbour_of(const Pipeline& pipeline, VirtualStage own, int64_t hop);

/// Interleaving takes this many micro-batches through one chunk before it turns to the next.
int64_t round_size(const Pipeline& pipeline);

/// The most passes through a chunk that a stage has run forward and not yet begun to run backward.
/// In a V, it is a lower bound.
int64_t in_flight(const Pipeline& pipeline, int64_t stage);

/// The passes that one stage runs in a step.
std::vector<Action> actions_of(const Pipeline& pipeline, int64_t stage);

/// The calls that one stage makes in a step: its passes, and what must come between them.
std::vector<Call> schedule_stage(const Pipeline& pipeline, int64_t stage);

/// Receives are posted early only under interleaving, where another pass can run in the meantime.
/// A stage that posts each as it needs it waits for that on the host, which loses its lead.
inline Pacing pacing_of(const Runtime& runtime, const Layout& layout, Phase phase) {
  const bool is_pass = phase != Phase::begin && phase != Phase::finish;
  const bool early = runtime.overlap_pp && layout.virtual_stages > 1 && is_pass;
  const bool is_last = phase == Phase::last_backward || phase == Phase::last_weights;
  return {.peers = is_pass ? PeerWait::before_call : PeerWait::never,
          .host_leads = layout.pp() == 1 || early,
          .receives_early = early,
          .bounds_slowdown = layout.pp() > 1 && is_last};
}

}  // namespace meshwright
