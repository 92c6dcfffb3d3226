#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/files.h"
#include "planner/base/quantity.h"
#include "planner/cost/cached/time_range.h"
#include "planner/plan/divisibility.h"
#include "planner/plan/resolve_pipeline.h"
#include "planner/plan/write_plan.h"
#include "planner/search/fewer_gpus.h"
#include "planner/search/margin.h"
#include "ui/commands/commands.h"
#include "ui/commands/cost_output.h"
#include "ui/commands/progress.h"
#include "ui/commands/serving_output.h"
#include "ui/commands/sizes_output.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

std::string layout_text(const Plan& plan, const RankedLayout& ranked) {
  std::string text = describe_layout(ranked.layout);
  const std::vector<int64_t>& counts = ranked.layout.stage_layers;
  if (counts != balanced_stages(plan.model.value().backbone().layers, std::ssize(counts))) {
    text += fmt::format(", first {0} {1}, last {0} {2}",
                        std::ssize(counts) > ranked.layout.pp() ? "chunk" : "stage",
                        format_count(counts.front(), "layer"), counts.back());
  }
  return text + (ranked.cost.verdict() == Verdict::tight ? ", TIGHT memory" : "");
}

std::string table_of(const Plan& plan, const std::vector<RankedLayout>& layouts, bool numbered) {
  const bool has_latency = plan.workload.steps > 0 && plan.model.value().has_costed_parts();
  const bool has_stages =
      std::ranges::any_of(layouts, [](const RankedLayout& each) { return each.layout.pp() > 1; });
  std::vector<Row> rows{{}};
  for (const RankedLayout& ranked : layouts) {
    const Cost& cost = ranked.cost;
    const StepTime& time = cost.time;
    const auto share = [&](double part) { return fmt::format("{:.0f}%", 100 * part / time.step); };
    Row row;
    const auto add = [&](const char* heading, std::string cell) {
      if (rows.size() == 1) rows.front().emplace_back(heading);
      row.push_back(std::move(cell));
    };
    add(numbered ? "#" : " ", numbered ? fmt::to_string(rows.size()) : "");
    if (has_latency) add("latency", seconds(cost.latency(plan.workload.steps)));
    add("step", seconds(time.step));
    add("MFU", percent(cost.mfu));
    add("memory", bytes(cost.memory.reserved));
    add("comm", share(std::max(0.0, time.step - time.compute - time.bubble)));
    if (has_stages) add("bubble", share(time.bubble));
    add("layout, outermost axis first", layout_text(plan, ranked));
    rows.push_back(std::move(row));
  }
  return table(rows, std::string(rows.front().size() - 1, 'r') + "w");
}

std::string part_name(const Saving& saving) {
  if (saving.part == Saving::waiting) return waiting_for(name_of(saving.group));
  return saving.part == Saving::compute ? "compute" : "bubble";
}

/// Parts under a fifth of the largest do not help to tell two layouts apart.
std::string margin_text(const StepTime& first, const StepTime& second) {
  if (second.step == first.step) return "1 and 2 take the same time.\n";
  const std::vector<Saving> savings = savings_of(first, second);
  const double least = std::max(savings.front().seconds, -savings.back().seconds) / 5;
  std::vector<std::string> parts;
  for (const Saving& each : savings) {
    if (std::abs(each.seconds) < least) continue;
    parts.push_back(fmt::format("{} {} on {}", seconds(std::abs(each.seconds)),
                                each.seconds > 0 ? "less" : "more", part_name(each)));
  }
  return fmt::format("1 beats 2 by {} a step ({}): it spends {}.\n",
                     seconds(second.step - first.step), percent(1 - first.step / second.step),
                     fmt::join(parts, ", "));
}

/// Of pipelines, whose other parts may decide.
std::string margin_text(const Cost& first, const Cost& second, int64_t steps) {
  const double in_parts = second.other_parts - first.other_parts;
  const double all = second.latency(steps) - first.latency(steps);
  if (steps == 0 || 2 * in_parts <= all) return margin_text(first.time, second.time);
  return fmt::format("1 beats 2 by {} ({}): it spends {} less outside the steps.\n", seconds(all),
                     percent(all / second.latency(steps)), seconds(in_parts));
}

