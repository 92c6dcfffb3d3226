#include "planner/lower/sharding.h"

#include <algorithm>
#include <array>
#include <utility>

#include "planner/mesh/wiring_values.h"

namespace meshwright {
namespace {

constexpr std::array kDataSums{std::pair(GradSum::dp_replicate, Group::dp_replicate),
                               std::pair(GradSum::dp_shard, Group::dp_shard),
                               std::pair(GradSum::sp, Group::sp)};

bool spans(const Grouping& owners, const Grouping& axis) {
  return std::ranges::any_of(owners.members(0),
                             [&](Rank rank) { return axis.index_of(rank) != axis.index_of(0); });
}

void choose_sums(const Wiring& wiring, const Mesh& mesh, Owners owners, Sharding& sharding) {
  const OwnerGroups groups = groups_of(owners);
  const auto sum_over = [&](Group group) {
    if (mesh[group].size() > 1) sharding.sums.push_back({group, mesh[group].size()});
  };
  const bool lacks_one = std::ranges::any_of(kDataSums, [&](const auto& sum) {
    return !wiring.grad_sum[sum.first] && spans(mesh[groups.all], mesh[sum.second]);
  });
  if (!lacks_one) return sum_over(sharding.zero == 0 ? groups.all : groups.replicas);
  sharding.cuts_shard = sharding.zero > 0;
  if (owners != Owners::dense) return;  // Their groups do not factor into those axes.
  for (const auto& [key, group] : kDataSums) {
    if (wiring.grad_sum[key]) sum_over(group);
  }
}

/// Each weight must count once in a norm that is summed over all who hold a copy of it.
double norm_share(const Job& job, const Mesh& mesh, const Replication& replication,
                  const Sharding& sharding) {
  const int64_t unsharded = zero_shards(job, mesh, replication.owners) / sharding.shards.members;
  if (job.wiring.norm_counts_replicas) return 1 / static_cast<double>(unsharded);
  return sharding.tied_hop < 0 ? 0 : 1 / static_cast<double>(unsharded * replication.copies);
}

}  // namespace

OwnerGroups groups_of(Owners owners) {
  using enum Group;
  constexpr EnumTable<Owners, OwnerGroups> kGroups{{{{dp_sp, fsdp, fsdp_replicate},
                                                     {expert_dp, expert_fsdp, expert_replicate},
                                                     {head_dp, head_fsdp, dp_replicate}}}};
  return kGroups[owners];
}

int64_t zero_shards(const Job& job, const Mesh& mesh, Owners owners) {
  return job.layout.zero > 0 ? mesh[groups_of(owners).shards].size() : 1;
}

std::optional<Wired> divisor_of(const Wiring& wiring, Owners owners) {
  if (owners != Owners::dense && is_written(wiring, Wired::expert_grad_divisor)) {
    return Wired::expert_grad_divisor;
  }
  const bool divides =
      wiring.loss != LossMode::global_mean || is_written(wiring, Wired::grad_divisor);
  return divides ? std::optional(Wired::grad_divisor) : std::nullopt;
}

bool is_under_autocast(const Recipe& recipe, const Layout& layout) {
  return recipe.runtime.autocasts() && recipe.workload.trains() &&
         recipe.workload.dtype != DType::fp32 && (layout.zero == 0 || layout.fsdp() == 1);
}

Sharding sharding_of(const Job& job, const Mesh& mesh, const Bucket& bucket, bool in_layer,
                     int64_t tied_hop) {
  const Layout& layout = job.layout;
  const Replication& replication = bucket.replication;
  const bool offloaded =
      in_layer && layout.offload != Offload::none && !bucket.parameters.front().is_adapter;

  Sharding sharding{job.workload.dtype};
  if (offloaded && layout.offload == Offload::layerwise_allgather) {
    const Group group = layout.dp() > 1 ? Group::dp : Group::sp;
    sharding.shards = {group, mesh[group].size()};
  } else if (!replication.whole && (!replication.frozen || layout.zero == 3)) {
    sharding.shards = {groups_of(replication.owners).shards,
                       zero_shards(job, mesh, replication.owners)};
  }
  if (sharding.shards.members > 1) sharding.zero = replication.frozen ? 3 : layout.zero;
  if (layout.zero == 3 && !layout.reshard) sharding.zero = std::min<int64_t>(sharding.zero, 1);
  const Runtime& runtime = job.runtime;
  const bool is_in_root = !in_layer && runtime.keeps_ends() && job.workload.trains();
  sharding.streamed = offloaded || (sharding.zero == 3 && !is_in_root);
  sharding.on_host = offloaded || (layout.offload_optimizer && !replication.frozen);
  if (replication.frozen) return sharding;

  const bool is_fsdp = layout.zero >= 2 && sharding.zero > 0;
  sharding.scatters_each_pass = sharding.zero >= 2 && !runtime.syncs_once();
  sharding.under_autocast = is_under_autocast(job, layout);
  sharding.narrow_gradient = is_fsdp && runtime.autocasts();
  sharding.has_ddp_bucket = runtime.ddp_buckets && !is_fsdp;

  sharding.has_layer_matrices =
      in_layer && !std::ranges::all_of(bucket.parameters, [](const Parameter& each) {
        return each.is_vector || each.is_adapter;
      });
  choose_sums(job.wiring, mesh, replication.owners, sharding);
  sharding.tied_hop = tied_hop;
  sharding.sums_copies = replication.partial && job.wiring.grad_sum[GradSum::tp];
  sharding.sums_tied = tied_hop != 0 && job.wiring.grad_sum[GradSum::tied];
  sharding.divisor = divisor_of(job.wiring, replication.owners);
  if (job.workload.clip_norm) sharding.norm_share = norm_share(job, mesh, replication, sharding);
  return sharding;
}

}  // namespace meshwright
