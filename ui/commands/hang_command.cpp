#include <algorithm>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/plan/write_plan.h"
#include "sim/record/dumps/diagnose.h"
#include "ui/commands/commands.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

constexpr size_t kMostWaitsShown = 16;

Json waits_json(const dumps::DumpedJob& job, std::span<const dumps::Wait> waits) {
  Json all = Json::array();
  for (const dumps::Wait& wait : waits) {
    const dumps::ProcessGroup& group = job.group(wait.channel.group);
    const dumps::Op& op = *wait.waiting[0].op;
    const bool is_collective = wait.channel.direction == dumps::Direction::collective;
    Json sites = Json::array();
    for (const auto& [file, line, ranks] : dumps::sites_of(wait.waiting)) {
      sites.push_back({{"file", file}, {"line", line}, {"ranks", ranks}});
    }
    all.push_back({{"ranks", dumps::ranks_in(wait.waiting)},
                   {"op", op.call.name.empty() ? Json() : Json(op.call.name)},
                   {"sequence", is_collective ? Json(op.number) : Json()},
                   {"peer", is_collective ? Json() : Json(group.members[wait.channel.peer])},
                   {"group", group.name},
                   {"axis", group.axis.empty() ? Json() : Json(group.axis)},
                   {"awaited", wait.awaited},
                   {"without_dump", wait.unknown},
                   {"sites", sites}});
  }
  return all;
}

std::string waits_text(const dumps::DumpedJob& job, std::span<const dumps::Wait> waits) {
  const std::string read =
      fmt::format("Read {} of a job of {}", format_count(std::ssize(job.dumps), "dump"),
                  format_count(job.world_size, "rank"));
  if (waits.empty()) return read + ": no op is pending in them.\n";
  std::vector<Row> rows{{"waiting", "in", "for"}};
  for (const dumps::Wait& wait : waits.first(std::min(waits.size(), kMostWaitsShown))) {
    const std::vector<Rank>& lacking = wait.awaited.empty() ? wait.unknown : wait.awaited;
    rows.push_back({format_ranks(dumps::ranks_in(wait.waiting)),
                    printable(dumps::describe_wait(job, wait)),
                    !wait.differing.empty() ? "a matching op"
                    : lacking.empty()       ? "the op to finish"
                                            : format_ranks(lacking)});
  }
  const int64_t more = std::ssize(waits) - (std::ssize(rows) - 1);
  return fmt::format(
      "{}.\n\n{}{}", read, table(rows, "lll"),
      more > 0 ? fmt::format("  and {} more; `--format json` lists them all\n", format_count(more))
               : "");
}

}  // namespace

Output hang_command(const std::string& dumps, const Plan* plan) {
  std::optional<Mesh> mesh;
  if (plan != nullptr) mesh.emplace(layout_for_script(*plan));
  const dumps::DumpedJob job = dumps::read_job(dumps, mesh ? &*mesh : nullptr);
  const std::vector<dumps::Wait> waits = dumps::find_waits(job);
  Json json{{"world_size", job.world_size},
            {"dumps", job.dumps.size()},
            {"without_dump", dumps::ranks_without_dump(job)},
            {"waits", waits_json(job, waits)}};
  if (plan != nullptr) json["layout"] = layout_keys(layout_for_script(*plan), plan->layout);
  return {.json = json,
          .text = waits_text(job, waits),
          .diagnostics = dumps::diagnose(job, waits),
          .is_anonymous = true};
}

}  // namespace meshwright::cli
