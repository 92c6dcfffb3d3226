#include "ui/commands/explanation_output.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/plan/write_plan.h"
#include "ui/commands/cost_output.h"
#include "ui/report/breakdown.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

constexpr size_t kMostStagesShown = 16;

EnumTable<Medium, double> bytes_by_link(const Explanation& explanation) {
  EnumTable<Medium, double> sent;
  for (const Traffic& traffic : explanation.traffic) {
    for (const Medium link : every<Medium>()) sent[link] += traffic.bytes_by_link[link];
  }
  return sent;
}

std::string links_text(const Explanation& explanation) {
  std::vector<std::string> links;
  const auto sent = bytes_by_link(explanation);
  for (const Medium link : every<Medium>()) {
    if (sent[link] > 0)
      links.push_back(fmt::format("{} over {}", bytes(sent[link]), name_of(link)));
  }
  return links.empty() ? "" : fmt::format("  A rank sends {}.\n", fmt::join(links, ", "));
}

/// The ops of a recorded script are opaque.
bool has_kinds(const StepTime& time) { return time.kernels[KernelKind::gemms] > 0; }

}  // namespace

std::string time_text(const Explanation& explanation) {
  const StepTime& time = explanation.cost.time;
  const bool has_stages = explanation.stages.size() > 1;
  std::vector<Row> rows{{"", "time", "share", "ranks", "link", "sent", "busy"}};
  const auto add = [&](std::string_view name, double part) -> Row& {
    return rows.emplace_back(Row{std::string(name), seconds(part), percent(part / time.step)});
  };
  add("compute", time.compute - time.launching);
  for (const KernelKind kind : every<KernelKind>()) {
    if (has_kinds(time) && time.kernels[kind] > 0)
      add(fmt::format("  {}", report::kKernelNames[kind]), time.kernels[kind]);
  }
  const double nil = kNilShare * time.step;
  if (time.launching > nil) add("waiting for the host", time.launching);
  for (const Traffic& traffic : explanation.traffic) {
    const double exposed = explanation.exposed(traffic.group);
    if (std::max(exposed, traffic.seconds) < nil) continue;
    Row& row = add(waiting_for(explanation.name(traffic.group)), exposed);
    if (exposed < nil) row = {row.front(), "hidden", ""};
    row.insert(row.end(), {fmt::to_string(traffic.members), std::string(name_of(traffic.farthest)),
                           bytes(traffic.bytes), seconds(traffic.seconds)});
  }
  if (has_stages) add("pipeline bubble", time.bubble);
  if (std::ranges::all_of(rows.begin() + 1, rows.end(),
                          [](const Row& row) { return row.size() == 3; })) {
    rows.front().resize(3);
  }
  const double tokens = explanation.cost.tokens_per_second;
  return fmt::format("Step: {}, {} MFU{}{}\n{}{}", seconds(time.step),
                     percent(explanation.cost.mfu),
                     tokens > 0 ? fmt::format(", {} tokens a second", magnitude(tokens)) : "",
                     has_stages ? fmt::format(". Stage {} is the busiest:", time.stage) : "",
                     table(rows, "lrrrlrr"), links_text(explanation));
}

std::string memory_text(const Explanation& explanation, std::span<const int64_t> stage_layers,
                        double extra) {
  const Memory& worst = explanation.cost.memory;
  const auto& stages = explanation.stages;
  std::vector<Row> rows{{"stage", "layers", "allocated", "reserved"}};
  // A job that generates has a cache in place of gradients and an optimizer.
  std::vector uses{Use::weights, Use::gradients, Use::optimizer, Use::activations};
  if (explanation.cost.serving) uses = {Use::weights, Use::cache, Use::activations};
  for (const Use use : uses) rows.front().emplace(rows.front().end() - 2, name_of(use));
  if (stage_layers.empty()) rows.front().erase(rows.front().begin() + 1);
  for (const Memory& memory : stages) {
    const bool at_an_end = memory.stage < 2 || memory.stage + 2 >= std::ssize(stages);
    if (stages.size() > kMostStagesShown && !at_an_end && memory.stage != worst.stage) {
      if (rows.back().size() > 1) rows.push_back({"..."});
      continue;
    }
    Row& row = rows.emplace_back(Row{fmt::to_string(memory.stage)});
    if (!stage_layers.empty()) row.push_back(fmt::to_string(stage_layers[memory.stage]));
    for (const Use use : uses) row.push_back(bytes(memory.by_use[use]));
    row.insert(row.end(), {bytes(memory.allocated), bytes(memory.reserved)});
  }
  return fmt::format(
      "Memory: {} reserved ({} to {}) of {} free, so it {}{}. At each stage's peak:\n{}{}{}",
      bytes(worst.reserved), bytes(worst.low), bytes(worst.high), bytes(worst.available),
      verdict_words(worst.verdict()),
      explanation.cost.host.bytes == 0    ? ""
      : worst.verdict() == Verdict::tight ? " on the GPU"
                                          : " the GPU",
      table(rows, "rrrrrrrr"),
      worst.part.empty() ? "" : fmt::format("  The peak is while {} runs.\n", worst.part),
      extra > 0 ? fmt::format("  Both totals include {} of extra_memory.\n", bytes(extra)) : "");
}

Json explanation_json(const Plan& plan, const Layout& layout, const Explanation& explanation) {
  const Cost& cost = explanation.cost;
  const Cluster& cluster = plan.cluster.value();
  Json json{{"world_size", layout.world_size()}, {"layout", layout_keys(layout, plan.layout)}};
  json.update(cost_json(plan, layout, cost));
  json.update({{"host_available_bytes", whole(cost.host.available)},
               {"host_memory_assumed", !cluster.host_memory},
               {"nvlink_domain", cluster.nvlink_domain},
               {"time",
                {{"stage", cost.time.stage},
                 {"compute_s", cost.time.compute},
                 {"launching_s", cost.time.launching},
                 {"bubble_s", cost.time.bubble},
                 {"groups", Json::object()}}}});
  for (const KernelKind kind : every<KernelKind>()) {
    if (has_kinds(cost.time)) json["time"]["kernels_s"][name_of(kind)] = cost.time.kernels[kind];
  }
  for (const Traffic& traffic : explanation.traffic) {
    json["time"]["groups"][explanation.name(traffic.group)] = {
        {"exposed_s", explanation.exposed(traffic.group)},
        {"busy_s", traffic.seconds},
        {"sent_bytes", whole(traffic.bytes)},
        {"link", name_of(traffic.farthest)}};
    if (const auto factor = cluster.traffic_factors.find(traffic.group);
        factor != cluster.traffic_factors.end()) {
      json["time"]["groups"][explanation.name(traffic.group)]["correction"] = factor->second;
    }
  }
  json["time"]["correction"] = explanation.time_correction;
  const auto sent = bytes_by_link(explanation);
  for (const Medium link : every<Medium>()) json["sent_bytes"][name_of(link)] = whole(sent[link]);
  for (const Memory& memory : explanation.stages) {
    Json stage{{"memory_bytes", whole(memory.allocated)}};
    for (const Use use : every<Use>()) {
      stage[fmt::format("{}_bytes", name_of(use))] = whole(memory.by_use[use]);
    }
    json["stages"].push_back(stage);
  }
  return json;
}

}  // namespace meshwright::cli
