#include "planner/search/candidates.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "planner/cost/cached/schedule_graph.h"
#include "planner/job/framework.h"
#include "planner/plan/resolve.h"
#include "planner/search/orders.h"
#include "planner/search/part_choices.h"

namespace meshwright {
namespace {

constexpr int64_t kManyCandidates = 500'000;

void add_mapping(RankMapping mapping, MeshCandidates& own) {
  const auto layer_groups = [](const Layout& layout) {
    const Mesh mesh(layout);
    return std::array{mesh[Group::tp], mesh[Group::ring], mesh[Group::ulysses], mesh[Group::ep],
                      mesh[Group::etp]};
  };
  Layout layout = mapping.layout;
  mapping.arrangements.clear();
  for (const AxisOrder& order : mapping.orders) {
    layout.order = order;
    const auto groups = layer_groups(layout);
    const auto found = std::ranges::find(own.arrangements, groups, &Arrangement::layer_groups);
    mapping.arrangements.push_back(found - own.arrangements.begin());
    if (found == own.arrangements.end()) {
      own.arrangements.push_back({groups, own.mappings.size(), order});
    }
  }
  own.mappings.push_back(std::move(mapping));
}

/// Erases those that `is_unlikely` picks, unless that is all of them.
template <class T, class Predicate>
void thin_out(std::vector<T>& items, Predicate is_unlikely) {
  if (!std::ranges::all_of(items, is_unlikely)) std::erase_if(items, is_unlikely);
}

/// Experts multiply the meshes by every `ep`. These seldom win, and take most of the time.
Trials without_unlikely(Trials meshes, const Plan& plan) {
  constexpr size_t kManyMeshes = 1000;
  constexpr int64_t kFewTokens = 2048;
  if (meshes.size() <= kManyMeshes) return meshes;
  std::erase_if(meshes, [&](const PartialLayout& mesh) {
    return plan.workload.global_batch % mesh.dp.value() != 0;
  });
  thin_out(meshes, [&](const PartialLayout& mesh) {
    const int64_t shards = mesh.sp.value() * mesh.degrees[Axis::tp].value();
    return mesh.sp > 1 && plan.workload.seq_len / shards < kFewTokens;
  });
  return meshes;
}

/// Drops what seldom wins on a cluster that is large enough to have so many candidates.
void narrow(Candidates& candidates) {
  thin_out(candidates.meshes, [](const MeshCandidates& mesh) {
    const Layout& layout = mesh.mappings.front().layout;
    return layout.ep > 1 && layout.etp > 1;
  });
  for (MeshCandidates& mesh : candidates.meshes) {
    thin_out(mesh.batchings,
             [](const Batching& each) { return !each.front().tp_sequence_parallel; });
    std::vector<RankMapping> mappings = std::exchange(mesh.mappings, {});
    thin_out(mappings, [](const RankMapping& each) {
      return each.layout.zero == 0 || (each.layout.zero > 1 && each.layout.pp() > 1);
    });
    mesh.arrangements.clear();
    for (RankMapping& mapping : mappings) add_mapping(std::move(mapping), mesh);
  }
}

class Enumerator {
 public:
  Enumerator(const Plan& plan, const SearchRules& rules) : plan_(plan), rules_(rules) {}

  MeshCandidates all_of(const PartialLayout& mesh, bool with_host) {
    MeshCandidates own{batchings_of(mesh, false)};
    if (own.batchings.empty()) return own;
    for (const PartialLayout& trial : trials_of(mesh, own, with_host)) {
      auto layout = resolve(trial);
      if (!layout || !is_allowed(*layout, RulePart::sharding)) continue;
      const std::vector<AxisOrder> orders = orders_of(trial, *layout);
      if (orders.empty()) continue;
      for (Layout& each : with_parts(*layout)) add_mapping({std::move(each), orders}, own);
    }
    return own;
  }

  MeshCandidates smallest_of(const PartialLayout& mesh) {
    MeshCandidates own{batchings_of(mesh, true)};
    if (own.batchings.empty()) return own;
    for (const PartialLayout& trial : trials_of(mesh, own, true)) {
      auto layout = resolve(trial);
      if (!layout || !is_allowed(*layout, RulePart::sharding)) continue;
      const auto is_no_larger = [&](const RankMapping& each) {
        const Layout& other = each.layout;
        return other.zero == layout->zero && other.offload == layout->offload &&
               other.offload_optimizer == layout->offload_optimizer &&
               other.fsdp() >= layout->fsdp() && other.expert_fsdp() >= layout->expert_fsdp();
      };
      if (std::ranges::any_of(own.mappings, is_no_larger)) continue;
      std::vector orders{layout->order};
      const bool offloads = layout->offload != Offload::none || layout->offload_optimizer ||
                            plan_.model.value().has_costed_parts();
      if ((offloads && layout->pp() > 1) || !takes_order(*layout))
        orders = orders_of(trial, *layout);
      if (orders.empty()) continue;
      for (Layout& each : with_parts(*layout)) own.mappings.push_back({std::move(each), orders});
    }
    return own;
  }

