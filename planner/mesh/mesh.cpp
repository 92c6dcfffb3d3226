#include "planner/mesh/mesh.h"

#include <algorithm>
#include <initializer_list>
#include <ranges>

#include "planner/job/framework.h"

namespace meshwright {
namespace {

using Dim = Grouping::Dim;

/// Adds a dimension outside those that are there.
void extend(Grouping& grouping, Dim dim) {
  auto& dims = grouping.dims;
  if (dim.size == 1) return;
  if (!dims.empty() && dims.back().size * dims.back().stride == dim.stride) {
    dims.back().size *= dim.size;
  } else {
    dims.push_back(dim);
  }
}

/// Groups of `dim` in a count of the ranks of one stage, which leaves out `stages`.
Grouping within_stage(Dim dim, Dim stages) {
  const int64_t span = dim.size * dim.stride;
  const int64_t cut = stages.stride;
  Grouping grouping;
  if (dim.size == 1 || stages.size == 1 || cut % span == 0) {
    extend(grouping, dim);
  } else if (dim.stride % cut == 0) {
    extend(grouping, {dim.size, dim.stride * stages.size});
  } else if (cut % dim.stride == 0 && span % cut == 0) {
    extend(grouping, {cut / dim.stride, dim.stride});
    extend(grouping, {span / cut, cut * stages.size});
  } else {
    extend(grouping, dim);
    grouping.skipped = stages;
  }
  return grouping;
}

int64_t without(Dim skipped, int64_t place) {
  if (skipped.size == 1) return place;
  return place / (skipped.size * skipped.stride) * skipped.stride + place % skipped.stride;
}

/// Undoes `without`, with the coordinate that `like` has along `skipped`.
int64_t with(Dim skipped, int64_t count, int64_t like) {
  if (skipped.size == 1) return count;
  const auto [size, stride] = skipped;
  return (count / stride * size + like / stride % size) * stride + count % stride;
}

}  // namespace

int64_t Grouping::size() const {
  int64_t product = 1;
  for (const Dim& dim : dims) product *= dim.size;
  return product;
}

int64_t Grouping::index_of(Rank rank) const {
  const int64_t count = without(skipped, device_order ? device_order->place_of[rank] : rank);
  int64_t index = 0;
  for (const Dim& dim : dims | std::views::reverse) {
    index = index * dim.size + count / dim.stride % dim.size;
  }
  return index;
}

Rank Grouping::member(Rank rank, int64_t index) const {
  const int64_t own = device_order ? device_order->place_of[rank] : rank;
  int64_t count = without(skipped, own);
  for (const Dim& dim : dims) {
    count += (index % dim.size - count / dim.stride % dim.size) * dim.stride;
    index /= dim.size;
  }
  const int64_t place = with(skipped, count, own);
  return device_order ? device_order->rank_at[place] : place;
}

std::vector<Rank> Grouping::members(Rank rank) const {
  std::vector<Rank> ranks(size());
  for (int64_t i = 0; i < std::ssize(ranks); ++i) ranks[i] = member(rank, i);
  return ranks;
}

Grouping listed_grouping(const RankLists& lists, int64_t world_size) {
  DeviceOrder order{.place_of = std::vector<int64_t>(world_size, -1)};
  for (const std::vector<Rank>& list : lists) {
    for (const Rank rank : list) {
      order.place_of[rank] = std::ssize(order.rank_at);
      order.rank_at.push_back(rank);
    }
  }
  Grouping grouping{.device_order = std::make_shared<const DeviceOrder>(std::move(order))};
  extend(grouping, {std::ssize(lists.front()), 1});
  return grouping;
}

Mesh::Mesh(int64_t world_size) : world_size_(world_size) {
  extend(groupings_[Group::world], {world_size, 1});
}

std::string_view Mesh::name(Group group) const {
  const auto number = static_cast<size_t>(group);
  return number < kCount<Group> ? name_of(group) : further_[number - kCount<Group>].first;
}

Group Mesh::define(std::string_view name, Grouping grouping) {
  for (const Group group : every<Group>()) {
    if (name_of(group) != name) continue;
    groupings_[group] = std::move(grouping);
    return group;
  }
  further_.emplace_back(name, std::move(grouping));
  return static_cast<Group>(kCount<Group> + further_.size() - 1);
}

Mesh::Mesh(const Layout& layout, int64_t kv_copies)
    : world_size_(layout.world_size()),
      num_micro_batches_(layout.num_micro_batches),
      micro_batch_size_(layout.micro_batch_size) {
  using enum Axis;
  EnumTable<Axis, Dim> dims;
  int64_t stride = 1;
  for (const Axis axis : layout.order | std::views::reverse) {
    dims[axis] = {layout.degrees[axis], stride};
    stride *= layout.degrees[axis];
  }
  const auto span = [&](Group group, std::initializer_list<Axis> axes, auto is_wanted) {
    for (const Axis axis : layout.order | std::views::reverse) {
      if (dims[axis].size > 1 && std::ranges::count(axes, axis) > 0 && is_wanted(axis)) {
        extend(groupings_[group], dims[axis]);
      }
    }
  };
  const auto along = [&](Group group, std::initializer_list<Axis> axes) {
    span(group, axes, [](Axis) { return true; });
  };
  for (const Axis axis : every<Axis>()) extend(groupings_[static_cast<Group>(axis)], dims[axis]);
  along(Group::dp, {dp_replicate, dp_shard});
  along(Group::sp, {ring, ulysses});
  along(Group::dp_sp, {dp_replicate, dp_shard, ring, ulysses});
  along(Group::head_dp, {dp_replicate, dp_shard, ring});
  along(Group::head_fsdp, {dp_shard, ring});
  along(Group::stage, {dp_replicate, dp_shard, cfg, ring, ulysses, tp});
  extend(groupings_[Group::sequence], dims[ulysses]);
  extend(groupings_[Group::sequence], dims[ring]);
  extend(groupings_[Group::tp_kv], {kv_copies, dims[tp].stride});
  if (!layout.hsdp) {
    const auto& shards = conventions_of(layout.framework).zero_axes;
    span(Group::fsdp, {dp_replicate, dp_shard, ring, ulysses},
         [&](Axis axis) { return shards[axis]; });
    span(Group::fsdp_replicate, {dp_replicate, dp_shard, ring, ulysses},
         [&](Axis axis) { return !shards[axis]; });
  }

  const int64_t traders = layout.ep * layout.etp;
  const int64_t owners = layout.expert_dp();
  const int64_t shards = layout.expert_fsdp();
  groupings_[Group::etp] = within_stage({layout.etp, 1}, dims[pp]);
  groupings_[Group::ep] = within_stage({layout.ep, layout.etp}, dims[pp]);
  groupings_[Group::ep_etp] = within_stage({traders, 1}, dims[pp]);
  groupings_[Group::expert_dp] = within_stage({owners, traders}, dims[pp]);
  groupings_[Group::expert_fsdp] = within_stage({shards, traders}, dims[pp]);
  groupings_[Group::expert_replicate] = within_stage({owners / shards, traders * shards}, dims[pp]);

  if (layout.device_order) {
    for (Grouping& grouping : groupings_.values) {
      if (!grouping.dims.empty()) grouping.device_order = layout.device_order;
    }
  }
  // These are of ranks, not of places.
  extend(groupings_[Group::world], {world_size_, 1});
  if (layout.hsdp) {
    extend(groupings_[Group::fsdp], {layout.hsdp->shard, 1});
    extend(groupings_[Group::fsdp_replicate], {layout.hsdp->replicate, layout.hsdp->shard});
  }
}

std::vector<std::vector<Rank>> Mesh::groups(Group group) const {
  const Grouping& grouping = (*this)[group];
  std::vector<std::vector<Rank>> all;
  for (Rank rank = 0; rank < world_size_; ++rank) {
    if (!grouping.has(rank) || grouping.index_of(rank) > 0) continue;
    std::ranges::sort(all.emplace_back(grouping.members(rank)));
  }
  if (grouping.device_order) std::ranges::sort(all);
  return all;
}

}  // namespace meshwright
