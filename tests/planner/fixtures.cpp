#include "tests/planner/fixtures.h"

#include <fmt/format.h>

#include "planner/plan/resolve.h"

namespace meshwright {

Job job_from(std::string plan) { return resolve_job(parse_plan(std::move(plan))); }

Cluster cluster_from(std::string_view keys) {
  return parse_plan(fmt::format("cluster: {{{}}}", keys)).cluster.value();
}

std::string tiny_plan(std::string_view layout, std::string_view model, std::string_view workload) {
  // A mapping's own keys win over merged ones.
  return fmt::format(
      "model: {{<<: {{family: llama, layers: 4, hidden: 16, heads: 4, kv_heads: 2, ffn: 24, "
      "vocab: 32}}, {}}}\n"
      "workload: {{<<: {{seq_len: 8, global_batch: 8, dtype: fp32}}, {}}}\n"
      "layout: {{{}}}\n",
      model, workload, layout);
}

Job tiny_job(std::string_view layout, std::string_view model, std::string_view workload) {
  return job_from(tiny_plan(layout, model, workload));
}

Job llama_8b_job(std::string_view layout) {
  return job_from(fmt::format(
      "model: llama3-8b\nworkload: {{seq_len: 4096, global_batch: 64}}\nlayout: {{{}}}", layout));
}

Strings rules_of(const Diagnostics& diagnostics) {
  Strings rules;
  for (const Diagnostic& diagnostic : diagnostics) rules.push_back(diagnostic.rule);
  return rules;
}

Diagnostics failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Failure& failure) {
    return failure.diagnostics();
  }
  return {};
}

}  // namespace meshwright