  Diagnostics nearest_miss;

 private:
  void record_miss(Diagnostics faults) {
    if (nearest_miss.empty() || faults.size() < nearest_miss.size()) {
      nearest_miss = std::move(faults);
    }
  }

  bool is_allowed(const Layout& layout, RulePart part) {
    Diagnostics why;
    if (rules_.allows(layout, part, nearest_miss.size() == 1 ? nullptr : &why)) return true;
    if (!why.empty()) record_miss(std::move(why));
    return false;
  }

  std::vector<Layout> with_parts(const Layout& layout) {
    Diagnostics why;
    std::vector<Layout> layouts = part_choices(plan_, rules_, layout, &why);
    if (layouts.empty() && !why.empty()) record_miss(std::move(why));
    return layouts;
  }

  std::optional<Layout> resolve(const PartialLayout& trial) {
    Diagnostics faults;
    auto layout = resolve_layout(trial, plan_.model, plan_.workload, faults);
    if (layout && layout->actions &&
        schedule_graph_of(pipeline_of(*layout, plan_.workload)).deadlocks) {
      faults = {
          {"schedule.deadlock", "layout.schedule", "these actions deadlock",
           "write out the rest of `layout`, and `meshwright check` shows who waits for whom"}};
      layout.reset();
    }
    if (!layout) record_miss(std::move(faults));
    return layout;
  }

  /// GPipe holds more than 1F1B and is no faster, so it only stands in where that is not allowed.
  Batching batching_of(PartialLayout& trial) {
    const int64_t pp = trial.degrees[Axis::pp].value();
    auto [stagings, is_new] = stagings_.try_emplace(pp);
    if (is_new) stagings->second = staging_choices(plan_, pp);
    Batching batching;
    for (const auto& [schedule, virtual_stages, stage_layers] : stagings->second) {
      trial.schedule = schedule;
      trial.virtual_stages = virtual_stages;
      trial.stage_layers = stage_layers;
      auto layout = resolve(trial);
      // A fault of 1F1B is one of the mesh or the batch, which no other schedule mends.
      if (!layout && schedule == Schedule::one_f_one_b && !plan_.layout.schedule) break;
      if (!layout) continue;
      if (!plan_.layout.schedule && schedule == Schedule::one_f_one_b &&
          !is_allowed(*layout, RulePart::batching)) {
        layout->schedule = Schedule::gpipe;
      }
      if (is_allowed(*layout, RulePart::batching)) batching.push_back(std::move(*layout));
    }
    return batching;
  }

  /// Tokens and heads are padded only if the framework's own mode cannot split them. The first
  /// batching has the least activations.
  std::vector<Batching> batchings_of(PartialLayout trial, bool only_first) {
    trial.order.reset();
    trial.groups.clear();
    const SpMode usual = conventions_of(trial.framework).sp_mode;
    std::vector modes{usual};
    for (const SpMode mode : {SpMode::pad, SpMode::uaa}) {
      if (mode != usual && trial.sp > 1) modes.push_back(mode);
    }
    const bool has_tp = trial.degrees[Axis::tp] > 1;
    const auto splits = fixed_or(plan_.layout.tp_sequence_parallel,
                                 has_tp ? std::vector{true, false} : std::vector{true});
    const std::vector<int64_t> sizes = micro_batch_choices(plan_, trial);
    std::vector<Batching> batchings;
    for (const SpMode mode : fixed_or(plan_.layout.sp_mode, modes)) {
      trial.sp_mode = mode;
      for (const bool split : splits) {
        trial.tp_sequence_parallel = split;
        for (const int64_t size : sizes) {
          trial.micro_batch_size = size;
          if (Batching own = batching_of(trial); !own.empty()) batchings.push_back(std::move(own));
          if (only_first && !batchings.empty()) return batchings;
        }
      }
      if (mode == usual && !batchings.empty()) break;
    }
    return batchings;
  }

