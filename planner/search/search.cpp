#include "planner/search/search.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/job/describe_layout.h"
#include "planner/plan/resolve.h"
#include "planner/search/fits.h"
#include "planner/search/memory_budget.h"
#include "planner/search/remedies.h"
#include "planner/search/serving_search.h"
#include "planner/search/sweep.h"

namespace meshwright {
namespace {

/// Of the progress that is left to show. A wider sweep seldom follows.
constexpr double kOfSweep = 0.98;

/// A large cluster has tens of thousands beyond the usual limits, and all are slow.
constexpr size_t kMostWideMeshes = 100;

/// The faults of the layout that comes nearest to passing the rules.
Diagnostics why_no_layout(const Plan& plan) {
  const Candidates candidates = enumerate_candidates(plan, Breadth::wide);
  if (candidates.count() == 0) return candidates.nearest_miss;
  const MeshCandidates& mesh = candidates.meshes.front();
  Layout layout = mesh.batchings.front().front();
  set_mapping(layout, mesh.mappings.front());
  set_recompute(layout, candidates.recomputes.front());
  Diagnostics why;
  std::ignore = SearchRules(plan).allows(layout, RulePart::whole, &why);
  return why;
}

Failure nothing_fits(const Plan& plan, const Smallest& smallest, const SearchOptions& options) {
  const auto bytes = [](double value) { return format_quantity(value, Dimension::bytes); };
  const Cluster& cluster = plan.cluster.value();
  const Reservation& memory = smallest.memory;
  const double cap = MemoryBudget(plan).cap();
  const bool is_capped = smallest.fits_host && cap < memory.available;
  const double budget = std::min(cap, memory.available);
  std::vector<std::string> remedies = remedies_for(plan, options);
  if (is_capped && memory.fits()) remedies.emplace_back("raise `max_memory`");
  const std::string miss =
      smallest.fits_host
          ? fmt::format("reserves {}, which is {} more than the {} {}", bytes(memory.reserved),
                        bytes(memory.reserved - budget), bytes(budget),
                        is_capped ? "of `max_memory`" : "that a GPU has free")
          : fmt::format("keeps {} on a host, which is more than the {} that a node {}",
                        bytes(smallest.on_host), bytes(cluster.node_memory()),
                        cluster.host_memory ? "has" : "is assumed to have");
  return Failure(Diagnostic{"memory.nothing_fits", is_capped ? "expect.max_memory" : "cluster",
                            fmt::format("no layout fits: the smallest found ({}) {}",
                                        describe_layout(smallest.layout), miss),
                            remedies.empty() ? "use larger GPUs, or a shorter sequence"
                                             : fmt::format("a layout fits if you {}",
                                                           fmt::join(remedies, "; or if you "))});
}

/// For a part of the search that takes its progress from `reached` to `end`.
SearchOptions up_to(double end, double& reached, SearchOptions options) {
  if (!options.progress) return options;
  options.progress = [tell = options.progress, start = reached, end, &reached](double share) {
    tell(reached = start + share * (end - start));
  };
  return options;
}

/// Leaves out what is too slow for `expect`. A pipeline's first layout may not have the best step.
void keep_expected(const Expect& expect, Ranking& ranking) {
  const auto why_not = [&](const RankedLayout& ranked) -> std::optional<Diagnostic> {
    const auto miss = [&](std::string_view key, std::string figure, std::string limit) {
      const std::string rule = fmt::format("expect.{}", key);
      Diagnostic found{rule, rule,
                       fmt::format("the fastest layout ({}) {}, and `{}` is {}",
                                   describe_layout(ranked.layout), figure, key, limit),
                       "relax it, change the cluster, or fix fewer keys of `layout`"};
      return expect.ignores(found) ? std::nullopt : std::optional(std::move(found));
    };
    const auto seconds = [](double value) { return format_quantity(value, Dimension::seconds); };
    const Cost& cost = ranked.cost;
    std::optional<Diagnostic> found;
    if (expect.max_step_time && cost.time.step > *expect.max_step_time) {
      found =
          miss("max_step_time", "takes " + seconds(cost.time.step), seconds(*expect.max_step_time));
    }
    if (!found && expect.min_mfu && cost.mfu < *expect.min_mfu) {
      found = miss("min_mfu", fmt::format("reaches {:.1f}% MFU", 100 * cost.mfu),
                   fmt::format("{:.1f}%", 100 * *expect.min_mfu));
    }
    return found;
  };
  const auto fault = why_not(ranking.layouts.front());
  for (auto* list : {&ranking.layouts, &ranking.front}) {
    std::erase_if(*list, [&](const RankedLayout& ranked) { return why_not(ranked).has_value(); });
  }
  if (fault && ranking.layouts.empty()) throw Failure(*fault);
}

}  // namespace

Failure no_layout(const Plan& plan, const Diagnostics& nearest) {
  const int64_t gpus = plan.cluster.value().gpus;
  const bool expects = !plan.expect.within_node.empty() || !plan.expect.groups.empty();
  Diagnostics why{
      {"mesh.no_layout", "layout",
       fmt::format("no layout of {} keeps what the file fixes{} and passes the rules",
                   format_count(gpus, "GPU"), expects ? " and expects" : ""),
       nearest.empty()
           ? fmt::format("the degrees that you fix must multiply to a divisor of {}; to {} itself "
                         "if you fix them all",
                         gpus, gpus)
           : "fix fewer keys, or change the batch or the number of GPUs; what the nearest layout "
             "fails on follows"}};
  why.insert(why.end(), nearest.begin(), nearest.end());
  return Failure(why);
}

Ranking search(const Plan& plan, const SearchOptions& options) {
  require_keys(plan, Needs::job_and_cluster);
  if (plan.workload.generates()) return search_serving(plan, options);
  double reached = 0;
  const auto halfway = [&] { return up_to((reached + 1) / 2, reached, options); };
  Candidates candidates;
  SweepResult result{{options.top, MemoryBudget(plan).most_allocated(), false}};
  const auto is_over = [&] { return result.top_k.has_room() || options.stop.stop_requested(); };

  if (options.exhaustive ||
      !find_fits(plan, Breadth::usual, Effort::certain, 1, halfway()).meshes.empty()) {
    for (const Breadth breadth : {Breadth::narrow, Breadth::usual}) {
      if (is_over()) break;
      const int64_t tried = candidates.count();
      candidates = enumerate_candidates(plan, breadth);
      if (candidates.count() > tried) {
        result =
            sweep(plan, candidates, up_to(reached + kOfSweep * (1 - reached), reached, options));
      }
    }
  }
  if (!is_over()) {
    const Fits wide = find_fits(plan, Breadth::wide, Effort::certain, kMostWideMeshes, halfway());
    if (options.stop.stop_requested()) return {.was_stopped = true};
    if (!wide.smallest) throw no_layout(plan, why_no_layout(plan));
    if (wide.meshes.empty()) throw nothing_fits(plan, *wide.smallest, up_to(1, reached, options));
    Candidates more = enumerate_candidates(plan, Breadth::wide, wide.meshes);
    SweepResult found = sweep(plan, more, up_to(1, reached, options));
    if (found.top_k.has_room() || !result.top_k.has_fit()) {
      // What was tight stays in the list.
      found.top_k.merge(result.top_k);
      candidates = std::move(more);
      result = std::move(found);
    }
  }

  const TopK& top_k = result.top_k;
  Ranking ranking{candidates.count(), result.costed, top_k.ranked(), top_k.front(),
                  options.stop.stop_requested()};
  if (ranking.was_stopped) return ranking;
  if (!top_k.has_fit()) throw no_layout(plan, result.refusal);
  keep_expected(plan.expect, ranking);
  return ranking;
}

}  // namespace meshwright
