#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "sim/rules/rules.h"

namespace meshwright {
namespace {

/// The first rank that is not in the same run of `island` ranks as its group's first member.
std::optional<Rank> first_stray(const Grouping& grouping, int64_t island, int64_t world_size) {
  if (grouping.size() == 1) return std::nullopt;
  // Strides repeat, and so does the way in which their groups fall on the islands.
  int64_t period = world_size;
  if (!grouping.device_order && grouping.skipped.size == 1) {
    period = island;
    for (const auto [size, stride] : grouping.dims) period = std::lcm(period, size * stride);
  }
  for (Rank rank = 0; rank < std::min(period, world_size); ++rank) {
    if (grouping.member(rank, 0) / island != rank / island) return rank;
  }
  return std::nullopt;
}

/// Whether the group of `rank` would lie on one island if it started where one does.
bool is_narrow(const Grouping& grouping, Rank rank, int64_t island) {
  if (grouping.size() > island) return false;
  const auto [least, most] = std::ranges::minmax(grouping.members(rank));
  return most - least < island;
}

/// Completes `fault` with `stray` and the first member of its group.
Diagnostic on_two_nodes(Diagnostic fault, Group group, Rank stray, int64_t island, const Mesh& mesh,
                        const Cluster& cluster) {
  const Rank first = mesh[group].member(stray, 0);
  fault.message =
      fmt::format("ranks {} and {} share their `{}` group but are on nodes {} and {}", first, stray,
                  name_of(group), first / cluster.gpus_per_node, stray / cluster.gpus_per_node);
  fault.help =
      group == Group::ep || group == Group::etp
          ? fmt::format("make ep × etp a divisor of {}, and keep a stage's ranks together", island)
      : !is_axis(group)
          ? fmt::format("make its size, with that of the axes inside it, a divisor of {}", island)
          : fmt::format(
                "use a `{0}` that divides {1} together with the axes inside it, or move `{0}` "
                "towards the end of `order`",
                name_of(group), island);
  fault.ranks = {first, stray};
  return fault;
}

}  // namespace

void check_placement(const Layout& layout, const Cluster& cluster, Diagnostics& diagnostics) {
  const Mesh mesh(layout);
  const int64_t island = std::max(cluster.gpus_per_node, cluster.nvlink_domain);
  const auto stray_of = [&](Group group) {
    return first_stray(mesh[group], island, mesh.world_size());
  };
  const auto warn = [&](Group group, Rank stray, std::string rule) {
    const bool has_key = is_axis(group) || group == Group::ep || group == Group::etp;
    diagnostics.push_back(
        on_two_nodes({.rule = std::move(rule),
                      .key = has_key ? fmt::format("layout.{}", name_of(group)) : "layout",
                      .severity = Severity::warning},
                     group, stray, island, mesh, cluster));
  };
  // Every layer waits for these.
  const auto warn_if_any_leaves = [&](Group group, std::string rule) {
    if (const auto stray = stray_of(group)) warn(group, *stray, std::move(rule));
  };
  warn_if_any_leaves(Group::tp, "placement.tp_spans_nodes");
  warn_if_any_leaves(Group::ulysses, "placement.ulysses_spans_nodes");
  warn_if_any_leaves(Group::ep, "placement.experts_span_nodes");
  if (mesh[Group::etp] != mesh[Group::tp]) {
    warn_if_any_leaves(Group::etp, "placement.experts_span_nodes");
  }

  // These may be meant for the network, but not if they are narrow enough to do without it.
  const auto warn_if_any_straddles = [&](Group group) {
    const auto stray = stray_of(group);
    if (stray && is_narrow(mesh[group], *stray, island)) warn(group, *stray, "placement.straddles");
  };
  warn_if_any_straddles(Group::ring);
  if (layout.zero < 3) return;
  if (mesh[Group::fsdp] != mesh[Group::ring] && mesh[Group::fsdp] != mesh[Group::ulysses]) {
    warn_if_any_straddles(Group::fsdp);
  }
  if (layout.ep > 1) warn_if_any_straddles(Group::expert_fsdp);
}

void check_within_node(const Expect& expect, const Mesh& mesh, const Cluster& cluster,
                       Diagnostics& diagnostics) {
  for (const Group group : every<Group>()) {
    if (std::ranges::count(expect.within_node, group) == 0) continue;
    if (const auto stray = first_stray(mesh[group], cluster.gpus_per_node, mesh.world_size())) {
      diagnostics.push_back(on_two_nodes({"expect.within_node", "expect.within_node"}, group,
                                         *stray, cluster.gpus_per_node, mesh, cluster));
    }
  }
}

}  // namespace meshwright
