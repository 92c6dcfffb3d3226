#include "ui/commands/serving_output.h"

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/job/describe_layout.h"
#include "ui/commands/cost_output.h"
#include "ui/report/text.h"

namespace meshwright::cli {

Json serving_json(const Cost& cost) {
  if (!cost.serving) return Json::object();
  return {{"prefill_s", cost.serving->prefill},
          {"tpot_s", cost.time.step},
          {"decode_s", cost.serving->decode},
          {"kv_cache_bytes", whole(cost.serving->cache_bytes)},
          {"max_requests", cost.serving->max_requests}};
}

std::string serving_text(const Cost& cost, const Job& job) {
  if (!cost.serving) return "";
  const ServingCost& serving = *cost.serving;
  const std::vector<Row> rows{
      {"first token", seconds(serving.prefill), "for the prefill of one request alone"},
      {"each further token", seconds(cost.time.step),
       job.workload.global_batch > job.layout.dp()
           ? fmt::format("a step; {} without the others' prefills", seconds(serving.decode))
           : "a step"},
      {"cache of a rank", bytes(serving.cache_bytes),
       fmt::format("at full length; there is room for {} in all",
                   format_count(serving.max_requests, "request"))}};
  return fmt::format("Serving: {} tokens a second a GPU\n{}\n",
                     magnitude(tokens_of_a_gpu(cost, job.layout)), table(rows, "lrl"));
}

std::string serving_ranking_text(const Ranking& ranking) {
  std::vector<Row> rows{{"#", "tokens/s/GPU", "first token", "each further", "memory", "cache",
                         "max requests", "mesh"}};
  for (const auto& [layout, cost] : ranking.layouts) {
    if (!cost.serving) return "";
    rows.push_back(
        {fmt::to_string(rows.size()), magnitude(tokens_of_a_gpu(cost, layout)),
         seconds(cost.serving->prefill), seconds(cost.time.step), bytes(cost.memory.reserved),
         bytes(cost.serving->cache_bytes), format_count(cost.serving->max_requests),
         describe_mesh(layout) + (cost.verdict() == Verdict::tight ? ", TIGHT memory" : "")});
  }
  const Cost& best = ranking.layouts.front().cost;
  return fmt::format(
      "{}\nOf {}, these fit and meet `expect`.\n"
      "Memory is what PyTorch reserves on the fullest GPU, of {} free.\n"
      "The best makes {} tokens a second in all.\n",
      table(rows, "rrrrrrrw"), format_count(ranking.candidates, "layout"),
      bytes(best.memory.available), magnitude(best.tokens_per_second));
}

}  // namespace meshwright::cli
