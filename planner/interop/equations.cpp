#include "planner/interop/equations.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/interop/facts.h"
#include "planner/interop/settings.h"

namespace meshwright::interop {

std::vector<Equation> axis_totals() {
  return {{"layout.dp", {"layout.dp_replicate", "layout.dp_shard"}},
          {"layout.sp", {"layout.ring", "layout.ulysses"}}};
}

std::vector<Equation> job_sizes() {
  return {{"job.world_size", {"cluster.nodes", "cluster.gpus_per_node"}},
          {"job.world_size", {"layout.pp", "layout.dp", "layout.cfg", "layout.sp", "layout.tp"}},
          {"workload.global_batch",
           {"layout.dp", "layout.micro_batch_size", "layout.num_micro_batches"}}};
}

bool solve_for_one(const Equation& equation, Facts& facts) {
  std::vector<std::string> known = equation.factors;
  std::erase_if(known, [&](const std::string& key) { return !facts.contains(key); });
  const auto product = product_of(facts, known);
  const auto total = count_of(facts, equation.total);
  const size_t unknowns = equation.factors.size() - known.size();
  if (product && unknowns == 0) return facts.emplace(equation.total, *product).second;
  if (!product || unknowns != 1 || total.value_or(0) == 0 || total.value() % *product != 0) {
    return false;
  }
  for (const std::string& key : equation.factors) facts.emplace(key, total.value() / *product);
  return true;
}

std::optional<std::string> contradiction_in(const Equation& equation, const Facts& facts) {
  std::vector<std::string> known;
  std::vector<std::string> phrases;
  for (const std::string& key : equation.factors) {
    if (!facts.contains(key)) continue;
    known.push_back(key);
    phrases.push_back(fmt::format("{} {}", last_part(key), text_of(facts[key])));
  }
  const auto total = count_of(facts, equation.total);
  const auto product = product_of(facts, known);
  const bool is_closed = known.size() == equation.factors.size();
  if (!total || !product || (is_closed ? *total == *product : *total % *product == 0)) {
    return std::nullopt;
  }
  return fmt::format("`{}` is {}, which {} {}", last_part(equation.total), *total,
                     is_closed ? "is not" : "is no multiple of", fmt::join(phrases, " × "));
}

}  // namespace meshwright::interop