/// The first may be the slower of the two.
std::string choice_text(const RankedLayout& first, const RankedLayout& second, int64_t steps) {
  const double gain = 1 - second.cost.ranked_seconds() / first.cost.ranked_seconds();
  if (gain <= 0) return margin_text(first.cost, second.cost, steps);
  if (second.cost.verdict() == Verdict::tight) {
    return fmt::format("2 is {} faster than 1, but may run out of memory.\n", percent(gain));
  }
  const bool is_simpler = complexity_of(first.layout) < complexity_of(second.layout);
  return fmt::format("1 ties with 2, which is {} faster, and comes first because it {}.\n",
                     percent(gain), is_simpler ? "is simpler" : "has more room");
}

/// The share by which the first layout's time is typically off. Half of a normal distribution lies
/// within 0.53 of the range that holds four fifths.
double likely_error(const Plan& plan, const RankedLayout& first) {
  const StepTime& time = first.cost.time;
  return 0.53 * (time_range(time, plan.workload.kind, first.layout, plan.cluster.value()).high /
                     time.step -
                 1);
}

std::string error_text(const Plan& plan, const std::vector<RankedLayout>& layouts) {
  const auto& [layout, cost] = layouts.front();
  const double slowest = (1 + likely_error(plan, layouts.front())) * cost.ranked_seconds();
  const int64_t close = std::ranges::count_if(
      layouts, [&](const RankedLayout& each) { return each.cost.ranked_seconds() <= slowest; });
  return fmt::format(
      "{}\n{}", range_text(plan, layout, cost),
      close > 1
          ? fmt::format(
                "Any of the first {0} may be the fastest; `meshwright run --top {0}` times them.\n",
                close)
          : "");
}

std::string text_of(const Plan& plan, const Ranking& ranking) {
  const std::vector<RankedLayout>& layouts = ranking.layouts;
  const Cost& best = layouts.front().cost;
  const int64_t steps = plan.workload.steps;
  if (best.serving) {
    return fmt::format(
        "{}\n{}",
        describe_job(plan.model.value(), plan.workload, plan.cluster, plan.runtime.matmul_dtype),
        serving_ranking_text(ranking));
  }
  std::string text = fmt::format(
      "{}\n{}\n",
      describe_job(plan.model.value(), plan.workload, plan.cluster, plan.runtime.matmul_dtype),
      table_of(plan, layouts, true));
  std::vector<RankedLayout> smaller = ranking.front;
  std::erase_if(smaller, [&](const RankedLayout& each) {
    return std::ranges::any_of(layouts, [&](const RankedLayout& listed) {
      return describe_layout(listed.layout) == describe_layout(each.layout);
    });
  });
  if (!smaller.empty())
    text += fmt::format("The fastest in less memory:\n{}\n", table_of(plan, smaller, false));
  if (const auto& runs = plan.cluster.value().measured; runs && !runs->empty())
    text += "The times are corrected by the runs under `measured`.\n";
  if (layouts.size() > 1) text += choice_text(layouts[0], layouts[1], steps);
  text += error_text(plan, layouts);
  if (routes_tokens(plan.model.value()) && layouts.front().layout.ep == 1 && !plan.layout.ep &&
      layouts.front().layout.ranks_per_stage() > 1 &&
      plan.runtime.ep_dispatch == ExpertDispatch::all_to_all && !plan.runtime.overlap_ep) {
    text +=
        "`ep` is costed as plain all-to-alls. If your stack has more, set `runtime.ep_dispatch` or "
        "`overlap_ep`.\n";
  }
  return text +
         fmt::format(
             "Searched {}. Memory is what PyTorch reserves on the fullest GPU, of {} free.\n"
             "The first {}. {}\n",
             format_count(ranking.candidates, "layout"), bytes(best.memory.available),
             steps > 0 ? fmt::format("takes {} for all its steps{}", seconds(best.latency(steps)),
                                     best.other_parts > 0 ? " and the other parts" : "")
                       : fmt::format("makes {} tokens a second", magnitude(best.tokens_per_second)),
             rates_text(plan, layouts.front().layout, best));
}

Json plans_json(const Plan& plan, const std::vector<RankedLayout>& layouts) {
  Json all = Json::array();
  for (const auto& [layout, cost] : layouts) {
    all.push_back({{"layout", layout_keys(layout, plan.layout)}});
    all.back().update(cost_json(plan, layout, cost));
    if (const int64_t steps = plan.workload.steps; steps > 0) {
      all.back()["latency_s"] = cost.latency(steps);
    }
  }
  return all;
}

