#include "ui/report/picture.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/cost/cached/time_range.h"
#include "planner/mesh/wiring_values.h"
#include "planner/plan/resolve.h"
#include "ui/report/text.h"

namespace meshwright::report {
namespace {

Medium medium_between(const Picture& picture, Rank from, Rank to) {
  const int64_t per_node = picture.cluster.gpus_per_node;
  if (!picture.topology) return from / per_node == to / per_node ? Medium::nvlink : Medium::network;
  Medium slowest = Medium::nvlink;
  for (const int32_t wire : picture.topology->route(from, to)) {
    slowest = std::max(slowest, picture.topology->wires()[wire].medium);
  }
  return slowest;
}

/// `0–9, 40–49`
std::string layers_of(const Layout& layout, int64_t stage) {
  constexpr size_t kMostRanges = 4;
  std::vector<std::string> ranges;
  int64_t first = 0;
  for (int64_t chunk = 0; chunk < std::ssize(layout.stage_layers); ++chunk) {
    const int64_t count = layout.stage_layers[chunk];
    if (stage_at(layout.schedule, layout.pp(), chunk) == stage && count > 0) {
      ranges.push_back(count == 1 ? fmt::to_string(first)
                                  : fmt::format("{}–{}", first, first + count - 1));
    }
    first += count;
  }
  if (ranges.size() > kMostRanges) {
    ranges.erase(ranges.begin() + kMostRanges - 1, ranges.end() - 1);
    ranges[kMostRanges - 2] = "…";
  }
  return fmt::to_string(fmt::join(ranges, ", "));
}

}  // namespace

Layout sketch_of(const Plan& plan) {
  const PartialLayout& all = plan.layout;
  Diagnostics ignored;
  if (auto layout = resolve_layout(all, plan.model, plan.workload, ignored)) return *layout;

  const PartialLayout degrees{.framework = all.framework, .degrees = all.degrees};
  PartialLayout totals = degrees;
  totals.dp = all.dp;
  totals.sp = all.sp;
  PartialLayout ordered = totals;
  ordered.order = all.order;
  for (const PartialLayout& part : {all, ordered, totals, degrees}) {
    if (auto layout = resolve_layout(part, std::nullopt, {}, ignored)) return *layout;
  }
  return {.framework = all.framework};
}

Picture picture_of(const Plan& plan) {
  const Layout layout = sketch_of(plan);
  Picture picture{plan, layout, Mesh(layout), plan.cluster.value_or(Cluster{.gpus = 1})};
  picture.cluster.gpus = std::max(picture.cluster.gpus, layout.world_size());
  if (plan.cluster) picture.topology.emplace(picture.cluster);
  try {
    const Job job = resolve_job(plan, Needs::job_and_cluster);
    picture.explanation = explain(job, picture.cluster);
    picture.trees = cost_trees(job, picture.cluster, *picture.explanation);
    picture.reasons = picture.explanation->warnings;
  } catch (const Failure& failure) {
    picture.reasons = failure.diagnostics();
  }
  return picture;
}

Picture picture_of(const Plan& plan, const Layout& layout, const ScriptReport& script,
                   Timeline timeline) {
  Picture picture{plan, layout, Mesh(layout), plan.cluster.value()};
  picture.plan.model.reset();
  picture.plan.workload = {};
  picture.layout.num_micro_batches = 1;
  picture.topology.emplace(picture.cluster);
  picture.explanation = script.explanation;
  picture.reasons = script.explanation.warnings;
  picture.trees = cost_trees(script, timeline);
  picture.script = script.name;
  picture.recorded = std::make_shared<const Timeline>(std::move(timeline));
  return picture;
}

Timeline timeline_of(const Picture& picture) {
  if (picture.recorded) return *picture.recorded;
  return timeline_of({recipe_of(picture.plan), picture.layout}, picture.cluster);
}

std::string job_name(const Picture& picture) {
  const Plan& plan = picture.plan;
  const std::string name = cli::printable(plan.model ? plan.model->name : picture.script);
  return fmt::format("{} on {}", name.empty() ? "A job" : name,
                     plan.cluster ? fmt::format("{} × {}", format_count(plan.cluster->gpus),
                                                cli::printable(plan.cluster->gpu.name))
                                  : format_count(picture.cluster.gpus, "GPU"));
}

std::string time_range_note(const Picture& picture) {
  if (!picture.plan.model)
    return "It has no range: the times of scripts are not fitted to real runs.";
  const TimeRange range = time_range(picture.explanation.value().cost.time,
                                     picture.plan.workload.kind, picture.layout, picture.cluster);
  return fmt::format(
      "Four real steps in five take {} to {}.{}", cli::seconds(range.low), cli::seconds(range.high),
      range.reasons.empty()
          ? ""
          : fmt::format(" That is wide because {}.", fmt::join(range.reasons, ", and ")));
}

std::vector<Group> distinct_groups(const Picture& picture) {
  const Mesh& mesh = picture.mesh;
  std::vector<Group> groups;
  for (const Group group : every<Group>()) {
    if (group == kFirstInternalGroup) break;
    if (mesh[group].size() == 1 || (is_expert_group(group) && picture.layout.ep == 1)) continue;
    const auto is_same = [&](Group other) { return mesh[other] == mesh[group]; };
    if (group == Group::ep || std::ranges::none_of(groups, is_same)) groups.push_back(group);
  }
  return groups;
}

std::vector<Link> links_of(const Picture& picture, Group group, Rank rank) {
  const std::vector<Rank> members = picture.mesh[group].members(rank);
  std::vector<Link> links;
  for (size_t i = 1; i < members.size(); ++i) {
    links.push_back(
        {members[i - 1], members[i], medium_between(picture, members[i - 1], members[i])});
  }
  return links;
}

Medium farthest_medium(const Picture& picture, Group group) {
  const Grouping& grouping = picture.mesh[group];
  Medium farthest = Medium::nvlink;
  for (Rank rank = 0; rank < picture.mesh.world_size(); ++rank) {
    const Rank first = grouping.member(rank, 0);
    if (first != rank) farthest = std::max(farthest, medium_between(picture, first, rank));
  }
  return farthest;
}

std::vector<std::pair<std::string, std::string>> facts_of(const Picture& picture, Rank rank) {
  const Plan& plan = picture.plan;
  const Mesh& mesh = picture.mesh;
  const int64_t per_node = picture.cluster.gpus_per_node;
  std::vector<std::pair<std::string, std::string>> facts{
      {"place", fmt::format("node {}, GPU {}", rank / per_node, rank % per_node)}};
  for (const Group group : distinct_groups(picture)) {
    if (!is_axis(group) && group != Group::ep) continue;
    facts.emplace_back(name_of(group),
                       fmt::format("{} of {}", mesh[group].index_of(rank), mesh[group].size()));
  }
  if (!picture.explanation) return facts;

  const int64_t stage = mesh[Group::pp].index_of(rank);
  if (plan.model) {
    facts.emplace_back("layers", layers_of(picture.layout, stage));
    facts.emplace_back("data shard",
                       fmt::format("{} of {}", value_on(plan.wiring, Wired::data_rank, mesh, rank),
                                   value_on(plan.wiring, Wired::data_world, mesh, rank)));
  }
  facts.emplace_back("memory", cli::bytes(picture.explanation->stages[stage].reserved));
  return facts;
}

}  // namespace meshwright::report
