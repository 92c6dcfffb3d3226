#include "planner/cost/reservation.h"

#include <algorithm>

namespace meshwright {

Reservation reservation_of(double allocated, double lasting, double available,
                           const Runtime& runtime, const Constants& constants, double largest) {
  const double passing = std::max(0.0, allocated - lasting);
  const double waste =
      runtime.expandable_segments ? constants.expandable_waste : constants.segment_waste;
  // The allocator gives its holes back when the GPU is full.
  const double squeezed = allocated + waste * passing;
  const double reserved = std::clamp(available, squeezed, squeezed + std::min(largest, passing));
  const double error = constants.memory_error * passing;
  // Much of that error is the allocator's, which cannot go below what is allocated.
  constexpr double kOfAllocated = 0.6;
  return {allocated, reserved, allocated - kOfAllocated * error, reserved + error, available};
}

double largest_tensor(const Block& block) {
  if (const auto& state = block.sharded_state) {
    if (!state->weights_for_each_use || std::ssize(block.values) <= buffer::kGradient) return 0;
    const bool is_frozen = state->bucket.replication.frozen;
    return expected_bytes(block.values[is_frozen ? buffer::kWeights : buffer::kGradient]);
  }
  double largest = 0;
  for (const Body& body : block.bodies.values) {
    for (const Op& op : body) {
      for (const ValueId id : op.outputs) {
        const Value& value = block.values[id];
        if (value.scope != Scope::micro_batch || value.use != Use::activations || value.on_host ||
            value.is_view)
          continue;
        largest = std::max(largest, std::min(1.0, value.copies) * expected_bytes(value));
      }
      if (op.kind == OpKind::logit_stats && op.get<Window>().fp32_copies > 0) {
        const double logits = expected_elements(block.values[op.inputs[0]].shape);
        largest = std::max(largest, bytes_of(DType::fp32) * logits);
      }
    }
  }
  return largest;
}

double available_memory(const Cluster& cluster) {
  const Gpu& gpu = cluster.gpu;
  return std::max(0.0, gpu.memory - gpu.context_memory.value_or(gpu.constants.cuda_context));
}

double available_memory(const Cluster& cluster, const Layout& layout) {
  if (cluster.gpu.context_memory) return available_memory(cluster);
  const int64_t replicas = layout.dp() * layout.sp();
  const int64_t shards = layout.zero > 0 ? layout.fsdp() : 1;
  const bool splits_experts = layout.ep > 1;
  double communicators = 0;
  for (const int64_t members :
       {layout.pp(), layout.cfg(), layout.ring(), layout.ulysses(), layout.tp(), shards,
        replicas / shards, layout.ep, splits_experts ? layout.expert_dp() : 1}) {
    communicators += members > 1 ? 1 : 0;
  }
  // With more peers than a node of eight has, NCCL gives each fewer channels.
  constexpr int64_t kMostPeers = 7;
  const int64_t peers =
      std::min(kMostPeers, layout.ulysses() - 1) + std::min(kMostPeers, layout.ep - 1);
  const Constants& constants = cluster.gpu.constants;
  const double in_nvlink = cluster.gpu.nvlink > 0 ? static_cast<double>(peers) : 0;
  return std::max(0.0, available_memory(cluster) - communicators * constants.communicator_memory -
                           in_nvlink * constants.peer_memory);
}

}  // namespace meshwright
