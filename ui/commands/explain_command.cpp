#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/files.h"
#include "planner/base/quantity.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/lower/lower.h"
#include "planner/nn/inventory.h"
#include "planner/plan/resolve.h"
#include "ui/commands/commands.h"
#include "ui/commands/cost_output.h"
#include "ui/commands/explanation_output.h"
#include "ui/commands/serving_output.h"
#include "ui/report/breakdown.h"
#include "ui/report/page.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

std::optional<double> latency_of(const Job& job, const Explanation& explanation) {
  if (job.workload.steps == 0) return std::nullopt;
  return explanation.cost.latency(job.workload.steps);
}

/// The lines under the table of time.
std::string notes_text(const Plan& plan, const Job& job, const Explanation& explanation) {
  std::string text = fmt::format("  {}\n  {}\n", range_text(plan, job.layout, explanation.cost),
                                 rates_text(plan, job.layout, explanation.cost));
  if (const auto latency = latency_of(job, explanation)) {
    text += fmt::format("  Latency: {} for {}{}.\n", seconds(*latency),
                        format_count(job.workload.steps, "step"),
                        explanation.cost.other_parts > 0 ? " and the other parts" : "");
  }
  if (explanation.time_correction != 1) {
    text += fmt::format("  Measured runs multiply these times by {:.3g}.\n",
                        explanation.time_correction);
  }
  for (const Traffic& traffic : explanation.traffic) {
    const auto& factors = plan.cluster.value().traffic_factors;
    const auto factor = factors.find(traffic.group);
    if (factor == factors.end() || std::abs(factor->second - 1) < 0.05) continue;
    text += fmt::format("  They multiply the traffic of {} by a further {:.3g}.\n",
                        name_of(traffic.group), factor->second);
  }
  return text;
}

std::vector<int64_t> layers_by_stage(const Layout& layout) {
  std::vector<int64_t> layers(layout.pp());
  for (int64_t place = 0; const int64_t count : layout.stage_layers) {
    layers[stage_at(layout.schedule, layout.pp(), place++)] += count;
  }
  return layers;
}

std::string parts_text(const Job& job, const Explanation& explanation) {
  const std::vector<Row> rows = report::part_rows(explanation);
  if (rows.empty()) return "";
  return fmt::format("Parts:\n{}  {}\n\n", table(rows, "lrrrr"),
                     fmt::join(report::part_notes(explanation, job.workload), "\n  "));
}

/// A program's text is read back, so this goes to standard error.
Diagnostics parts_left_out(const Model& model) {
  if (!model.has_costed_parts()) return {};
  return {{"shape.not_modelled", "model",
           fmt::format("the program is one step of the transformer, without {}",
                       costed_part_names(model)),
           "`explain` of the plan costs those too", Severity::warning}};
}

std::string host_text(const HostMemory& host, const Cluster& cluster) {
  if (host.bytes == 0) return "";
  return fmt::format("\nHost: offload keeps {} in the fullest node's {}{}, so it {}.\n",
                     bytes(host.bytes), bytes(host.available),
                     cluster.host_memory ? "" : " (assumed; set cluster.host_memory)",
                     host.fits() ? "fits" : "DOES NOT FIT");
}

Json json_of(const Plan& plan, const Job& job, const Explanation& explanation) {
  Json json{{"parameters", count_all_parameters(job.model)}};
  for (const PartCost& part : explanation.parts) {
    Json& own = json["parts"][std::string(part.name)];
    own = {{"parameters", part.parameters},
           {"time_s", part.seconds},
           {"memory_bytes", whole(part.memory)},
           {"weights_bytes", whole(part.weights)},
           {"only_costed", part.is_only_costed}};
    if (part.flops > 0) own["flops"] = part.flops;
  }
  json.update(explanation_json(plan, job.layout, explanation));
  if (const auto latency = latency_of(job, explanation)) json["latency_s"] = *latency;
  return json;
}

}  // namespace

Output explain_command(const Plan& plan, const ExplainOptions& options) {
  if (options.program) {
    Output output = program_text_output(lower(resolve_job(plan)));
    output.diagnostics = parts_left_out(plan.model.value());
    return output;
  }
  const Job job = resolve_job(plan, Needs::job_and_cluster);
  const Explanation explanation = explain(job, plan.cluster.value());
  if (!options.html.empty()) write_file(options.html, report::page_of(plan));
  if (!options.trace.empty()) {
    write_file(options.trace, chrome_trace(timeline_of(job, plan.cluster.value())));
  }
  return {
      json_of(plan, job, explanation),
      fmt::format("{}as {}\n\n{}{}\n{}{}{}",
                  describe_job(job.model, job.workload, plan.cluster, job.runtime.matmul_dtype),
                  describe_layout(job.layout),
                  serving_text(explanation.cost, job) + time_text(explanation),
                  notes_text(plan, job, explanation), parts_text(job, explanation),
                  memory_text(explanation, layers_by_stage(job.layout), job.workload.extra_memory),
                  host_text(explanation.cost.host, plan.cluster.value())),
      explanation.warnings};
}

}  // namespace meshwright::cli
