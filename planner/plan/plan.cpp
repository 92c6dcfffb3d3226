#include "planner/plan/plan.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "planner/base/document.h"
#include "planner/job/framework.h"
#include "planner/mesh/formula.h"
#include "planner/mesh/wiring_values.h"
#include "planner/nn/module_names.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

constexpr int64_t kLargestVersion = 1'000'000;

/// The keys of another kind of file would each be a fault, and hide the cause.
void require_plan(const KeyLines& lines) {
  if (const auto type = lines.find("model_type");
      type != lines.end() && !lines.contains("layout")) {
    throw Failure(Diagnostic{.rule = "input.type",
                             .message = "this is a model's config, not a plan",
                             .help = "name it in a plan file, as in `model: config.json`",
                             .line = type->second});
  }
}

/// So would those of another version.
void require_known_version(const Field& field) {
  if (const auto version = field.integer(1, kLargestVersion).value_or(1); version > 1) {
    throw Failure(Diagnostic{.rule = "input.version",
                             .message = fmt::format("this plan is of version {}", version),
                             .help = "this Meshwright reads version 1; install a newer one",
                             .line = field.line()});
  }
}

/// A count of 1 by default would let a wrong divisor pass.
void check_micro_batches_known(const Plan& plan, Diagnostics& diagnostics) {
  if (plan.workload.global_batch > 0 || plan.layout.num_micro_batches ||
      plan.layout.schedule == Schedule::listed) {
    return;
  }
  for (const Wired key : every<Wired>()) {
    if (is_written(plan.wiring, key) && mentions(*plan.wiring.formulas[key], "num_micro_batches")) {
      diagnostics.push_back(
          {"input.expression", plan_key(key),
           fmt::format("`{}` names `num_micro_batches`, which the plan does not give",
                       name_of(key)),
           "add `workload.global_batch`, or `layout.num_micro_batches`"});
    }
  }
}

void require_support(const Field& field, const Runtime& runtime, const Gpu& gpu) {
  if (const MatmulType type = runtime.matmul_dtype.value_or(MatmulType::bf16);
      type >= MatmulType::fp8 && gpu.peak(type) == 0) {
    const bool lacks_fp8 = is_fp8(type) && gpu.fp8_flops == 0;
    Section(field)["matmul_dtype"].reject(
        "input.value", fmt::format("this GPU has no {}", lacks_fp8 ? "fp8" : name_of(type)),
        fmt::format("remove `matmul_dtype`, or give the GPU's `{}`",
                    lacks_fp8 ? "fp8_flops" : "fp4_flops"));
  }
  if (runtime.attention > gpu.attention) {
    Section(field)["attention"].warn("shape.not_modelled",
                                     "this GPU has no `flash3`, so `flash2` is costed",
                                     "leave `attention` out, to get the best that a GPU has");
  }
}

Plan with_cluster(Plan plan, Cluster cluster) {
  cluster.measured = plan.cluster.value().measured;
  cluster.traffic_factors = plan.cluster.value().traffic_factors;
  plan.wiring.gpus_per_node = cluster.gpus_per_node;
  plan.cluster = std::move(cluster);
  plan.sizes.clear();
  return plan;
}

}  // namespace

Plan read_sections(Section& top, const std::filesystem::path& folder) {
  require_known_version(top["version"]);
  Plan plan;
  if (const Field model = top["model"]) read_model(model, top["workload"], folder, plan);
  if (const Field cluster = top["cluster"]) read_cluster(cluster, folder, plan);
  read_workload(top["workload"], plan);
  plan.layout = read_layout(top["layout"]);
  assign(plan.layout.framework, top["framework"].choice(kNames<Framework>));
  Runtime usual = conventions_of(plan.layout.framework).runtime;
  if (plan.workload.dtype == DType::fp32) usual.grad_dtype = DType::fp32;
  plan.runtime = read_runtime(top["runtime"], usual);
  if (plan.cluster && plan.cluster->gpu.flops > 0) {
    require_support(top["runtime"], plan.runtime, plan.cluster->gpu);
  }
  if (plan.runtime.optimizer_in_backward && plan.workload.clip_norm) {
    Section(top["runtime"])["optimizer_in_backward"].reject(
        "input.value", "clipping needs all gradients at once, and each is applied as it is made",
        "remove `optimizer_in_backward`, or `workload.clip_norm`");
  }
  plan.wiring = read_wiring(top["wiring"]);
  if (plan.cluster) plan.wiring.gpus_per_node = plan.cluster->gpus_per_node;
  plan.expect = read_expect(top["expect"]);
  check_measured(top["measured"]);
  top.reject_unknown_keys();
  return plan;
}

Plan parse_plan(std::string text, const std::filesystem::path& folder) {
  Findings findings;
  Section top(Field(parse_document(text), "", 1, findings));
  require_plan(findings.lines);
  Plan plan = read_sections(top, folder);
  plan.text = std::move(text);
  plan.folder = folder;
  // Each measured run is this plan with another layout, and would repeat its faults.
  if (!has_errors(findings.diagnostics)) read_measured(top["measured"], plan);
  redirect_misplaced_keys(findings);
  if (!has_errors(findings.diagnostics)) check_micro_batches_known(plan, findings.diagnostics);
  if (plan.model && !has_errors(findings.diagnostics)) {
    const auto& lora = plan.workload.lora;
    if (lora) check_lora_targets(*plan.model, *lora, findings.diagnostics);
    if (!has_errors(findings.diagnostics)) {
      check_frozen(*plan.model, plan.workload, findings.diagnostics);
    }
    if (const auto& ignored = plan.layout.hsdp_ignore) {
      check_hsdp_ignore(*plan.model, lora, *ignored, findings.diagnostics);
    }
  }
  locate(findings.diagnostics, findings.lines);

  // The cluster is read once for each of its sizes.
  std::set<std::pair<std::string, std::string>> seen;
  std::erase_if(findings.diagnostics, [&](const Diagnostic& each) {
    return each.key.starts_with("cluster") && !seen.emplace(each.key, each.message).second;
  });
  std::ranges::stable_sort(findings.diagnostics, {}, &Diagnostic::line);
  throw_if_errors(findings.diagnostics);
  plan.lines = std::move(findings.lines);
  plan.warnings = std::move(findings.diagnostics);
  std::erase_if(plan.warnings, [&](const Diagnostic& each) { return plan.expect.ignores(each); });
  return plan;
}

Plan without_layout(Plan plan) {
  plan.layout = {.framework = plan.layout.framework};
  std::erase_if(plan.lines, [](const auto& entry) { return entry.first.starts_with("layout."); });
  return plan;
}

Plan at_size(Plan plan, size_t index) {
  Cluster own = plan.sizes.at(index);
  return with_cluster(std::move(plan), std::move(own));
}

Plan on_gpus(Plan plan, int64_t gpus) {
  Cluster own = plan.cluster.value();
  own.gpus = gpus;
  const bool gives_node =
      plan.lines.contains("cluster.gpus_per_node") || plan.lines.contains("cluster.nodes");
  if (plan.lines.contains("cluster.gpus") && !gives_node) {
    Findings findings;
    Section top(Field(parse_document(plan.text), "", 1, findings));
    Cluster read = read_cluster_of(gpus, top["cluster"], plan.folder);
    // A node keeps its size where the file's other keys allow no other.
    if (!has_errors(findings.diagnostics)) own = std::move(read);
  }
  return with_cluster(std::move(plan), std::move(own));
}

}  // namespace meshwright
