#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/files.h"
#include "planner/base/quantity.h"
#include "planner/plan/resolve_pipeline.h"
#include "planner/plan/write_plan.h"
#include "planner/search/margin.h"
#include "ui/commands/commands.h"
#include "ui/commands/progress.h"
#include "ui/commands/serving_output.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

std::string options_text(const Plan& plan, const Layout& layout) {
  std::vector<std::string> options = describe_options(layout);
  const std::vector<int64_t>& counts = layout.stage_layers;
  if (counts != balanced_stages(plan.model.value().backbone().layers, std::ssize(counts))) {
    options.push_back(fmt::format("ends of {} and {} layers", counts.front(), counts.back()));
  }
  return fmt::to_string(fmt::join(options, ", "));
}

/// The last column is left out if it is empty.
std::string table_of(const Plan& plan, const std::vector<RankedLayout>& layouts, bool numbered) {
  std::vector<Row> rows{{numbered ? "#" : "", "mesh, outermost first", "zero", "micro-batches",
                         "step", "MFU", "memory", "compute", "comm", "bubble", ""}};
  for (const auto& [layout, cost] : layouts) {
    const StepTime& time = cost.time;
    const auto share = [&](double part) { return fmt::format("{:.0f}%", 100 * part / time.step); };
    rows.push_back({numbered ? fmt::to_string(rows.size()) : "", describe_mesh(layout),
                    fmt::to_string(layout.zero),
                    fmt::format("{} × {}", layout.num_micro_batches, layout.micro_batch_size),
                    seconds(time.step), percent(cost.mfu), bytes(cost.memory.reserved),
                    share(time.compute),
                    share(std::max(0.0, time.step - time.compute - time.bubble)),
                    share(time.bubble), options_text(plan, layout)});
    if (!rows.back().back().empty()) rows.front().back() = "with";
  }
  if (plan.workload.steps == 0 || !plan.model.value().has_costed_parts()) {
    return table(rows, "rlrrrrrrrrl");
  }
  constexpr int kStepColumn = 4;
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i].insert(rows[i].begin() + kStepColumn,
                   i == 0 ? "latency" : seconds(layouts[i - 1].cost.latency(plan.workload.steps)));
  }
  return table(rows, "rlrrrrrrrrrl");
}

std::string part_name(const Saving& saving) {
  if (saving.part == Saving::waiting) return fmt::format("waiting for {}", name_of(saving.group));
  return saving.part == Saving::compute ? "compute" : "bubble";
}

/// The largest gain and the largest loss are enough to tell two layouts apart.
std::string margin_text(const StepTime& first, const StepTime& second) {
  const std::vector<Saving> savings = savings_of(first, second);
  if (second.step == first.step) return "1 and 2 take the same time.\n";
  const Saving& loss = savings.back();
  return fmt::format(
      "1 beats 2 by {} ({}): it spends {} less on {}{}.\n", seconds(second.step - first.step),
      percent(1 - first.step / second.step), seconds(savings.front().seconds),
      part_name(savings.front()),
      loss.seconds < 0 ? fmt::format(", and {} more on {}", seconds(-loss.seconds), part_name(loss))
                       : "");
}

/// Of pipelines, whose other parts may decide.
std::string margin_text(const Cost& first, const Cost& second, int64_t steps) {
  const double in_parts = second.other_parts - first.other_parts;
  const double all = second.latency(steps) - first.latency(steps);
  if (steps == 0 || 2 * in_parts <= all) return margin_text(first.time, second.time);
  return fmt::format("1 beats 2 by {} ({}): it spends {} less outside the steps.\n", seconds(all),
                     percent(all / second.latency(steps)), seconds(in_parts));
}

/// How many layouts the estimate cannot tell from the first.
int64_t count_close(const std::vector<RankedLayout>& layouts) {
  return std::ranges::count_if(layouts, [&](const RankedLayout& ranked) {
    return ranked.cost.ranked_seconds() <=
           (1 + kLikelyError) * layouts.front().cost.ranked_seconds();
  });
}

