#include "planner/plan/serving.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/base/quantity.h"
#include "planner/mesh/mesh.h"
#include "planner/plan/divisibility.h"

namespace meshwright {
namespace {

int64_t requests_of_replica(const Workload& workload, const Layout& layout) {
  return std::max<int64_t>(1, ceil_div(workload.global_batch, layout.dp()));
}

void check_training_keys(const Layout& layout, Diagnostics& diagnostics) {
  const auto refuse = [&](bool is_set, std::string_view key, std::string_view why,
                          std::string_view help) {
    if (!is_set) return;
    diagnostics.push_back({"mesh.serving", fmt::format("layout.{}", key),
                           fmt::format("a job that generates cannot take `{}`: {}", key, why),
                           std::string(help)});
  };
  constexpr std::string_view kOneToken =
      "a step of decoding has one token of each request to split";
  constexpr std::string_view kEveryToken = "every token would wait for all the weights to be moved";
  constexpr std::string_view kToOthers = "give those ranks to `tp` or `dp`";
  constexpr std::string_view kSplit = "remove it; `tp`, `pp` and `ep` split the weights";
  // vLLM has a mesh with such an axis, which `why_not_served` leaves without a program.
  refuse(layout.ring() > 1 && layout.framework != Framework::vllm, "ring", kOneToken, kToOthers);
  refuse(layout.ulysses() > 1, "ulysses", kOneToken, kToOthers);
  refuse(layout.tp_sequence_parallel && layout.tp() > 1, "tp_sequence_parallel", kOneToken,
         "remove it");
  refuse(layout.zero > 0, "zero",
         layout.zero == 3 ? kEveryToken : "it has no gradients and no optimizer", kSplit);
  refuse(layout.hsdp.has_value(), "hsdp", kEveryToken, kSplit);
  refuse(layout.offload != Offload::none, "offload", kEveryToken, kSplit);
  refuse(layout.offload_optimizer, "offload_optimizer", "it has no optimizer", "remove it");
  refuse(layout.recompute != Recompute::none, "recompute", "it has no backward pass", "remove it");
  const bool is_plain =
      layout.schedule == Schedule::one_f_one_b || layout.schedule == Schedule::gpipe;
  refuse(!is_plain || layout.virtual_stages > 1,
         layout.virtual_stages > 1 ? "virtual_stages" : "schedule",
         "its micro-batches go round the stages in turn, forward only", "remove it");
}

/// The ranks of `tp` have the same tokens, and the replicas that share experts gather theirs.
void check_served_experts(const Experts& experts, const Layout& layout, Diagnostics& diagnostics) {
  if (layout.ep > experts.count && layout.framework == Framework::vllm) {
    diagnostics.push_back(
        {"shape.experts", "layout.ep",
         fmt::format("{} experts leave some of ep {} without one", experts.count, layout.ep),
         "use `ep: 1`, which splits each expert over the ranks"});
  }
  const int64_t traders = layout.ep * layout.etp;
  const int64_t tp = layout.tp();
  const int64_t ranks = layout.ranks_per_stage();
  if (tp == 1 || traders == 1 || traders == ranks || ranks % traders != 0) return;
  const Mesh mesh(layout);
  if (tp % traders == 0 && mesh[Group::tp].index_of(mesh[Group::ep_etp].member(0, 1)) == 1) return;
  diagnostics.push_back(
      {"mesh.serving", layout.ep > 1 ? "layout.ep" : "layout.etp",
       fmt::format("the experts of a served model lie within `tp` or over a whole stage, and ep {} "
                   "× etp {} does neither",
                   layout.ep, layout.etp),
       fmt::format("make their product {}; or a divisor of {}, with `tp` innermost", ranks, tp)});
}

void check_requests(const Workload& workload, const Layout& layout, Diagnostics& diagnostics) {
  const int64_t requests = requests_of_replica(workload, layout);
  const int64_t size = layout.micro_batch_size;
  const int64_t count = layout.num_micro_batches;
  const bool fills = count == ceil_div(requests, size) || size == ceil_div(requests, count);
  if (workload.global_batch == 0 || (fills && std::max(size, count) <= requests)) return;
  diagnostics.push_back(
      {"data.batch", size > 1 ? "layout.micro_batch_size" : "layout.num_micro_batches",
       fmt::format("a replica has {}, which do not make {} micro-batches of {}",
                   format_count(requests, "request"), count, size),
       "remove `micro_batch_size` and `num_micro_batches`; each stage then gets a micro-batch"});
}

}  // namespace

PartialLayout with_serving_defaults(PartialLayout written, const std::optional<Model>& model,
                                    const Workload& workload, const Layout& mesh) {
  written.tp_sequence_parallel = written.tp_sequence_parallel.value_or(false);
  written.zero = written.zero.value_or(0);
  if (!written.etp && model && routes_tokens(*model)) {
    const int64_t all = written.framework == Framework::vllm ? mesh.ranks_per_stage() : mesh.tp();
    // A width that these ranks do not divide is then reported by vLLM's own rule.
    const bool splits = written.ep.value_or(1) == 1 && model->backbone().experts.ffn % all == 0;
    written.etp = splits ? all : 1;
  }
  const int64_t requests = requests_of_replica(workload, mesh);
  const int64_t count = written.num_micro_batches.value_or(
      written.micro_batch_size ? ceil_div(requests, *written.micro_batch_size)
                               : std::min(requests, mesh.pp()));
  written.num_micro_batches = count;
  written.micro_batch_size = written.micro_batch_size.value_or(ceil_div(requests, count));
  return written;
}

void check_served_layout(const std::optional<Model>& model, const Workload& workload,
                         const Layout& layout, Diagnostics& diagnostics) {
  check_training_keys(layout, diagnostics);
  if (model && routes_tokens(*model))
    check_served_experts(model->backbone().experts, layout, diagnostics);
  check_requests(workload, layout, diagnostics);
}

bool is_served_without_requests(const Plan& plan) {
  const Framework framework = plan.layout.framework;
  const bool is_for_diffusion = framework == Framework::vllm_omni || framework == Framework::xdit ||
                                framework == Framework::fastvideo;
  return !plan.workload.generates() &&
         (framework == Framework::vllm ||
          (is_for_diffusion && plan.model && !plan.model->is_diffusion()));
}

std::optional<Diagnostic> why_not_served(const Plan& plan) {
  constexpr auto kRule = "input.unsupported";
  constexpr std::string_view kStill = "`ranks`, `check` and `export` work on its layout as it is";
  if (is_served_without_requests(plan)) {
    return Diagnostic{kRule, "framework",
                      fmt::format("serving under `{}` has no time or memory until `workload` gives "
                                  "the requests",
                                  name_of(plan.layout.framework)),
                      fmt::format("write `kind: generate` and `output_len`; {}", kStill)};
  }
  if (!plan.workload.generates()) return std::nullopt;
  if (plan.layout.framework == Framework::vllm &&
      std::max(plan.layout.degrees[Axis::ring], plan.layout.sp) > 1) {
    return Diagnostic{kRule, "layout.ring",
                      "serving with `ring`, vLLM's prefill context parallelism, is not modelled",
                      fmt::format("give those ranks to `tp`; {}", kStill)};
  }
  return std::nullopt;
}

}  // namespace meshwright
