#include "ui/report/breakdown.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "ui/report/text.h"

namespace meshwright::report {
namespace {

/// A difference of sums leaves a rounding error where there is nothing.
std::vector<Slice> without_empty(std::vector<Slice> slices, double whole) {
  std::erase_if(slices, [&](const Slice& slice) { return slice.value <= 1e-9 * whole; });
  return slices;
}

}  // namespace

Rgb color_of(Group group) {
  switch (group) {
    case Group::pp: return kPink;
    case Group::tp:
    case Group::tp_kv: return kOrange;
    case Group::ring: return kMint;
    case Group::ulysses: return kPear;
    case Group::sp:
    case Group::sequence: return mix(kPear, 0xFFFFFF, 0.5);
    case Group::ep:
    case Group::etp:
    case Group::ep_etp: return kOlive;
    case Group::cfg:
    case Group::dp_replicate:
    case Group::fsdp_replicate:
    case Group::host: return kCyan;
    case Group::dp_shard:
    case Group::fsdp: return kYellow;
    default: return mix(kYellow, 0, 0.25);
  }
}

std::vector<Slice> slices_of(const StepTime& time) {
  std::vector<Slice> slices{{"compute", time.compute - time.launching, kBlue},
                            {"waiting for the host", time.launching, kAlarm}};
  for (const Group group : every<Group>()) {
    slices.push_back({cli::waiting_for(name_of(group)), time.exposed[group], color_of(group)});
  }
  slices.push_back({"pipeline bubble", time.bubble, kGrey});
  return without_empty(std::move(slices), time.step);
}

std::vector<Slice> time_slices(const Explanation& explanation) {
  std::vector<Slice> slices = slices_of(explanation.cost.time);
  for (const auto& [group, further] : explanation.further_groups) {
    slices.push_back({cli::waiting_for(further.name), further.exposed, color_of(group)});
  }
  return without_empty(std::move(slices), explanation.cost.time.step);
}

std::vector<Slice> use_legend(const Workload& workload) {
  std::vector<Slice> slices;
  for (const Use use : every<Use>()) {
    if (!workload.trains() && (use == Use::gradients || use == Use::optimizer)) continue;
    if (!workload.generates() && use == Use::cache) continue;
    slices.push_back({std::string(name_of(use)), 0, kUseColors[use]});
  }
  return slices;
}

std::vector<Slice> slices_of(const Memory& memory) {
  std::vector<Slice> slices;
  for (const Use use : every<Use>()) {
    slices.push_back({std::string(name_of(use)), memory.by_use[use], kUseColors[use]});
  }
  slices.push_back({"extra", memory.allocated - total(memory.by_use), kPink});
  slices.push_back({"allocator", memory.reserved - memory.allocated, kGrey});
  return without_empty(std::move(slices), memory.reserved);
}

std::string memory_note(const Memory& memory) {
  return fmt::format("{} to {} of {}, so it {}.", cli::bytes(memory.low), cli::bytes(memory.high),
                     cli::bytes(memory.available), cli::verdict_words(memory.verdict()));
}

std::string host_note(const HostMemory& host) {
  if (host.bytes == 0) return "";
  return fmt::format("The host keeps {} of its {}.", cli::bytes(host.bytes),
                     cli::bytes(host.available));
}

std::vector<std::vector<std::string>> part_rows(const Explanation& explanation) {
  if (explanation.parts.size() < 2) return {};
  std::vector<cli::Row> rows{{"part", "parameters", "time", "weights", "peak"}};
  for (const PartCost& part : explanation.parts) {
    rows.push_back({std::string(part.name), cli::magnitude(static_cast<double>(part.parameters)),
                    cli::seconds(part.seconds), cli::bytes(part.weights), cli::bytes(part.memory)});
  }
  return rows;
}

std::vector<std::string> part_notes(const Explanation& explanation, const Workload& workload) {
  std::vector notes{fmt::format("Times are of {}, and sizes of one rank.",
                                workload.steps > 0 ? "one request" : "one step")};
  if (std::ranges::any_of(explanation.parts, &PartCost::is_only_costed)) {
    notes.emplace_back("Encoders and the VAE are only costed: `check` and `run` leave them out.");
  }
  return notes;
}

bool is_slow_link(std::string_view cell) {
  return cell == name_of(Medium::network) || cell == name_of(Medium::spine);
}

std::vector<std::vector<std::string>> traffic_rows(const Explanation& explanation) {
  std::vector<cli::Row> rows{{"group", "ranks", "link", "sent", "busy", "exposed"}};
  for (const Traffic& traffic : explanation.traffic) {
    if (traffic.seconds < cli::kNilShare * explanation.cost.time.step) continue;
    rows.push_back({std::string(explanation.name(traffic.group)), format_count(traffic.members),
                    std::string(name_of(traffic.farthest)), cli::bytes(traffic.bytes),
                    cli::seconds(traffic.seconds),
                    cli::seconds(explanation.exposed(traffic.group))});
  }
  return rows;
}

}  // namespace meshwright::report
