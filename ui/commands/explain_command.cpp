#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/files.h"
#include "planner/base/quantity.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/lower/lower.h"
#include "planner/nn/inventory.h"
#include "planner/plan/resolve.h"
#include "planner/plan/write_plan.h"
#include "ui/commands/commands.h"
#include "ui/report/page.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

constexpr size_t kMostStagesShown = 16;

std::string time_text(const Job& job, const Explanation& explanation) {
  const StepTime& time = explanation.cost.time;
  std::vector<Row> rows{{"", "time", "share", "ranks", "link", "sent", "busy"}};
  const auto add = [&](std::string_view name, double part) -> Row& {
    return rows.emplace_back(Row{std::string(name), seconds(part), percent(part / time.step)});
  };
  add("compute", time.compute - time.launching);
  if (time.launching > 0) add("waiting for the host", time.launching);
  for (const Traffic& traffic : explanation.traffic) {
    Row& row =
        add(fmt::format("waiting for {}", name_of(traffic.group)), time.exposed[traffic.group]);
    row.insert(row.end(), {fmt::to_string(traffic.members), std::string(name_of(traffic.farthest)),
                           bytes(traffic.bytes), seconds(traffic.seconds)});
  }
  if (job.layout.pp() > 1) add("pipeline bubble", time.bubble);
  if (explanation.traffic.empty()) rows.front().resize(3);
  return fmt::format(
      "Step: {}, {} MFU, {} tokens a second{}\n{}", seconds(time.step),
      percent(explanation.cost.mfu), magnitude(explanation.cost.tokens_per_second),
      job.layout.pp() > 1 ? fmt::format(". On the busiest stage, {}:", time.stage) : "",
      table(rows, "lrrrlrr"));
}

EnumTable<Medium, double> bytes_by_link(const Explanation& explanation) {
  EnumTable<Medium, double> sent;
  for (const Traffic& traffic : explanation.traffic) {
    for (const Medium link : every<Medium>()) sent[link] += traffic.bytes_by_link[link];
  }
  return sent;
}

std::optional<double> latency_of(const Job& job, const Explanation& explanation) {
  if (job.workload.steps == 0) return std::nullopt;
  return explanation.cost.time.step * static_cast<double>(job.workload.steps);
}

/// The lines under the table of time.
std::string notes_text(const Job& job, const Explanation& explanation) {
  std::vector<std::string> links;
  const auto sent = bytes_by_link(explanation);
  for (const Medium link : every<Medium>()) {
    if (sent[link] > 0) links.push_back(fmt::format("{} {}", name_of(link), bytes(sent[link])));
  }
  std::string text;
  if (!links.empty()) text += fmt::format("  A rank sends over {}.\n", fmt::join(links, ", "));
  if (const auto latency = latency_of(job, explanation)) {
    text += fmt::format("  Latency: {} for {}.\n", seconds(*latency),
                        format_count(job.workload.steps, "step"));
  }
  if (explanation.time_correction != 1) {
    text += fmt::format("  Measured runs multiply these times by {:.3g}.\n",
                        explanation.time_correction);
  }
  return text;
}

std::string memory_text(const Job& job, const Explanation& explanation) {
  const Memory& worst = explanation.cost.memory;
  const auto& stages = explanation.stages;
  std::vector<Row> rows{{"stage", "layers", "weights", "gradients", "optimizer", "activations",
                         "allocated", "reserved"}};
  for (const Memory& memory : stages) {
    const bool at_an_end = memory.stage < 2 || memory.stage + 2 >= std::ssize(stages);
    if (stages.size() > kMostStagesShown && !at_an_end && memory.stage != worst.stage) {
      if (rows.back().size() > 1) rows.push_back({"..."});
      continue;
    }
    Row& row = rows.emplace_back(
        Row{fmt::to_string(memory.stage), fmt::to_string(job.layout.stage_layers[memory.stage])});
    for (const double part : memory.by_use.values) row.push_back(bytes(part));
    row.insert(row.end(), {bytes(memory.allocated), bytes(memory.reserved)});
  }
  const double extra = job.workload.extra_memory;
  return fmt::format(
      "Memory: {} reserved of {} free, so it {}{}. At each stage's peak:\n{}{}",
      bytes(worst.reserved), bytes(worst.available), worst.fits() ? "fits" : "DOES NOT FIT",
      explanation.cost.host.bytes > 0 ? " the GPU" : "", table(rows, "rrrrrrrr"),
      extra > 0 ? fmt::format("  Both totals include {} of extra_memory.\n", bytes(extra)) : "");
}

std::string host_text(const HostMemory& host, const Cluster& cluster) {
  if (host.bytes == 0) return "";
  return fmt::format("\nHost: offload keeps {} in the fullest node's {}{}, so it {}.\n",
                     bytes(host.bytes), bytes(host.available),
                     cluster.host_memory ? "" : " (assumed; set cluster.host_memory)",
                     host.fits() ? "fits" : "DOES NOT FIT");
}

Json json_of(const Plan& plan, const Job& job, const Explanation& explanation) {
  const Cost& cost = explanation.cost;
  Json json{{"parameters", count_parameters(job.model)},
            {"world_size", job.layout.world_size()},
            {"layout", layout_keys(job.layout, plan.layout)},
            {"step_time_s", cost.time.step},
            {"mfu", cost.mfu},
            {"tokens_per_s", cost.tokens_per_second},
            {"memory_bytes", whole(cost.memory.allocated)},
            {"reserved_bytes", whole(cost.memory.reserved)},
            {"available_bytes", whole(cost.memory.available)},
            {"host_bytes", whole(cost.host.bytes)},
            {"host_available_bytes", whole(cost.host.available)},
            {"host_memory_assumed", !plan.cluster.value().host_memory},
            {"fits", cost.fits()},
            {"time",
             {{"stage", cost.time.stage},
              {"compute_s", cost.time.compute},
              {"launching_s", cost.time.launching},
              {"bubble_s", cost.time.bubble},
              {"groups", Json::object()}}}};
  for (const Traffic& traffic : explanation.traffic) {
    json["time"]["groups"][name_of(traffic.group)] = {
        {"exposed_s", cost.time.exposed[traffic.group]},
        {"busy_s", traffic.seconds},
        {"sent_bytes", whole(traffic.bytes)},
        {"link", name_of(traffic.farthest)}};
  }
  if (const auto latency = latency_of(job, explanation)) json["latency_s"] = *latency;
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

}  // namespace

Output explain_command(const Plan& plan, const ExplainOptions& options) {
  if (options.program) return program_text_output(lower(resolve_job(plan)));
  const Job job = resolve_job(plan, Needs::job_and_cluster);
  const Explanation explanation = explain(job, plan.cluster.value());
  if (!options.html.empty()) write_file(options.html, report::page_of(plan));
  if (!options.trace.empty()) {
    write_file(options.trace, chrome_trace(timeline_of(job, plan.cluster.value())));
  }
  return {json_of(plan, job, explanation),
          fmt::format("{}as {}\n\n{}{}\n{}{}", describe_job(job.model, job.workload, plan.cluster),
                      describe_layout(job.layout), time_text(job, explanation),
                      notes_text(job, explanation), memory_text(job, explanation),
                      host_text(explanation.cost.host, plan.cluster.value())),
          explanation.warnings};
}

}  // namespace meshwright::cli
