#include "planner/mesh/device_order.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/mesh/mesh.h"

// A factor is an axis, or `dp` or `sp` as a whole. The factors form a grid if walking along all
// but one of them never leads from a rank to another of its group in that one. The ranks that such
// a walk reaches are a slice of the grid, and share their coordinate along that factor.
namespace meshwright {
namespace {

struct Factor {
  Group group;
  RankLists lists;
  bool is_written;
  std::vector<int64_t> list_of;   ///< By rank: its list,
  std::vector<int64_t> index_of;  ///< and its place in that.

  [[nodiscard]] const std::vector<Rank>& peers(Rank rank) const { return lists[list_of[rank]]; }
};

Group group_named(std::string_view name) {
  if (name == "dp") return Group::dp;
  return name == "sp" ? Group::sp : static_cast<Group>(axes_named(name).front());
}

Diagnostic fault(Group group, std::string message, std::string help, std::vector<Rank> ranks = {}) {
  return {"mesh.groups",      fmt::format("layout.groups.{}", name_of(group)),
          std::move(message), std::move(help),
          Severity::error,    std::move(ranks)};
}

std::optional<Diagnostic> why_no_partition(Group group, const RankLists& lists, const Mesh& mesh) {
  const int64_t size = mesh[group].size();
  const int64_t world = mesh.world_size();
  const auto report = [&](const std::string& cause, std::vector<Rank> ranks = {}) {
    return fault(group, fmt::format("the `{}` groups {}", name_of(group), cause),
                 fmt::format("list the ranks 0 to {} once each, in {} of {}", world - 1,
                             format_count(world / size, "group"), size),
                 std::move(ranks));
  };
  std::vector<bool> seen(world);
  for (const std::vector<Rank>& list : lists) {
    if (std::ssize(list) != size) {
      return report(fmt::format("include one of {}, but the degree is {}",
                                format_count(std::ssize(list), "rank"), size));
    }
    for (const Rank rank : list) {
      if (rank >= world) return report(fmt::format("name rank {}, which does not exist", rank));
      if (seen[rank]) return report(fmt::format("name rank {} twice", rank), {rank});
      seen[rank] = true;
    }
  }
  const Rank missing = std::ranges::find(seen, false) - seen.begin();
  if (missing < world) return report(fmt::format("leave out rank {}", missing), {missing});
  return std::nullopt;
}

std::vector<Factor> factors_of(const std::map<Group, RankLists>& written, const Mesh& mesh) {
  std::vector<Group> groups{Group::pp, Group::cfg, Group::tp};
  for (const auto& [whole, outer, inner] :
       {std::tuple(Group::dp, Group::dp_replicate, Group::dp_shard),
        std::tuple(Group::sp, Group::ring, Group::ulysses)}) {
    const auto decides = [&](Group part) {
      return written.contains(part) && mesh[part].size() > 1;
    };
    if (written.contains(whole) && !decides(outer) && !decides(inner)) {
      groups.push_back(whole);
    } else {
      groups.insert(groups.end(), {outer, inner});
    }
  }
  std::vector<Factor> factors;
  for (const Group group : groups) {
    if (mesh[group].size() == 1) continue;
    const bool is_written = written.contains(group);
    Factor factor{group, is_written ? written.at(group) : mesh.groups(group), is_written,
                  std::vector<int64_t>(mesh.world_size()), std::vector<int64_t>(mesh.world_size())};
    for (int64_t i = 0; i < std::ssize(factor.lists); ++i) {
      for (int64_t index = 0; const Rank rank : factor.lists[i]) {
        factor.list_of[rank] = i;
        factor.index_of[rank] = index++;
      }
    }
    factors.push_back(std::move(factor));
  }
  return factors;
}

/// Two ranks that are together in two factors, which is the usual way to miss a grid.
std::optional<Diagnostic> find_overlap(const Factor& one, const Factor& other) {
  std::map<std::pair<int64_t, int64_t>, Rank> first_with;
  for (Rank rank = 0; rank < std::ssize(one.list_of); ++rank) {
    const auto [entry, is_new] =
        first_with.try_emplace({one.list_of[rank], other.list_of[rank]}, rank);
    if (is_new) continue;
    const bool both = one.is_written && other.is_written;
    return fault((other.is_written ? other : one).group,
                 fmt::format("ranks {} and {} share both their `{}` group and their `{}` group",
                             entry->second, rank, name_of(one.group), name_of(other.group)),
                 both ? "groups of different axes may have only one rank in common"
                      : fmt::format("`{}` keeps its usual groups unless you list those too; or "
                                    "swap the axes in `order`",
                                    name_of((one.is_written ? other : one).group)),
                 {entry->second, rank});
  }
  return std::nullopt;
}

/// Each rank's coordinate along one factor, or nothing if it has none or several.
std::optional<std::vector<int64_t>> coordinates(const Factor& along,
                                                const std::vector<Factor>& factors) {
  constexpr int64_t kNone = -1;
  std::vector<int64_t> coordinate(along.list_of.size(), kNone);
  std::vector<Rank> reached = along.peers(0);
  for (int64_t i = 0; i < std::ssize(reached); ++i) coordinate[reached[i]] = i;
  for (size_t next = 0; next < reached.size(); ++next) {
    const Rank rank = reached[next];
    for (const Factor& factor : factors) {
      if (&factor == &along) continue;
      // A cycle through a group reaches all of it, with one step from each member.
      const std::vector<Rank>& peers = factor.peers(rank);
      const Rank peer = peers[(factor.index_of[rank] + 1) % std::ssize(peers)];
      if (coordinate[peer] == kNone) reached.push_back(peer);
      if (coordinate[peer] != kNone && coordinate[peer] != coordinate[rank]) return std::nullopt;
      coordinate[peer] = coordinate[rank];
    }
  }
  if (reached.size() < coordinate.size()) return std::nullopt;
  return coordinate;
}

std::optional<DeviceOrder> device_order_of(const std::vector<Factor>& factors, const Mesh& mesh) {
  DeviceOrder device_order{std::vector<Rank>(mesh.world_size(), -1),
                           std::vector<int64_t>(mesh.world_size())};
  for (const Factor& factor : factors) {
    const auto coordinate = coordinates(factor, factors);
    if (!coordinate) return std::nullopt;
    for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
      device_order.place_of[rank] += mesh[factor.group].member(0, (*coordinate)[rank]);
    }
  }
  for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
    if (std::exchange(device_order.rank_at[device_order.place_of[rank]], rank) != -1)
      return std::nullopt;
  }
  return device_order;
}