Json json_of(const Plan& plan, const Ranking& ranking) {
  const std::vector<RankedLayout>& layouts = ranking.layouts;
  Json json{{"candidates", ranking.candidates},
            {"costed", ranking.costed},
            {"plans", plans_json(plan, layouts)},
            {"pareto", plans_json(plan, ranking.front)},
            {"likely_error", likely_error(plan, layouts.front())},
            {"savings_s", Json::object()}};
  if (layouts.size() == 1) return json;
  for (const Saving& saving : savings_of(layouts[0].cost.time, layouts[1].cost.time)) {
    const bool waits = saving.part == Saving::waiting;
    json["savings_s"][waits ? std::string(name_of(saving.group)) : part_name(saving)] =
        saving.seconds;
  }
  return json;
}

void note_fewer_gpus(const Plan& plan, const Cost& best, const SearchOptions& search,
                     Output& output) {
  const auto fewer = faster_on_fewer(plan, best, search);
  if (!fewer) return;
  output.json["fewer_gpus"] = plans_json(plan, {*fewer}).front();
  output.json["fewer_gpus"]["gpus"] = fewer->layout.world_size();
  output.text += fmt::format("On only {} a step would be faster: {}, as {}.\n",
                             format_count(fewer->layout.world_size(), "GPU"),
                             seconds(fewer->cost.time.step), describe_layout(fewer->layout));
}

/// A size on which nothing fits is a finding, unless that is so for all.
std::vector<SizeRanking> rank_sizes(const Plan& plan, const SearchOptions& options,
                                    Progress& progress) {
  std::vector<SizeRanking> sizes;
  for (size_t i = 0; i < plan.sizes.size(); ++i) {
    SearchOptions search = options;
    search.progress = [&](double share) {
      progress.update((static_cast<double>(i) + share) / static_cast<double>(plan.sizes.size()));
    };
    SizeRanking& size = sizes.emplace_back(SizeRanking{at_size(plan, i)});
    try {
      size.ranking = search_as_wired(size.plan, search);
    } catch (const Failure& failure) {
      size.faults = failure.diagnostics();
    }
  }
  if (std::ranges::none_of(sizes, &SizeRanking::has_layout)) throw Failure(sizes.back().faults);
  return sizes;
}

void write_first(const Plan& plan, const Ranking& ranking, const std::string& path,
                 Output& output) {
  if (path.empty()) return;
  write_file(path, complete_plan_text(plan, ranking.layouts.front().layout,
                                      std::filesystem::path(path).parent_path()));
  output.text += fmt::format("Wrote it to {}.\n", printable(path));
}

/// The usual report is of the first size that has a layout.
Output plan_sizes(const Plan& plan, const PlanOptions& options) {
  Progress progress("searching");
  const std::vector<SizeRanking> sizes = rank_sizes(plan, options.search, progress);
  const SizeRanking& first = *std::ranges::find_if(sizes, &SizeRanking::has_layout);
  Output output{.json = json_of(first.plan, first.ranking),
                .text = text_of(first.plan, first.ranking)};
  write_first(first.plan, first.ranking, options.output, output);
  output.text += "\n" + sizes_text(sizes);
  for (const SizeRanking& size : sizes) {
    Json own{{"gpus", size.plan.cluster.value().gpus},
             {"plans", plans_json(size.plan, size.ranking.layouts)}};
    if (size.has_layout()) own["efficiency"] = scaling_efficiency(first, size);
    if (!size.has_layout()) own["why_none"] = size.faults.front().message;
    output.json["sizes"].push_back(std::move(own));
  }
  return output;
}

}  // namespace

Output plan_command(const Plan& written, const PlanOptions& options) {
  const Plan plan = options.ignores_layout ? without_layout(written) : written;
  if (!plan.sizes.empty()) return plan_sizes(plan, options);
  Progress progress("searching");
  SearchOptions search = options.search;
  search.progress = [&](double share) { progress.update(share); };
  const Ranking ranking = search_as_wired(plan, search);
  Output output{.json = json_of(plan, ranking), .text = text_of(plan, ranking)};
  write_first(plan, ranking, options.output, output);
  note_fewer_gpus(plan, ranking.layouts.front().cost, options.search, output);
  return output;
}

}  // namespace meshwright::cli
