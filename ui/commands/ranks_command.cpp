#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/mesh/sampler.h"
#include "planner/mesh/wiring_values.h"
#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"
#include "ui/commands/commands.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

constexpr int64_t kMostRanksShown = 64;
constexpr int64_t kMostItemsShown = 8;

struct Placement {
  Layout layout;
  Mesh mesh;
  int64_t gpus_per_node;
  Wiring wiring;
  int64_t samples;  ///< Of the data set.

  [[nodiscard]] int64_t wired(Wired key, Rank rank) const {
    return value_on(wiring, key, mesh, rank);
  }
  [[nodiscard]] Shard shard(Rank rank) const {
    return epoch_shard(wiring, layout, mesh, rank, samples);
  }
  /// How many samples no rank reads, since they make no whole step.
  [[nodiscard]] int64_t dropped() const {
    if (wiring.sampler_tail != SamplerTail::drop) return 0;
    return samples - shard(0).count * shard(0).stride;
  }
};

/// `item(0)` to `item(count - 1)`, or the first few and the last.
template <class Item>
std::string abridged(int64_t count, int64_t most, Item item) {
  std::vector<std::string> shown;
  for (int64_t i = 0; i < (count > most ? std::min<int64_t>(3, most - 1) : count); ++i) {
    shown.push_back(fmt::to_string(item(i)));
  }
  if (count > most) shown.insert(shown.end(), {"...", fmt::to_string(item(count - 1))});
  return fmt::to_string(fmt::join(shown, " "));
}

/// A product of axes is left out where it is the same as a group already shown.
std::string groups_text(const Mesh& mesh) {
  std::vector<Row> rows{{"group", "size", "ranks"}};
  std::vector<Grouping> shown;
  for (const Group group :
       {Group::pp, Group::dp, Group::dp_replicate, Group::dp_shard, Group::cfg, Group::ring,
        Group::ulysses, Group::tp, Group::sp, Group::dp_sp, Group::fsdp, Group::fsdp_replicate,
        Group::ep, Group::etp, Group::expert_dp, Group::expert_fsdp}) {
    const Grouping& grouping = mesh[group];
    if (grouping.size() == 1 || (is_expert_group(group) && mesh[Group::ep].size() == 1)) continue;
    const bool is_asked_for = group == Group::ep || group == Group::etp;
    if (!is_asked_for && std::ranges::find(shown, grouping) != shown.end()) continue;
    shown.push_back(grouping);
    const auto groups = mesh.groups(group);
    rows.push_back({std::string(name_of(group)), fmt::to_string(grouping.size()),
                    abridged(std::ssize(groups), grouping.size() > 2 ? 4 : 8, [&](int64_t g) {
                      return fmt::format("[{}]", abridged(grouping.size(), kMostItemsShown,
                                                          [&](int64_t i) { return groups[g][i]; }));
                    })});
  }
  return rows.size() > 1 ? table(rows, "lrl") + "\n" : "";
}

std::string ranks_text(const Placement& placement, bool with_samples) {
  const Mesh& mesh = placement.mesh;
  std::vector<Axis> axes;
  Row header{"rank", "node", "GPU"};
  for (const Axis axis : placement.layout.order) {
    if (placement.layout.degrees[axis] == 1) continue;
    axes.push_back(axis);
    header.emplace_back(name_of(axis));
  }
  header.emplace_back("data shard");
  const std::string alignment = std::string(header.size(), 'r') + "l";
  if (with_samples) header.emplace_back("samples");

  std::vector<Row> rows{header};
  const int64_t shown =
      mesh.world_size() > kMostRanksShown ? kMostRanksShown / 4 : mesh.world_size();
  for (Rank rank = 0; rank < shown; ++rank) {
    Row& row =
        rows.emplace_back(Row{fmt::to_string(rank), fmt::to_string(rank / placement.gpus_per_node),
                              fmt::to_string(placement.wired(Wired::device, rank))});
    for (const Axis axis : axes)
      row.push_back(fmt::to_string(mesh[static_cast<Group>(axis)].index_of(rank)));
    row.push_back(fmt::to_string(placement.wired(Wired::data_rank, rank)));
    const Shard shard = placement.shard(rank);
    row.push_back(abridged(shard.count, kMostItemsShown, [&](int64_t i) { return shard[i]; }));
  }
  const int64_t more = mesh.world_size() - shown;
  return table(rows, alignment) +
         (more > 0
              ? fmt::format("  and {} more; `--format json` lists them all\n", format_count(more))
              : "");
}

std::string dropped_text(const Placement& placement) {
  if (placement.dropped() == 0) return {};
  return fmt::format("\nAn epoch drops {}, too few for a whole step.\n",
                     format_count(placement.dropped(), "sample"));
}

Json samples_json(const Placement& placement) {
  const Mesh& mesh = placement.mesh;
  int64_t most = 0;
  for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
    most = std::max(most, placement.shard(rank).count);
  }
  if (most > limits::kListedSamples / mesh.world_size()) {
    throw Failure(Diagnostic{
        "input.limit", "workload.samples",
        fmt::format("{} samples on each of {} are too many to list", format_count(most),
                    format_count(mesh.world_size(), "rank")),
        fmt::format("list at most {} in all: lower `samples`, or leave it out and use `data_rank`",
                    format_count(limits::kListedSamples))});
  }
  Json all = Json::array();
  for (Rank rank = 0; rank < mesh.world_size(); ++rank) {
    Json& own = all.emplace_back(Json::array());
    const Shard shard = placement.shard(rank);
    for (int64_t i = 0; i < shard.count; ++i) own.push_back(shard[i]);
  }
  return all;
}

Json json_of(const Plan& plan, const Placement& placement) {
  const Mesh& mesh = placement.mesh;
  Json json{{"world_size", mesh.world_size()},
            {"layout", layout_keys(placement.layout, plan.layout)}};
  if (plan.workload.samples > 0) {
    json["samples"] = samples_json(placement);
    json["dropped_samples"] = placement.dropped();
  }
  const auto add_list = [&](const char* key, auto value_on) {
    Json& list = json[key];
    for (Rank rank = 0; rank < mesh.world_size(); ++rank) list.push_back(value_on(rank));
  };
  add_list("data_rank", [&](Rank rank) { return placement.wired(Wired::data_rank, rank); });
  add_list("node", [&](Rank rank) { return rank / placement.gpus_per_node; });
  add_list("gpu", [&](Rank rank) { return placement.wired(Wired::device, rank); });
  for (const Group group : every<Group>()) {
    if (group < kFirstInternalGroup) json["groups"][name_of(group)] = mesh.groups(group);
  }
  return json;
}

}  // namespace

Output ranks_command(const Plan& plan, OutputFormat format) {
  Diagnostics diagnostics;
  check_world_size(plan, diagnostics);
  const auto layout = resolve_layout(plan.layout, plan.model, plan.workload, diagnostics);
  if (layout) check_evaluable(plan.wiring, *layout, diagnostics);
  throw_if_errors(diagnostics);
  const Placement placement{layout.value(), Mesh(layout.value()), plan.wiring.gpus_per_node,
                            plan.wiring, plan.workload.samples};
  if (format == OutputFormat::json) return {.json = json_of(plan, placement), .is_anonymous = true};
  return {.text = fmt::format(
              "{}: {}, zero {}\n\n{}{}{}", format_count(placement.mesh.world_size(), "rank"),
              describe_mesh(placement.layout), placement.layout.zero, groups_text(placement.mesh),
              ranks_text(placement, plan.workload.samples > 0), dropped_text(placement))};
}

}  // namespace meshwright::cli
