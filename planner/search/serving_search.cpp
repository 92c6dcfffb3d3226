#include "planner/search/serving_search.h"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/base/quantity.h"
#include "planner/cost/cached/serving_cost.h"
#include "planner/job/describe_layout.h"
#include "planner/plan/divisibility.h"
#include "planner/plan/resolve.h"
#include "planner/search/candidates.h"
#include "planner/search/memory_budget.h"
#include "planner/search/search_rules.h"

namespace meshwright {
namespace {

/// Experts lie over `tp` or over a whole stage, and are either shared out or each split.
void add_expert_trials(const Plan& plan, PartialLayout trial, Trials& trials) {
  const PartialLayout& written = plan.layout;
  if (!routes_tokens(plan.model.value()) || (written.ep && written.etp)) {
    trials.push_back(std::move(trial));
    return;
  }
  const int64_t tp = trial.degrees[Axis::tp].value();
  const int64_t stage = tp * trial.dp.value();
  std::vector<std::pair<int64_t, int64_t>> grids;
  for (const int64_t ranks : {tp, stage}) {
    const int64_t rest = std::max<int64_t>(1, ranks / written.ep.value_or(written.etp.value_or(1)));
    grids.emplace_back(written.ep.value_or(rest), written.etp.value_or(written.ep ? rest : 1));
    if (!written.ep && !written.etp) grids.emplace_back(1, ranks);
  }
  std::ranges::sort(grids);
  grids.erase(std::ranges::unique(grids).begin(), grids.end());
  for (const auto& [ep, etp] : grids) {
    if (ep > plan.model.value().backbone().experts.count) continue;
    trial.ep = ep;
    trial.etp = etp;
    trials.push_back(trial);
  }
}

Trials serving_trials(const Plan& plan) {
  const PartialLayout& written = plan.layout;
  const Part& part = plan.model.value().backbone();
  const int64_t gpus = plan.cluster.value().gpus;
  Trials trials;
  PartialLayout trial = written;
  for (const int64_t pp : fixed_or(written.degrees[Axis::pp], divisors(gpus))) {
    if (gpus % pp != 0 || (pp > part.layers && !written.degrees[Axis::pp])) continue;
    for (const int64_t tp : fixed_or(written.degrees[Axis::tp], divisors(gpus / pp))) {
      const int64_t dp = gpus / pp / tp;
      if (pp * tp * dp != gpus || written.dp.value_or(dp) != dp) continue;
      trial.degrees[Axis::pp] = pp;
      trial.degrees[Axis::tp] = tp;
      trial.dp = dp;
      add_expert_trials(plan, trial, trials);
    }
  }
  return trials;
}

/// Those that pass the rules. `nearest` gets the faults of the one that has the fewest.
std::vector<Layout> serving_layouts(const Plan& plan, Diagnostics& nearest) {
  const SearchRules rules(plan);
  std::vector<Layout> layouts;
  for (const PartialLayout& trial : serving_trials(plan)) {
    Diagnostics faults;
    auto layout = resolve_layout(trial, plan.model, plan.workload, faults);
    const auto passes = [&](RulePart part) { return rules.allows(layout.value(), part, &faults); };
    if (layout && std::ranges::all_of(every<RulePart>(), passes) &&
        meets_expectations(plan, *layout)) {
      layouts.push_back(std::move(*layout));
    } else if (!faults.empty() && (nearest.empty() || faults.size() < nearest.size())) {
      nearest = std::move(faults);
    }
  }
  return layouts;
}

/// Leaves out what does not fit. Throws if that is everything.
void keep_fitting(const Plan& plan, std::vector<RankedLayout>& costed) {
  const MemoryBudget budget(plan);
  const RankedLayout smallest = std::ranges::min(
      costed, {}, [](const RankedLayout& each) { return each.cost.memory.reserved; });
  int64_t most = 0;
  for (const RankedLayout& each : costed) {
    most = std::max(most, each.cost.serving.value().max_requests);
  }
  std::erase_if(costed,
                [&](const RankedLayout& each) { return budget.excess(each.cost.memory) > 0; });
  if (!costed.empty()) return;

  const Memory& memory = smallest.cost.memory;
  const bool is_capped = memory.fits();
  throw Failure(Diagnostic{
      "memory.nothing_fits", is_capped ? "expect.max_memory" : "cluster",
      fmt::format("no layout fits: the smallest ({}) reserves {}, and {} {}",
                  describe_layout(smallest.layout),
                  format_quantity(memory.reserved, Dimension::bytes),
                  is_capped ? "`max_memory` is" : "a GPU has",
                  format_quantity(is_capped ? budget.cap() : memory.available, Dimension::bytes)),
      is_capped  ? "raise `max_memory`, or serve fewer requests at once"
      : most > 0 ? fmt::format("lower `global_batch` to {}, or use more GPUs", most)
                 : "use more GPUs, a smaller `runtime.weight_dtype`, or shorter requests"});
}

/// Leaves out the layouts whose `figure` is past the limit of that key. Throws if all are.
void keep_within(const Expect& expect, std::string_view key, std::optional<double> limit,
                 const std::function<double(const Cost&)>& figure,
                 std::vector<RankedLayout>& costed) {
  const std::string rule = fmt::format("expect.{}", key);
  if (!limit || expect.ignores({rule})) return;
  const bool is_share = key == "min_mfu";
  const auto excess = [&](const RankedLayout& each) {
    return (is_share ? -1 : 1) * (figure(each.cost) - *limit);
  };
  const auto shown = [&](double value) {
    return is_share ? fmt::format("{:.1f}%", 100 * value)
                    : format_quantity(value, Dimension::seconds);
  };
  if (const RankedLayout& best = *std::ranges::min_element(costed, {}, excess); excess(best) > 0) {
    throw Failure(Diagnostic{
        rule, rule,
        fmt::format("`{}` is {}, and of the layouts that meet the limits before it, the nearest "
                    "({}) has {}",
                    key, shown(*limit), describe_layout(best.layout), shown(figure(best.cost))),
        "relax it, change `global_batch` or the cluster, or fix fewer keys of `layout`"});
  }
  std::erase_if(costed, [&](const RankedLayout& each) { return excess(each) > 0; });
}

void keep_within_limits(const Expect& expect, std::vector<RankedLayout>& costed) {
  const auto prefill = [](const Cost& cost) { return cost.serving.value().prefill; };
  const auto step = [](const Cost& cost) { return cost.time.step; };
  keep_within(expect, "max_prefill", expect.max_prefill, prefill, costed);
  keep_within(expect, "max_tpot", expect.max_tpot, step, costed);
  keep_within(expect, "max_step_time", expect.max_step_time, step, costed);
  keep_within(expect, "min_mfu", expect.min_mfu, &Cost::mfu, costed);
}

}  // namespace

Ranking search_serving(const Plan& plan, const SearchOptions& options) {
  Diagnostics nearest;
  const std::vector<Layout> layouts = serving_layouts(plan, nearest);
  std::vector<RankedLayout> costed;
  for (size_t done = 0; done < layouts.size(); ++done) {
    if (options.stop.stop_requested()) return {.was_stopped = true};
    const Layout& layout = layouts[done];
    if (Diagnostics faults = options.faults_of ? options.faults_of(layout) : Diagnostics{};
        !faults.empty()) {
      nearest = std::move(faults);
      continue;
    }
    const Cluster& cluster = plan.cluster.value();
    costed.push_back({layout, explain_serving({recipe_of(plan), layout}, cluster).cost});
    if (options.progress) {
      options.progress(static_cast<double>(done + 1) / static_cast<double>(layouts.size()));
    }
  }
  if (costed.empty()) throw no_layout(plan, nearest);

  Ranking ranking{std::ssize(layouts), std::ssize(costed)};
  keep_fitting(plan, costed);
  keep_within_limits(plan.expect, costed);
  std::ranges::stable_sort(costed, std::greater{},
                           [](const RankedLayout& each) { return each.cost.tokens_per_second; });
  const auto roomy = std::ranges::find(
      costed, Verdict::fits, [](const RankedLayout& each) { return each.cost.verdict(); });
  if (roomy != costed.end()) std::rotate(costed.begin(), roomy, roomy + 1);
  for (const RankedLayout& each : costed) {
    if (std::ssize(ranking.layouts) < options.top) ranking.layouts.push_back(each);
    if (ranking.front.empty() ||
        each.cost.memory.reserved < ranking.front.back().cost.memory.reserved) {
      ranking.front.push_back(each);
    }
  }
  return ranking;
}

}  // namespace meshwright