  /// Mappings are resolved with any batching that works.
  Trials trials_of(PartialLayout mesh, const MeshCandidates& own, bool with_host) {
    const Layout& any = own.batchings.front().front();
    mesh.micro_batch_size = any.micro_batch_size;
    mesh.tp_sequence_parallel = any.tp_sequence_parallel;
    mesh.sp_mode = any.sp_mode;
    mesh.schedule = any.schedule;
    mesh.virtual_stages = any.virtual_stages;
    mesh.stage_layers = any.stage_layers;
    return sharding_choices(plan_, mesh, with_host);
  }

  bool takes_order(const Layout& layout) {
    return is_allowed(layout, RulePart::mapping) && meets_expectations(plan_, layout);
  }

  std::vector<AxisOrder> orders_of(const PartialLayout& trial, Layout layout) {
    std::vector orders{layout.order};
    if (!trial.order && trial.groups.empty()) {
      orders = distinct_orders(layout, plan_.cluster.value());
    }
    std::erase_if(orders, [&](const AxisOrder& order) {
      layout.order = order;
      return !takes_order(layout);
    });
    return orders;
  }

  const Plan& plan_;
  const SearchRules& rules_;
  std::map<int64_t, std::vector<Staging>> stagings_;  ///< By `pp`.
};

}  // namespace

bool meets_expectations(const Plan& plan, const Layout& layout) {
  const Expect& expect = plan.expect;
  if (expect.within_node.empty() && expect.groups.empty()) return true;
  const Mesh mesh(layout);
  const int64_t node = plan.cluster.value().gpus_per_node;
  const auto is_within_node = [&](Group group) {
    for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
      if (mesh[group].member(rank, 0) / node != rank / node) return false;
    }
    return true;
  };
  return std::ranges::all_of(expect.within_node, is_within_node) &&
         std::ranges::all_of(expect.groups, [&](auto entry) {
           for (std::vector<Rank>& list : entry.second) std::ranges::sort(list);
           std::ranges::sort(entry.second);
           return mesh.groups(entry.first) == entry.second;
         });
}

int64_t MeshCandidates::orders() const {
  int64_t all = 0;
  for (const RankMapping& mapping : mappings) all += std::ssize(mapping.orders);
  return all;
}

int64_t Candidates::count() const {
  int64_t all = 0;
  for (const MeshCandidates& mesh : meshes) {
    for (const Batching& batching : mesh.batchings) all += std::ssize(batching) * mesh.orders();
  }
  return all * std::ssize(recomputes);
}

Candidates enumerate_candidates(const Plan& plan, Breadth breadth) {
  Trials meshes = mesh_choices(plan, breadth);
  if (breadth == Breadth::narrow) meshes = without_unlikely(std::move(meshes), plan);
  return enumerate_candidates(plan, breadth, meshes);
}

Candidates enumerate_candidates(const Plan& plan, Breadth breadth, const Trials& meshes) {
  const SearchRules rules(plan);
  const bool with_host = tries_host(plan, breadth);
  Enumerator enumerator(plan, rules);
  Candidates candidates{.recomputes = recompute_choices(plan, rules, breadth)};
  for (const PartialLayout& mesh : meshes) {
    MeshCandidates own = enumerator.all_of(mesh, with_host);
    if (!own.mappings.empty()) candidates.meshes.push_back(std::move(own));
  }
  candidates.nearest_miss = std::move(enumerator.nearest_miss);
  if (candidates.recomputes.empty() && !candidates.meshes.empty()) {
    // Only a written `recompute` can be refused, and the meshes' layouts have it.
    candidates.nearest_miss.clear();
    std::ignore = rules.allows(candidates.meshes.front().mappings.front().layout,
                               RulePart::recompute, &candidates.nearest_miss);
  }
  if (breadth == Breadth::narrow && candidates.count() > kManyCandidates) narrow(candidates);
  return candidates;
}

MeshCandidates smallest_candidates(const Plan& plan, const SearchRules& rules,
                                   const PartialLayout& mesh) {
  return Enumerator(plan, rules).smallest_of(mesh);
}

void set_mapping(Layout& layout, const RankMapping& mapping) {
  const Layout& placed = mapping.layout;
  layout.degrees = placed.degrees;
  layout.order = mapping.orders.front();
  layout.device_order = placed.device_order;
  layout.zero = placed.zero;
  layout.hsdp = placed.hsdp;
  layout.offload = placed.offload;
  layout.offload_optimizer = placed.offload_optimizer;
  layout.reshard = placed.reshard;
  layout.offload_idle = placed.offload_idle;
  layout.shard_encoders = placed.shard_encoders;
  layout.vae_tiling = placed.vae_tiling;
  layout.vae_parallel = placed.vae_parallel;
}

}  // namespace meshwright
