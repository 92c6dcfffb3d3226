#include "ui/commands/cost_output.h"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/cost/cached/time_range.h"
#include "ui/commands/serving_output.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

double tflops_of_a_gpu(const Plan& plan, const Cost& cost) {
  return cost.mfu * plan.cluster.value().gpu.flops / 1e12;
}

TimeRange range_of(const Plan& plan, const Layout& layout, const Cost& cost) {
  return time_range(cost.time, plan.workload.kind, layout, plan.cluster.value());
}

}  // namespace

Json cost_json(const Plan& plan, const Layout& layout, const Cost& cost) {
  const TimeRange range = range_of(plan, layout, cost);
  Json json{{"step_time_s", cost.time.step},
            {"time_range_s", {range.low, range.high}},
            {"time_range_reasons", range.reasons},
            {"mfu", cost.mfu},
            {"tokens_per_s", cost.tokens_per_second},
            {"tokens_per_s_per_gpu", tokens_of_a_gpu(cost, layout)},
            {"tflops_per_gpu", tflops_of_a_gpu(plan, cost)},
            {"memory_bytes", whole(cost.memory.allocated)},
            {"reserved_bytes", whole(cost.memory.reserved)},
            {"memory_range_bytes", {whole(cost.memory.low), whole(cost.memory.high)}},
            {"available_bytes", whole(cost.memory.available)},
            {"host_bytes", whole(cost.host.bytes)},
            {"verdict", name_of(cost.verdict())},
            {"fits", cost.fits()}};
  if (const auto bill = bill_of(plan, layout, cost)) {
    json["days"] = bill->days;
    if (bill->cost) json["cost"] = *bill->cost;
  }
  json.update(serving_json(cost));
  return json;
}

std::string range_text(const Plan& plan, const Layout& layout, const Cost& cost) {
  const TimeRange range = range_of(plan, layout, cost);
  return fmt::format("A real step should take {} to {}, four times in five.{}", seconds(range.low),
                     seconds(range.high),
                     range.reasons.empty() ? ""
                                           : fmt::format(" That is wide because {}.",
                                                         fmt::join(range.reasons, ", and ")));
}

std::string rates_text(const Plan& plan, const Layout& layout, const Cost& cost) {
  std::string text = fmt::format(
      "A GPU does {}", format_quantity(1e12 * tflops_of_a_gpu(plan, cost), Dimension::flops));
  if (cost.tokens_per_second > 0 && !cost.serving) {
    text += fmt::format(" and {} tokens a second", magnitude(tokens_of_a_gpu(cost, layout)));
  }
  const auto bill = bill_of(plan, layout, cost);
  if (!bill) return text + ".";
  return fmt::format(
      "{}. Training on {} tokens takes {} days{}.", text, magnitude(plan.workload.total_tokens),
      magnitude(bill->days),
      bill->cost ? fmt::format(", and costs {}", format_count(std::llround(*bill->cost))) : "");
}

}  // namespace meshwright::cli
