#include "planner/cost/cached/host_memory.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "planner/mesh/mesh.h"

namespace meshwright {

// A copy that runs beside compute needs pinned memory. PyTorch's host allocator rounds each pinned
// block up to a power of two, and keeps it once it is freed. DeepSpeed, FSDP and Megatron all keep
// every offloaded gradient on the host at once, so each buffer counts for the whole step.
double bytes_on_host(const Block& block) {
  std::vector<bool> is_pinned(block.values.size());
  for (const Body& body : block.bodies.values) {
    for (const Op& op : body) {
      if (op.kind == OpKind::copy) is_pinned[op.inputs[0]] = is_pinned[op.outputs[0]] = true;
    }
  }
  double all = 0;
  for (size_t id = 0; id < block.values.size(); ++id) {
    if (!block.values[id].on_host || (!block.sharded_state && !is_pinned[id])) continue;
    const double bytes = expected_bytes(block.values[id]);
    all += is_pinned[id] ? std::exp2(std::ceil(std::log2(bytes))) : bytes;
  }
  return all;
}

double bytes_on_host(const StageSummaries& stages, int64_t stage) {
  double bytes = 0;
  for (const int16_t slot : stages.invocations->of(stage).parameter_work->state_blocks) {
    bytes += stages.block_table->blocks[slot]->on_host;
  }
  const StageInvocations& invocations = stages.invocations->of(stage);
  double of_pass = 0;
  for (const auto& passes : invocations.passes) {
    double own = 0;
    for (const SlotInvocation& each : passes[Phase::forward]) {
      if (each.entry == Entry::forward) own += stages.block_table->blocks[each.slot]->on_host;
    }
    of_pass = std::max(of_pass, own);
  }
  return bytes + of_pass * static_cast<double>(in_flight(stages.step.pipeline, stage));
}

double bytes_on_fullest_node(const StageSummaries& stages, const Layout& layout,
                             int64_t ranks_per_node) {
  if (layout.offload == Offload::none && !layout.offload_optimizer && !layout.offload_activations)
    return 0;
  std::vector<double> by_stage(layout.pp());
  for (int64_t stage = 0; stage < layout.pp(); ++stage) {
    by_stage[stage] = bytes_on_host(stages, stage);
  }
  return bytes_on_fullest_node(by_stage, layout, ranks_per_node);
}

double bytes_on_fullest_node(const std::vector<double>& by_stage, const Layout& layout,
                             int64_t ranks_per_node) {
  const int64_t world = layout.world_size();
  const Grouping pipeline = Mesh(layout)[Group::pp];
  // A run of that many ranks of one stage contains a whole node, wherever it starts.
  if (layout.pp() == 1 ||
      (!pipeline.device_order && pipeline.dims.front().stride >= 2 * ranks_per_node - 1)) {
    return std::ranges::max(by_stage) * static_cast<double>(std::min(world, ranks_per_node));
  }
  double fullest = 0;
  for (Rank first = 0; first < world; first += ranks_per_node) {
    double node = 0;
    for (Rank rank = first; rank < std::min(world, first + ranks_per_node); ++rank) {
      node += by_stage[pipeline.index_of(rank)];
    }
    fullest = std::max(fullest, node);
  }
  return fullest;
}

}  // namespace meshwright
