#include "planner/cost/cached/costed_parts.h"

#include <algorithm>
#include <utility>

#include "planner/cost/collectives.h"
#include "planner/job/framework.h"
#include "planner/nn/inventory.h"

namespace meshwright {
namespace {

/// Only ranks with the same samples can share their tiles.
int64_t vae_ranks(const Layout& layout) {
  return std::min(layout.vae_parallel, layout.world_size() / layout.dp());
}

double gather_seconds(double bytes, Group group, const Grouping& grouping, Network& network) {
  return collective_seconds({OpKind::all_gather, group, 0, bytes}, grouping, network);
}

/// The fewest neighbours that divide the world and are at least so many.
Grouping neighbours(int64_t ranks, int64_t world) {
  const std::vector<int64_t> sizes = divisors(world);
  return {.dims = {{*std::ranges::lower_bound(sizes, ranks), 1}}};
}

}  // namespace

CostedParts::CostedParts(Recipe recipe, Cluster cluster)
    : recipe_(std::move(recipe)), cluster_(std::move(cluster)) {
  const Model& model = recipe_.model;
  for (const auto& part : model.costed_parts) {
    const auto vae = part->vae();
    parts_.push_back({part.get(), part->parameters(), part->gathered_parameters(), vae.has_value(),
                      vae && vae->upcasts_video && !model.backbone().latents().is_image});
  }
  if (model.second_transformer) {
    second_share_ = static_cast<double>(count_parameters({"", {model.second_transformer}})) /
                    static_cast<double>(count_parameters(model));
  }
}

CostedParts::OnRank CostedParts::on_rank(const Sized& sized, const Layout& layout) const {
  const CostedPart& part = *sized.part;
  const bool is_upcast = sized.is_upcast && conventions_of(layout.framework).upcasts_vae;
  const bool in_fp32 =
      part.dtype ? part.dtype == Format::fp32 : is_upcast || recipe_.workload.dtype == DType::fp32;
  const PartMode mode{in_fp32 ? DType::fp32 : DType::bf16, sized.is_vae && layout.vae_tiling,
                      sized.is_vae ? vae_ranks(layout) : 1};
  const auto [run, is_new] = runs_.try_emplace({&part, mode.dtype, mode.in_tiles, mode.ranks});
  if (is_new) run->second = run_of_part(part, recipe_, mode, cluster_.gpu);

  const double each = part.dtype ? bytes_of(*part.dtype) : bytes_of(mode.dtype);
  const double whole = each * static_cast<double>(sized.parameters);
  const int64_t shards = layout.shard_encoders && is_text_encoder(part) ? layout.fsdp() : 1;
  const double gathered = shards > 1 ? each * static_cast<double>(sized.gathered) : 0;
  return {whole, whole / static_cast<double>(shards), gathered + run->second.activations,
          &run->second};
}

PipelinePeak CostedParts::peak(const Layout& layout, const BackboneMemory& backbone) const {
  const bool moves = layout.offload_idle;
  const double second = second_share_ * backbone.resident;
  double all = second;
  for (const Sized& sized : parts_) all += on_rank(sized, layout).weights;

  // The second transformer's steps are the first's, with its own weights.
  PipelinePeak most{.weights = moves ? std::max(0.0, second - backbone.resident) : all,
                    .backbone = backbone.peak};
  // What is trained stays on the GPU.
  const double idle = moves && !recipe_.workload.trains() ? 0 : backbone.resident;
  for (const Sized& sized : parts_) {
    const OnRank own = on_rank(sized, layout);
    const PipelinePeak running{moves ? own.weights : all, own.working, idle, sized.part->name};
    if (running.total() > most.total()) most = running;
  }
  return most;
}

double CostedParts::on_host(const Layout& layout, double resident, double offloaded) const {
  double bytes = second_share_ * offloaded;
  if (!layout.offload_idle) return bytes;
  for (const Sized& sized : parts_) bytes += on_rank(sized, layout).weights;
  return bytes + (recipe_.workload.trains() ? 0 : (1 + second_share_) * resident);
}

double CostedParts::moving_seconds(const Layout& layout, double bytes) const {
  return layout.offload_idle ? 2 * copy_seconds(bytes, cluster_) : 0;
}

std::vector<PartCost> CostedParts::costs(const Layout& layout, Network& network) const {
  const Workload& workload = recipe_.workload;
  const auto samples = static_cast<double>(ceil_div(workload.global_batch, layout.dp()));
  std::vector<PartCost> all;
  for (const Sized& sized : parts_) {
    const auto [whole, weights, working, run] = on_rank(sized, layout);
    double seconds = samples * run->seconds;
    if (weights < whole) {
      // Each branch of guidance gathers the layers again, ahead of their use.
      const double gather = gather_seconds(whole, Group::fsdp, Mesh(layout)[Group::fsdp], network);
      seconds = std::max(seconds, (workload.guidance ? 2 : 1) * gather);
    }
    if (sized.is_vae && vae_ranks(layout) > 1) {
      const Grouping sharers = neighbours(vae_ranks(layout), layout.world_size());
      seconds += samples * gather_seconds(run->results, Group::world, sharers, network);
    }
    all.push_back({sized.part->name, sized.parameters, run->flops,
                   seconds + moving_seconds(layout, weights), weights, weights + working, true});
  }
  return all;
}

double CostedParts::seconds(const Layout& layout, double resident, Network& network) const {
  double all = 0;
  for (const PartCost& part : costs(layout, network)) all += part.seconds;
  if (recipe_.workload.trains()) return all;
  return all + moving_seconds(layout, resident) +
         (second_share_ > 0 ? moving_seconds(layout, second_share_ * resident) : 0);
}

}  // namespace meshwright
