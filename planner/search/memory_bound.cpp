#include "planner/search/memory_bound.h"

#include <algorithm>
#include <limits>

#include "planner/base/integers.h"
#include "planner/plan/divisibility.h"

namespace meshwright {
namespace {

/// The least that a parameter has of the master weights and the moments.
double optimizer_bytes(const Recipe& recipe) {
  const Runtime& runtime = recipe.runtime;
  return bytes_of(runtime.master_weights ? DType::fp32 : recipe.workload.dtype) +
         (runtime.optimizer == OptimizerKind::muon ? 1 : 2) * bytes_of(runtime.optimizer_dtype);
}

double token_shards(const Layout& layout) {
  return static_cast<double>(layout.cfg() * layout.sp() * layout.tp());
}

}  // namespace

MemoryBound::MemoryBound(const Plan& plan, const std::vector<RecomputeChoice>& recomputes)
    : recipe_(recipe_of(plan)),
      all_hosts_(static_cast<double>(plan.cluster.value().nodes()) *
                 plan.cluster.value().node_memory()) {
  const PartBlocks blocks = part_blocks(recipe_.model.backbone(), recipe_);
  const auto add = [&](const Block& block, double times, bool in_layers) {
    for (const Bucket& bucket : block.buckets) {
      const Replication& held = bucket.replication;
      if (held.tied && &block != &blocks.embedding) continue;
      parameters_.push_back(
          {times * static_cast<double>(bucket.length.largest()), in_layers,
           held.owners == Owners::experts, held.frozen, bucket.parameters.front().is_adapter,
           bucket.element_bytes > 0 ? bucket.element_bytes : bytes_of(recipe_.workload.dtype)});
    }
  };
  add(blocks.embedding, 1, false);
  add(blocks.head, 1, false);
  for (const auto& [kind, count] : blocks.runs)
    add(blocks.layers.at(kind), static_cast<double>(count), true);

  // Standard attention's scores shrink faster over a ring than the tokens do, so they are left out.
  Recipe fused = recipe_;
  fused.runtime.attention = AttentionKernel::flash2;
  Stages stages(fused, plan.cluster.value().gpu);
  const auto saved = [&](const RecomputeChoice& choice) {
    Layout layout{.framework = plan.layout.framework};
    set_recompute(layout, choice);
    double least = std::numeric_limits<double>::infinity();
    for (const SharedSummary& layer : stages.layers(layout)) {
      least = std::min(least, layer->totals[Entry::forward].net);
    }
    return least;
  };
  least_saved_ = plain_saved_ = saved({});
  for (const RecomputeChoice& each : recomputes) least_saved_ = std::min(least_saved_, saved(each));
}

double MemoryBound::ranks_splitting(const Parameters& some, const Layout& layout) const {
  if (some.of_experts) return static_cast<double>(layout.ep * layout.etp);
  // A mixture that routes no whole tokens has its heads split over `ulysses`.
  const bool has_heads =
      recipe_.model.backbone().experts.count > 0 && !routes_tokens(recipe_.model);
  return static_cast<double>(layout.tp() * (has_heads ? layout.ulysses() : 1));
}

double MemoryBound::state(const Layout& layout, bool in_layers) const {
  const Runtime& runtime = recipe_.runtime;
  const double weight = runtime.gather_dtype     ? bytes_of(*runtime.gather_dtype)
                        : runtime.master_weights ? bytes_of(recipe_.workload.dtype)
                                                 : 0;
  // In a step of one pass, gradients may come and go with their layers.
  const bool passes = runtime.lazy_gradients && runtime.optimizer_in_backward;
  const double gradient = passes ? 0 : bytes_of(runtime.grad_dtype);
  double bytes = 0;
  for (const Parameters& some : parameters_) {
    const bool is_offloaded = in_layers && layout.offload != Offload::none && !some.is_adapter;
    if (some.in_layers != in_layers) continue;
    const double whole = some.count / ranks_splitting(some, layout);
    const double shard = some.count / static_cast<double>(layout.ranks_per_stage());
    const auto from_stage = [&](int64_t zero) { return layout.zero >= zero ? shard : whole; };
    if (!some.frozen) bytes += gradient * from_stage(2);
    if (is_offloaded) continue;
    if (some.frozen) {
      bytes += some.bytes_each * from_stage(3);
      continue;
    }
    // In fp32, the master weights may be the working ones.
    // Autocast makes them only for a while.
    const bool has_copy =
        layout.zero < 3 && recipe_.workload.dtype != DType::fp32 && !runtime.autocasts();
    bytes += (has_copy ? weight * whole : 0) +
             (layout.offload_optimizer ? 0 : optimizer_bytes(recipe_) * from_stage(1));
  }
  return bytes;
}

double MemoryBound::gradients(const Layout& layout) const {
  double count = 0;
  for (const Parameters& some : parameters_) {
    if (some.frozen) continue;
    count += some.count / (layout.zero >= 2 ? static_cast<double>(layout.ranks_per_stage())
                                            : ranks_splitting(some, layout));
  }
  return count * bytes_of(recipe_.runtime.grad_dtype);
}

double MemoryBound::one_streamed_layer(const Layout& layout) const {
  if (layout.zero < 3 && layout.offload == Offload::none) return 0;
  double bytes = 0;
  for (const Parameters& some : parameters_) {
    if (some.in_layers)
      bytes += some.count *
               (recipe_.runtime.gather_dtype ? std::min(1.0, some.bytes_each) : some.bytes_each) /
               ranks_splitting(some, layout);
  }
  return bytes / static_cast<double>(recipe_.model.backbone().layers);
}

double MemoryBound::least(const Layout& layout, int64_t micro_batch_size) const {
  if (on_hosts(layout) > all_hosts_) return std::numeric_limits<double>::infinity();
  const double saved = static_cast<double>(recipe_.model.backbone().layers * micro_batch_size) *
                       least_saved_ / token_shards(layout);
  // In a step of one pass, the gradients are made as the saved values are freed.
  const bool is_late = recipe_.runtime.lazy_gradients && layout.pp() == 1;
  const double all = state(layout, true) + state(layout, false) +
                     (is_late ? std::max(0.0, saved - gradients(layout)) : saved);
  return std::max(one_streamed_layer(layout), all / static_cast<double>(layout.pp()));
}

double MemoryBound::likely(const Layout& layout) const {
  constexpr double kLogitBytes = 6;  // With their gradient, and a part of that in fp32.
  const Part& part = recipe_.model.backbone();
  const Workload& workload = recipe_.workload;
  const auto layers = static_cast<double>(ceil_div(part.layers, layout.pp()));
  const auto in_flight =
      static_cast<double>(std::clamp<int64_t>(workload.global_batch / layout.dp(), 1, layout.pp()));
  const double logits = kLogitBytes * static_cast<double>(workload.seq_len * part.vocab());
  const double activations = layers * in_flight * least_saved_ + std::max(2 * plain_saved_, logits);
  // Two layers' weights, and in training as many gradients.
  const double streamed = (workload.trains() ? 4 : 2) * one_streamed_layer(layout);
  return state(layout, true) * layers / static_cast<double>(part.layers) +
         state(layout, false) / (layout.pp() > 1 ? 2 : 1) + streamed +
         activations / token_shards(layout);
}

double MemoryBound::on_hosts(const Layout& layout) const {
  double bytes = 0;
  for (const Parameters& some : parameters_) {
    const bool is_offloaded = some.in_layers && layout.offload != Offload::none && !some.is_adapter;
    if (is_offloaded || (layout.offload_optimizer && !some.frozen)) {
      bytes += some.count * (some.frozen ? some.bytes_each : optimizer_bytes(recipe_));
    }
  }
  return bytes;
}

}  // namespace meshwright