std::string error_text(const std::vector<RankedLayout>& layouts) {
  const int64_t close = count_close(layouts);
  return fmt::format(
      "A predicted time is typically {:.0f}% off{}.\n", 100 * kLikelyError,
      close > 1 ? fmt::format(", so any of the first {0} may be the fastest; `meshwright run "
                              "--top {0}` times them",
                              close)
                : "");
}

std::string text_of(const Plan& plan, const Ranking& ranking) {
  const std::vector<RankedLayout>& layouts = ranking.layouts;
  const Cost& best = layouts.front().cost;
  const int64_t steps = plan.workload.steps;
  if (best.serving) {
    return fmt::format("{}\n{}", describe_job(plan.model.value(), plan.workload, plan.cluster),
                       serving_ranking_text(ranking));
  }
  std::string text =
      fmt::format("{}\n{}\n", describe_job(plan.model.value(), plan.workload, plan.cluster),
                  table_of(plan, layouts, true));
  if (ranking.front.size() > 1) {
    text += fmt::format("The fastest in less memory:\n{}\n",
                        table_of(plan, {ranking.front.begin() + 1, ranking.front.end()}, false));
  }
  if (layouts.size() > 1) text += margin_text(best, layouts[1].cost, steps);
  text += error_text(layouts);
  return text +
         fmt::format(
             "Of {}, {} were costed. Memory is reserved, of {} free.\nThe best {}.\n",
             format_count(ranking.candidates, "candidate"), format_count(ranking.costed),
             bytes(best.memory.available),
             steps > 0
                 ? fmt::format("takes {} for all its steps{}", seconds(best.latency(steps)),
                               best.other_parts > 0 ? " and the other parts" : "")
                 : fmt::format("makes {} tokens a second", magnitude(best.tokens_per_second)));
}

Json plans_json(const Plan& plan, const std::vector<RankedLayout>& layouts) {
  Json all = Json::array();
  for (const auto& [layout, cost] : layouts) {
    all.push_back({{"layout", layout_keys(layout, plan.layout)},
                   {"step_time_s", cost.time.step},
                   {"memory_bytes", whole(cost.memory.allocated)},
                   {"reserved_bytes", whole(cost.memory.reserved)},
                   {"host_bytes", whole(cost.host.bytes)},
                   {"mfu", cost.mfu},
                   {"tokens_per_s", cost.tokens_per_second}});
    all.back().update(serving_json(cost, layout));
    if (const int64_t steps = plan.workload.steps; steps > 0) {
      all.back()["latency_s"] = cost.latency(steps);
    }
  }
  return all;
}

Json json_of(const Plan& plan, const Ranking& ranking) {
  const std::vector<RankedLayout>& layouts = ranking.layouts;
  Json json{{"candidates", ranking.candidates},   {"costed", ranking.costed},
            {"plans", plans_json(plan, layouts)}, {"pareto", plans_json(plan, ranking.front)},
            {"likely_error", kLikelyError},       {"savings_s", Json::object()}};
  if (layouts.size() == 1) return json;
  for (const Saving& saving : savings_of(layouts[0].cost.time, layouts[1].cost.time)) {
    const bool waits = saving.part == Saving::waiting;
    json["savings_s"][waits ? std::string(name_of(saving.group)) : part_name(saving)] =
        saving.seconds;
  }
  return json;
}

Plan without_layout(Plan plan) {
  plan.layout = {.framework = plan.layout.framework};
  std::erase_if(plan.lines, [](const auto& entry) { return entry.first.starts_with("layout."); });
  return plan;
}

}  // namespace

Output plan_command(const Plan& written, const PlanOptions& options) {
  const Plan plan = options.ignores_layout ? without_layout(written) : written;
  Progress progress("searching");
  SearchOptions search = options.search;
  search.progress = [&](double share) { progress.update(share); };
  const Ranking ranking = search_as_wired(plan, search);
  Output output{.json = json_of(plan, ranking), .text = text_of(plan, ranking)};
  if (!options.output.empty()) {
    write_file(options.output,
               complete_plan_text(plan, ranking.layouts.front().layout,
                                  std::filesystem::path(options.output).parent_path()));
    output.text += fmt::format("Wrote it to {}.\n", printable(options.output));
  }
  return output;
}

}  // namespace meshwright::cli
