#include "ui/report/scaling.h"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "planner/base/quantity.h"
#include "planner/plan/resolve.h"
#include "sim/check.h"
#include "ui/report/bill.h"

namespace meshwright::report {
namespace {

/// Those that the plan lists, or else from a quarter to four times its own, in whole nodes.
std::vector<Plan> plans_by_size(const Plan& plan) {
  std::vector<Plan> plans;
  plans.reserve(plan.sizes.size());
  for (size_t i = 0; i < plan.sizes.size(); ++i) plans.push_back(without_layout(at_size(plan, i)));
  std::ranges::sort(plans, {}, [](const Plan& each) { return each.cluster.value().gpus; });
  const Cluster& own = plan.cluster.value();
  for (int64_t quarters = 1; plan.sizes.empty() && quarters <= 16; quarters *= 2) {
    const int64_t gpus = own.gpus * quarters / 4;
    const bool fills_nodes = gpus < own.gpus_per_node || gpus % own.gpus_per_node == 0;
    if (own.gpus * quarters % 4 != 0 || gpus > limits::kRanks || (!fills_nodes && gpus != own.gpus))
      continue;
    plans.push_back(on_gpus(without_layout(plan), gpus));
  }
  return plans;
}

std::string table_figure(double value) {
  return value < 1000 ? cli::magnitude(value) : format_count(std::llround(value));
}

void add_point(Curve& curve, double x, double y) {
  curve.x.push_back(x);
  curve.y.push_back(y);
}

Scaling by_gpus(const Plan& plan, const std::stop_token& stop) {
  const int64_t steps = plan.workload.steps;
  const bool has_days = plan.workload.total_tokens > 0;
  const bool has_price = has_days && plan.cluster.value().price > 0;
  const char* time = has_days ? "days" : steps > 0 ? "seconds a request" : "seconds a step";
  const char* cost = has_price   ? "cost"
                     : has_days  ? "GPU-hours"
                     : steps > 0 ? "GPU-seconds a request"
                                 : "GPU-seconds a step";
  const char* wired = plan.lines.contains("wiring") ? " that suits the plan's wiring" : "";
  Scaling scaling{
      fmt::format(
          "The best layout{} on each number of GPUs, at the same global batch. Efficiency is "
          "against the first row.",
          wired),
      {{"GPUs", time}, {"GPUs", cost}},
      {{"GPUs", time, cost, "efficiency", "best layout"}}};
  std::vector<int64_t> without;
  for (Plan& sized : plans_by_size(plan)) {
    sized.expect = {};  // Its limits are for the plan's own size.
    const int64_t gpus = sized.cluster.value().gpus;
    Ranking ranking;
    try {
      ranking = search_as_wired(sized, {.top = 1, .stop = stop});
    } catch (const Failure&) {
      without.push_back(gpus);
    }
    if (ranking.layouts.empty()) continue;
    const auto& [layout, figures] = ranking.layouts.front();
    const auto bill = cli::bill_of(sized, layout, figures);
    const double takes = bill ? bill->days : steps > 0 ? figures.latency(steps) : figures.time.step;
    const double used = takes * static_cast<double>(gpus) * (bill ? 24 : 1);
    const double costs = has_price && bill ? bill->cost.value() : used;
    if (gpus == plan.cluster.value().gpus) scaling.own = scaling.curves[0].x.size();
    add_point(scaling.curves[0], static_cast<double>(gpus), takes);
    add_point(scaling.curves[1], static_cast<double>(gpus), costs);
    scaling.rows.push_back({format_count(gpus), table_figure(takes), table_figure(costs),
                            cli::percent(scaling.curves[1].y.front() / costs),
                            describe_layout(layout)});
  }
  if (!without.empty()) {
    scaling.note = fmt::format("No layout{} fits and divides the job on {} GPUs. ", wired,
                               fmt::join(without, " or "));
  }
  if (plan.workload.trains() && !has_price) {
    scaling.note += "Set workload.tokens for days, and cluster.price for their cost.";
  }
  return scaling;
}

Scaling by_requests(const Picture& picture, const std::stop_token& stop) {
  Scaling scaling{"This layout, under fewer and more requests at once.",
                  {{"ms for each further token", "tokens/s/GPU"}},
                  {{"requests", "each token", "tokens/s/GPU", "first token", "memory"}}};
  const int64_t own = picture.plan.workload.global_batch;
  const int64_t most = picture.explanation.value().cost.serving.value().max_requests;
  const int64_t fewest = picture.layout.dp() * picture.layout.pp();
  std::set<int64_t> counts{own};
  for (int64_t count = fewest; count <= most; count *= 2) counts.insert(count);
  for (const int64_t requests : counts) {
    if (stop.stop_requested()) break;
    Plan plan = picture.plan;
    plan.workload.global_batch = requests;
    plan.layout.micro_batch_size = plan.layout.num_micro_batches = std::nullopt;
    try {
      const Cost cost = requests == own ? picture.explanation.value().cost
                                        : explain(resolve_job(plan), picture.cluster).cost;
      const double rate = cli::tokens_of_a_gpu(cost, picture.layout);
      if (requests == own) scaling.own = scaling.curves[0].x.size();
      add_point(scaling.curves[0], 1e3 * cost.time.step, rate);
      scaling.rows.push_back({format_count(requests), cli::seconds(cost.time.step),
                              cli::magnitude(rate), cli::seconds(cost.serving.value().prefill),
                              cli::bytes(cost.memory.reserved)});
    } catch (const Failure&) {
      continue;  // The layout cannot take that many.
    }
  }
  scaling.note = fmt::format("The cache has room for {}.", format_count(most, "request"));
  return scaling;
}

}  // namespace

Scaling scaling_of(const Picture& picture, const std::stop_token& stop) {
  return picture.plan.workload.generates() ? by_requests(picture, stop)
                                           : by_gpus(picture.plan, stop);
}

}  // namespace meshwright::report
