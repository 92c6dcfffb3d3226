#include "planner/job/layout.h"

#include <algorithm>
#include <numeric>

#include "planner/job/framework.h"
#include "planner/job/layout_table.h"

namespace meshwright {

std::vector<Axis> axes_named(std::string_view name) {
  if (name == "dp") return {Axis::dp_replicate, Axis::dp_shard};
  if (name == "sp") return {Axis::ring, Axis::ulysses};
  if (name == "cp") return {Axis::ring};
  return {static_cast<Axis>(std::ranges::find(kAxisNames, name) - kAxisNames.begin())};
}

int64_t Layout::fsdp() const {
  if (hsdp) return hsdp->shard;
  const auto& shards = conventions_of(framework).zero_axes;
  int64_t product = 1;
  for (const Axis axis : every<Axis>()) product *= shards[axis] ? degrees[axis] : 1;
  return product;
}

int64_t Layout::expert_fsdp() const {
  if (ep > 1 && conventions_of(framework).shards_experts_over_replicas) return expert_dp();
  // What is left of the ranks that share one copy of the dense weights, once experts are split.
  const int64_t sharers = fsdp() * tp();
  return std::gcd(sharers / std::gcd(sharers, ep * etp), expert_dp());
}

bool applies(const KeyTraits& key, const Layout& layout, bool trains, bool has_experts) {
  switch (key.applies) {
    case Applies::always: break;
    case Applies::experts: return has_experts;
    case Applies::pipeline: return layout.pp() > 1 || layout.schedule == Schedule::listed;
    case Applies::tp: return layout.tp() > 1;
    case Applies::sp: return layout.sp() > 1;
    case Applies::training: return trains;
    case Applies::recompute: return layout.recompute != Recompute::none;
    case Applies::zero3: return layout.zero == 3;
    case Applies::costed_parts: return !trains;
  }
  return true;
}

Recomputation recomputation_of(const Layout& layout) {
  const Conventions& conventions = conventions_of(layout.framework);
  Recomputation meant{layout.recompute, layout.recompute_modules};
  if (meant.mode == Recompute::selective) meant = conventions.selective;
  meant.fused_norms = conventions.fused_norms && meant.mode == Recompute::modules;
  return meant;
}

SavedValues saved_values_of(const Layout& layout, bool is_leading) {
  const bool recomputes = is_leading || layout.recompute_layers.is_all();
  const OffloadShare offloaded = layout.offload_activations;
  return {recomputes ? recomputation_of(layout) : Recomputation{},
          offloaded && (is_leading || offloaded.layers.is_all())};
}

int64_t layers_covered(const Layout& layout, LayerShare share, int64_t chunk_layers) {
  if (share.is_all() || !conventions_of(layout.framework).recomputes_by_count) {
    return layers_covered(share, chunk_layers);
  }
  return std::min(chunk_layers, layers_covered(share, std::ranges::max(layout.stage_layers)));
}

int64_t recomputed_layers(const Layout& layout, int64_t chunk_layers) {
  if (layout.recompute == Recompute::none) return 0;
  return layers_covered(layout, layout.recompute_layers, chunk_layers);
}

void set_order(Layout& layout, std::span<const Axis> outermost_first) {
  const auto moves = [&](Axis axis) { return layout.degrees[axis] > 1; };
  AxisOrder order = conventions_of(layout.framework).orders.front();
  auto next = outermost_first.begin();
  for (Axis& axis : order) {
    if (!moves(axis)) continue;
    next = std::find_if(next, outermost_first.end(), moves);
    axis = *next++;
  }
  layout.order = order;
}

}  // namespace meshwright
