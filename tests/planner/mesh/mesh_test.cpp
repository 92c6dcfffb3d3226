#include "planner/mesh/mesh.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "planner/base/integers.h"
#include "planner/mesh/device_order.h"
#include "planner/mesh/sampler.h"
#include "tests/planner/dice.h"

namespace meshwright {
namespace {

using Groups = std::vector<std::vector<Rank>>;
using Axes = std::vector<Axis>;

Layout random_mesh(uint64_t seed) {
  Dice dice(seed);
  Layout layout;
  for (int64_t& degree : layout.degrees.values) degree = dice.one_of({1, 1, 2, 2, 3});
  dice.shuffle(layout.order);
  return layout;
}

/// The axes along which the members of a group differ, with `ep` and `etp` at 1. Nothing for a
/// group that is no slice of the grid.
std::optional<std::vector<Axis>> axes_of(Group group) {
  using enum Axis;
  switch (group) {
    case Group::pp: return Axes{pp};
    case Group::dp_replicate:
    case Group::fsdp_replicate: return Axes{dp_replicate};
    case Group::dp_shard: return Axes{dp_shard};
    case Group::cfg: return Axes{cfg};
    case Group::ring: return Axes{ring};
    case Group::ulysses: return Axes{ulysses};
    case Group::tp: return Axes{tp};
    case Group::dp: return Axes{dp_replicate, dp_shard};
    case Group::sp: return Axes{ring, ulysses};
    case Group::dp_sp: return Axes{dp_replicate, dp_shard, ring, ulysses};
    case Group::fsdp: return Axes{dp_shard, ring, ulysses};
    case Group::head_dp: return Axes{dp_replicate, dp_shard, ring};
    case Group::head_fsdp: return Axes{dp_shard, ring};
    case Group::stage:
    case Group::expert_dp: return Axes{dp_replicate, dp_shard, cfg, ring, ulysses, tp};
    case Group::world: return Axes{pp, dp_replicate, dp_shard, cfg, ring, ulysses, tp};
    default: return std::nullopt;
  }
}

/// Reshapes the range of ranks into the grid, and collects those that agree off `axes`.
Groups slices_of_grid(const Layout& layout, const std::vector<Axis>& axes) {
  std::map<std::vector<int64_t>, std::vector<Rank>> slices;
  for (Rank rank = 0; rank < layout.world_size(); ++rank) {
    std::vector<int64_t> elsewhere;
    int64_t rest = rank;
    for (const Axis axis : layout.order | std::views::reverse) {
      if (std::ranges::count(axes, axis) == 0) elsewhere.push_back(rest % layout.degrees[axis]);
      rest /= layout.degrees[axis];
    }
    slices[elsewhere].push_back(rank);
  }
  Groups groups;
  for (const auto& [elsewhere, ranks] : slices) groups.push_back(ranks);
  std::ranges::sort(groups);
  return groups;
}

TEST_CASE("the last axis is innermost") {
  Layout layout;
  layout.degrees[Axis::pp] = 2;
  layout.degrees[Axis::tp] = 3;
  CHECK(Mesh(layout).groups(Group::tp) == Groups{{0, 1, 2}, {3, 4, 5}});
  CHECK(Mesh(layout).groups(Group::pp) == Groups{{0, 3}, {1, 4}, {2, 5}});
  std::ranges::reverse(layout.order);
  CHECK(Mesh(layout).groups(Group::tp) == Groups{{0, 2, 4}, {1, 3, 5}});
  CHECK(Mesh(layout)[Group::stage].members(1) == std::vector<Rank>{1, 3, 5});
}

TEST_CASE("copies of a KV head are neighbours along tp") {
  Layout layout;
  layout.degrees[Axis::dp_shard] = 2;
  layout.degrees[Axis::tp] = 4;
  CHECK(Mesh(layout, 2).groups(Group::tp_kv) == Groups{{0, 1}, {2, 3}, {4, 5}, {6, 7}});
  std::ranges::reverse(layout.order);
  CHECK(Mesh(layout, 2).groups(Group::tp_kv) == Groups{{0, 2}, {1, 3}, {4, 6}, {5, 7}});
}

TEST_CASE("every kind of group partitions a random mesh as slices of its grid do") {
  const auto seed = GENERATE(range(0, 100));
  const Layout layout = random_mesh(seed);
  const Mesh mesh(layout);
  for (const Group group : every<Group>()) {
    CAPTURE(seed, layout.degrees.values, layout.order, name_of(group));
    const auto axes = axes_of(group);
    if (!axes) continue;
    const Groups wanted = slices_of_grid(layout, *axes);
    REQUIRE(mesh.groups(group) == wanted);
    for (const std::vector<Rank>& members : wanted) {
      REQUIRE(mesh[group].members(members.back()) == members);
      for (int64_t i = 0; i < std::ssize(members); ++i) {
        REQUIRE(mesh[group].index_of(members[i]) == i);
      }
    }
  }
}

int64_t draw_divisor(Dice& dice, int64_t of) {
  const std::vector<int64_t> all = divisors(of);
  return all[dice.below(std::ssize(all))];
}

TEST_CASE("expert groups count the ranks of a stage anew, wherever pp lies") {
  const auto seed = GENERATE(range(0, 100));
  Dice dice(seed);
  Layout layout = random_mesh(seed);
  layout.framework = every<Framework>()[dice.below(kCount<Framework>)];
  layout.etp = draw_divisor(dice, layout.ranks_per_stage());
  layout.ep = draw_divisor(dice, layout.ranks_per_stage() / layout.etp);
  CAPTURE(seed, layout.degrees.values, layout.order, layout.ep, layout.etp);
  const Mesh mesh(layout);
  REQUIRE(mesh[Group::fsdp].size() == layout.fsdp());
  REQUIRE(layout.fsdp() * mesh[Group::fsdp_replicate].size() == mesh[Group::dp_sp].size());

  const int64_t traders = layout.ep * layout.etp;
  const int64_t shards = layout.expert_fsdp();
  const std::vector<Rank> ranks =
      mesh[Group::stage].members(mesh[Group::pp].member(0, layout.pp() - 1));
  for (const auto [group, size, stride] :
       {std::tuple<Group, int64_t, int64_t>(Group::etp, layout.etp, 1),
        {Group::ep, layout.ep, layout.etp},
        {Group::ep_etp, traders, 1},
        {Group::expert_dp, layout.expert_dp(), traders},
        {Group::expert_fsdp, shards, traders},
        {Group::expert_replicate, layout.expert_dp() / shards, traders * shards}}) {
    CAPTURE(name_of(group));
    REQUIRE(mesh[group].size() == size);
    for (int64_t i = 0; i < std::ssize(ranks); ++i) {
      const int64_t index = i / stride % size;
      REQUIRE(mesh[group].index_of(ranks[i]) == index);
      REQUIRE(mesh[group].member(ranks[i], size - 1) == ranks[i + (size - 1 - index) * stride]);
    }
  }
}

TEST_CASE("a sequence is dealt out ring by ring, whatever the order") {
  const auto seed = GENERATE(range(0, 30));
  const Layout layout = random_mesh(seed);
  const Mesh mesh(layout);
  CHECK(mesh.groups(Group::sequence) == mesh.groups(Group::sp));
  for (Rank rank = 0; rank < layout.world_size(); ++rank) {
    REQUIRE(mesh[Group::sequence].index_of(rank) ==
            mesh[Group::ring].index_of(rank) * layout.ulysses() +
                mesh[Group::ulysses].index_of(rank));
  }
}

TEST_CASE("any device order is found again from its groups") {
  const auto seed = GENERATE(range(0, 50));
  CAPTURE(seed);
  Layout layout = random_mesh(seed);
  DeviceOrder device_order{std::vector<Rank>(layout.world_size()),
                           std::vector<Rank>(layout.world_size())};
  std::iota(device_order.rank_at.begin(), device_order.rank_at.end(), 0);
  Dice(seed).shuffle(device_order.rank_at);
  if (std::ranges::is_sorted(device_order.rank_at)) return;
  for (int64_t place = 0; const Rank rank : device_order.rank_at)
    device_order.place_of[rank] = place++;
  layout.device_order = std::make_shared<DeviceOrder>(device_order);

  Diagnostics diagnostics;
  CHECK((order_devices(groups_of_order(layout), layout, diagnostics) == layout.device_order));
  CHECK(diagnostics.empty());
}

TEST_CASE("the ranks of a random dp group read each sample once") {
  const auto seed = GENERATE(range(0, 30));
  CAPTURE(seed);
  const Layout layout = random_mesh(seed);
  const Mesh mesh(layout);
  for (const std::vector<Rank>& members : mesh.groups(Group::dp)) {
    std::vector<int> reads(3 * layout.dp());
    for (const Rank rank : members) {
      for (int64_t nth = 0; nth < 3; ++nth) ++reads.at(nth_sample({}, mesh, rank, nth));
    }
    REQUIRE(reads == std::vector<int>(reads.size(), 1));
  }
}

}  // namespace
}  // namespace meshwright