RankLists sorted(RankLists lists) {
  for (std::vector<Rank>& list : lists) std::ranges::sort(list);
  std::ranges::sort(lists);
  return lists;
}

/// The mesh of the axes alone, whatever else of the layout is not yet sound.
Mesh grid_of(const Layout& layout, const Shared<DeviceOrder>& device_order = {}) {
  return Mesh({.degrees = layout.degrees, .order = layout.order, .device_order = device_order});
}

}  // namespace

Shared<DeviceOrder> order_devices(const std::map<std::string, RankLists>& groups,
                                  const Layout& layout, Diagnostics& diagnostics) {
  const size_t before = diagnostics.size();
  const Mesh mesh = grid_of(layout);
  std::map<Group, RankLists> written;
  for (const auto& [name, lists] : groups) {
    written.emplace(group_named(name), lists);
    if (auto why = why_no_partition(group_named(name), lists, mesh)) diagnostics.push_back(*why);
  }
  if (diagnostics.size() > before) return {};

  const std::vector<Factor> factors = factors_of(written, mesh);
  for (auto one = factors.begin(); one != factors.end(); ++one) {
    for (auto other = one + 1; other != factors.end(); ++other) {
      if (auto overlap = find_overlap(*one, *other)) diagnostics.push_back(*overlap);
    }
  }
  if (diagnostics.size() > before) return {};
  auto found = device_order_of(factors, mesh);
  if (!found) {
    diagnostics.push_back(
        {"mesh.groups", "layout.groups", "these groups are not the rows and columns of one grid",
         "ranks in one group must have the same place in their groups of every other axis; an axis "
         "that is not listed keeps its usual groups"});
    return {};
  }

  Shared<DeviceOrder> device_order;
  if (!std::ranges::is_sorted(found->rank_at))
    device_order = std::make_shared<DeviceOrder>(std::move(*found));
  const Mesh ordered = grid_of(layout, device_order);
  for (const Group whole : {Group::dp, Group::sp}) {
    if (!written.contains(whole) || sorted(written.at(whole)) == ordered.groups(whole)) continue;
    diagnostics.push_back(fault(
        whole, fmt::format("the `{}` groups are not made of those of its two axes", name_of(whole)),
        fmt::format("list either `{}` or its axes; those put rank 0 with [{}]", name_of(whole),
                    fmt::join(ordered[whole].members(0), ", "))));
  }
  return device_order;
}

std::map<std::string, RankLists> groups_of_order(const Layout& layout) {
  const Mesh mesh = grid_of(layout, layout.device_order);
  std::map<std::string, RankLists> groups;
  for (const Axis axis : every<Axis>()) {
    const auto group = static_cast<Group>(axis);
    if (layout.degrees[axis] == 1) continue;
    RankLists& lists = groups[std::string(name_of(axis))] = mesh.groups(group);
    for (std::vector<Rank>& list : lists) list = mesh[group].members(list.front());
  }
  return groups;
}

}  // namespace meshwright
