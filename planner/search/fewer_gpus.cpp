#include "planner/search/fewer_gpus.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "planner/search/fits.h"
#include "planner/search/margin.h"

namespace meshwright {
namespace {

/// Whether so many ranks can be cut into replicas, stages and a node's worth of `tp`.
bool divides_well(const Plan& plan, int64_t gpus) {
  const Part& part = plan.model.value().backbone();
  for (const int64_t size :
       {plan.workload.global_batch, part.layers, std::gcd(part.heads, Cluster{}.gpus_per_node)}) {
    gpus /= std::gcd(gpus, size);
  }
  return gpus == 1;
}

}  // namespace

std::optional<RankedLayout> faster_on_fewer(const Plan& plan, const Cost& best,
                                            SearchOptions options) {
  const int64_t gpus = plan.cluster.value().gpus;
  const bool mostly_waits = 2 * best.time.compute < best.time.step;
  if (gpus == 1 || plan.workload.generates() || (divides_well(plan, gpus) && !mostly_waits)) {
    return std::nullopt;
  }
  int64_t nearest = gpus - 1;
  while (!divides_well(plan, nearest)) --nearest;
  options = {
      .top = 1, .threads = options.threads, .stop = options.stop, .faults_of = options.faults_of};

  std::optional<RankedLayout> found;
  for (const int64_t fewer :
       std::set{nearest, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(gpus - 1)))}) {
    Plan smaller = plan;
    smaller.cluster.value().gpus = fewer;
    if (find_fits(smaller, Breadth::usual, Effort::likely, 1, options).meshes.empty()) continue;
    try {
      const Ranking ranking = search(smaller, options);
      if (ranking.layouts.empty()) continue;
      const RankedLayout& first = ranking.layouts.front();
      const double to_beat = (found ? found->cost : best).ranked_seconds();
      if (first.cost.verdict() <= best.verdict() &&
          (1 + kTie) * first.cost.ranked_seconds() < to_beat)
        found = first;
    } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): that size has no layout to offer.
    }
  }
  return found;
}

}  // namespace meshwright
