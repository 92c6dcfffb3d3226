#include "sim/skipped.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/mesh/wiring_values.h"
#include "planner/plan/resolve.h"
#include "planner/plan/serving.h"

namespace meshwright {
namespace {

bool has_own_norm(const Wiring& wiring) {
  return wiring.norm_sum != Wiring{}.norm_sum || wiring.norm_counts_replicas;
}

/// Whether a rule of gradients would have to look at the weights or the tokens.
bool gradients_need_program(const Plan& plan) {
  const Wiring& wiring = plan.wiring;
  return !wiring.grad_sum[GradSum::tp] || !wiring.grad_sum[GradSum::tied] || has_own_norm(wiring) ||
         wiring.loss == LossMode::local_mean || is_written(wiring, Wired::expert_grad_divisor);
}

/// Why each of these is not to be had; empty if it is.
struct Gaps {
  std::string mesh;
  std::string program;
  std::string cluster;
  std::string place;
  std::string cost;
};

Gaps gaps_of(const Plan& plan, const Reach& reach) {
  Gaps gaps{.mesh = reach.has_mesh ? "" : "the layout has no mesh",
            .program = why_no_program(plan, reach.has_layout),
            .cluster = plan.cluster ? "" : "the plan has no `cluster`"};
  if (!reach.is_placed) {
    gaps.place = plan.cluster ? "the layout cannot be placed on the cluster" : gaps.cluster;
  }
  gaps.cost = gaps.program.empty() ? gaps.cluster : gaps.program;
  return gaps;
}

}  // namespace

std::string why_no_program(const Plan& plan, bool has_layout) {
  if (const auto why = why_not_served(plan)) return why->message;
  const auto missing = keys_missing_for_job(plan);
  if (!missing.empty()) return fmt::format("the plan has no `{}`", fmt::join(missing, "`, `"));
  return has_layout ? "" : "no program can be built from this layout";
}

std::vector<Unjudged> unjudged_expectations(const Plan& plan, const Reach& reach) {
  const Gaps gaps = gaps_of(plan, reach);
  const std::string no_cost =
      gaps.cost.empty() && !reach.can_run ? "the program cannot run" : gaps.cost;
  const Expect& expect = plan.expect;
  std::vector<Unjudged> unjudged;
  const auto add = [&](std::string_view key, bool is_asserted, const std::string& why) {
    if (is_asserted && !why.empty()) unjudged.push_back({key, why});
  };
  add("groups", !expect.groups.empty(), gaps.mesh);
  add("within_node", !expect.within_node.empty(), gaps.place);
  add("max_memory", expect.max_memory.has_value(), no_cost);
  add("max_step_time", expect.max_step_time.has_value(), no_cost);
  add("min_mfu", expect.min_mfu.has_value(), no_cost);
  const std::string no_requests = plan.workload.generates() ? no_cost : "the job generates nothing";
  add("max_prefill", expect.max_prefill.has_value(), no_requests);
  add("max_tpot", expect.max_tpot.has_value(), no_requests);
  return unjudged;
}

std::vector<Skipped> skipped_areas(const Plan& plan, const Reach& reach) {
  std::vector<Skipped> skipped;
  const auto skip = [&](std::string area, bool applies, const std::string& why) {
    if (applies && !why.empty() && std::ranges::count(skipped, area, &Skipped::area) == 0) {
      skipped.push_back({std::move(area), why});
    }
  };
  const auto [no_mesh, no_program, no_cluster, no_place, no_cost] = gaps_of(plan, reach);
  const auto writes = [&](Wired key) { return is_written(plan.wiring, key); };

  const bool is_step = !is_served_without_requests(plan);
  skip("shape", !plan.model, is_step ? no_program : "the plan has no `model`");
  skip("shape", is_step && plan.workload.seq_len == 0, no_program);
  skip("data", is_step && plan.workload.global_batch == 0,
       "the plan has no `workload.global_batch`");
  skip("data", plan.lines.contains("wiring"), no_mesh);
  skip("data", plan.wiring.sampler_tail != SamplerTail::drop && plan.workload.samples == 0,
       "the plan has no `workload.samples`, and so no tail");
  skip("seed", writes(Wired::noise_seed) || writes(Wired::init_seed), no_mesh);
  skip("gradient", plan.lines.contains("wiring"), no_mesh);
  skip("gradient", gradients_need_program(plan), no_program);
  skip("gradient", has_own_norm(plan.wiring) && !plan.workload.clip_norm,
       "the plan has no `workload.clip_norm`, and so no norm");
  skip("device", writes(Wired::device), reach.has_mesh ? no_cluster : no_mesh);
  skip("placement", true, no_place);
  skip("schedule", true, no_program);
  skip("memory", true, no_cost);
  for (const Unjudged& each : unjudged_expectations(plan, reach)) skip("expect", true, each.why);
  return skipped;
}

}  // namespace meshwright
