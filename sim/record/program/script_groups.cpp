#include "sim/record/program/script_groups.h"

#include <algorithm>
#include <optional>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace meshwright {
namespace {

bool has_members(const Grouping& grouping, Rank rank, const std::vector<Rank>& sorted) {
  if (grouping.size() != std::ssize(sorted) || !grouping.has(rank)) return false;
  std::vector<Rank> own = grouping.members(rank);
  std::ranges::sort(own);
  return own == sorted;
}

/// The strides that give these members, if they divide the whole world into such groups.
std::optional<Grouping> strided_like(Rank rank, const std::vector<Rank>& sorted, int64_t world) {
  Grouping grouping;
  int64_t span = 1;
  for (int64_t inner = 1; inner < std::ssize(sorted); inner = grouping.size()) {
    const int64_t stride = sorted[inner] - sorted[0];
    int64_t size = 2;
    while (size * inner < std::ssize(sorted) && sorted[size * inner] == sorted[0] + size * stride) {
      ++size;
    }
    if (stride == 0 || stride % span != 0 || world % (size * stride) != 0 ||
        grouping.dims.size() == grouping.dims.capacity()) {
      return std::nullopt;
    }
    grouping.dims.push_back({size, stride});
    span = size * stride;
  }
  return has_members(grouping, rank, sorted) ? std::optional(grouping) : std::nullopt;
}

/// The same stages of every pipeline: the first and the last, where they share an embedding.
std::optional<Grouping> stages_like(Rank rank, const std::vector<Rank>& sorted, const Mesh& mesh) {
  const Grouping& pipeline = mesh[Group::pp];
  const auto is_in_pipeline = [&](Rank member) {
    return pipeline.member(rank, pipeline.index_of(member)) == member;
  };
  if (!std::ranges::all_of(sorted, is_in_pipeline)) return std::nullopt;
  RankLists lists;
  for (const Rank first : mesh[Group::stage].members(rank)) {
    std::vector<Rank>& list = lists.emplace_back();
    for (const Rank member : sorted) {
      list.push_back(pipeline.member(first, pipeline.index_of(member)));
    }
  }
  return listed_grouping(lists, mesh.world_size());
}

}  // namespace

ScriptGroups::ScriptGroups(const Layout& layout, bool names_dp) : mesh_(layout) {
  using enum Group;
  if (names_dp) known_.push_back(dp);
  known_.insert(known_.end(), {pp, dp_replicate, dp_shard, cfg, ring, ulysses, tp, dp, sp, dp_sp,
                               fsdp, fsdp_replicate});
  if (layout.ep > 1) known_.insert(known_.end(), {ep, etp, expert_dp, expert_fsdp});
  known_.insert(known_.end(), {world, stage});
}

Group ScriptGroups::find(Rank rank, std::vector<Rank> members, OpKind kind) {
  std::ranges::sort(members);
  const auto matches = [&](Group group) { return has_members(mesh_[group], rank, members); };
  if (kind == OpKind::all_to_all && matches(Group::ep)) return Group::ep;
  const auto found = std::ranges::find_if(known_, matches);
  return found != known_.end() ? *found : known_.emplace_back(add(rank, members));
}

Group ScriptGroups::add(Rank rank, const std::vector<Rank>& members) {
  const auto of_stages = stages_like(rank, members, mesh_);
  const auto grouping = of_stages ? of_stages : strided_like(rank, members, mesh_.world_size());
  Diagnostic finding{
      .rule = "mesh.script_group",
      .key = "layout",
      .message = fmt::format("the script communicates among {}, which is no group of the layout",
                             format_ranks(members)),
      .help = "give the plan the script's degrees and `order`, or pass them, as in `--tp {tp}`"};
  if (!grouping) throw Failure(finding);

  std::vector<std::string_view> axes;
  int64_t product = 1;
  for (const Axis each : every<Axis>()) {
    const Grouping& axis = mesh_[static_cast<Group>(each)];
    const auto is_apart = [&](Rank other) { return axis.index_of(other) != axis.index_of(rank); };
    if (std::ranges::none_of(members, is_apart)) continue;
    axes.push_back(name_of(each));
    product *= axis.size();
  }
  const bool is_part = product != std::ssize(members);
  std::string name = fmt::format("{}{}", fmt::join(axes, "_"), is_part ? "_part" : "");
  if (const int uses = ++name_uses_[name]; uses > 1) name += fmt::format("_{}", uses);
  if (is_part && !of_stages) {
    finding.message += fmt::format("; it is costed as `{}`", name);
    finding.severity = Severity::warning;
    warnings_.push_back(finding);
  }
  return mesh_.define(name, *grouping);
}

Stream stream_for(Group group) {
  switch (group) {
    case Group::pp: return Stream::pipeline;
    case Group::tp:
    case Group::ulysses:
    case Group::ep:
    case Group::etp: return Stream::model;
    case Group::ring:
    case Group::sp: return Stream::ring;
    case Group::dp_shard:
    case Group::fsdp:
    case Group::expert_fsdp: return Stream::shard;
    case Group::host: return Stream::copy;
    default: return Stream::replica;
  }
}

}  // namespace meshwright
