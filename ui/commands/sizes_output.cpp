#include "ui/commands/sizes_output.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/job/describe_layout.h"
#include "ui/commands/cost_output.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

double first_rate(const SizeRanking& size) {
  const auto& [layout, cost] = size.ranking.layouts.front();
  return tokens_of_a_gpu(cost, layout);
}

}  // namespace

double scaling_efficiency(const SizeRanking& base, const SizeRanking& size) {
  return first_rate(size) / first_rate(base);
}

std::string sizes_text(const std::vector<SizeRanking>& sizes) {
  const SizeRanking& base = *std::ranges::find_if(sizes, &SizeRanking::has_layout);
  const int64_t steps = base.plan.workload.steps;
  std::vector<Row> rows{{"GPUs", steps > 0 ? "latency" : "step", "tokens/s/GPU", "efficiency"}};
  std::string notes;
  for (const SizeRanking& size : sizes) {
    const int64_t gpus = size.plan.cluster.value().gpus;
    if (!size.has_layout()) {
      rows.push_back({format_count(gpus), "none"});
      notes += fmt::format("On {}, {}.\n", format_count(gpus, "GPU"), size.faults.front().message);
      continue;
    }
    const auto& [layout, cost] = size.ranking.layouts.front();
    Row row{format_count(gpus), seconds(steps > 0 ? cost.latency(steps) : cost.time.step),
            magnitude(first_rate(size)), percent(scaling_efficiency(base, size))};
    const auto add = [&](const char* heading, std::string figure) {
      if (rows.front().size() == row.size()) rows.front().emplace_back(heading);
      row.push_back(std::move(figure));
    };
    if (const auto bill = bill_of(size.plan, layout, cost)) {
      add("days", magnitude(bill->days));
      if (bill->cost) add("cost", format_count(std::llround(*bill->cost)));
    }
    add("first choice",
        describe_layout(layout) + (cost.verdict() == Verdict::tight ? ", TIGHT memory" : ""));
    rows.push_back(std::move(row));
  }
  return fmt::format("By size, with the efficiency against {}:\n{}{}",
                     format_count(base.plan.cluster.value().gpus, "GPU"),
                     table(rows, std::string(rows.front().size() - 1, 'r') + "w"), notes);
}

}  // namespace meshwright::cli
