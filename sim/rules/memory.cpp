#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/quantity.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/job/framework.h"
#include "planner/plan/framework_rules.h"
#include "sim/rules/rules.h"

namespace meshwright {
namespace {

/// Collects the changes to a job's layout that its framework has a setting for.
class MemoryRemedies {
 public:
  MemoryRemedies(const Job& job, const Cluster& cluster)
      : layout_(job.layout),
        plan_{.model = job.model,
              .cluster = cluster,
              .workload = job.workload,
              .runtime = job.runtime} {}

  void add(std::string words, const std::function<void(Layout&)>& change) {
    Layout changed = layout_;
    change(changed);
    const FrameworkRules& framework = rules_of(layout_.framework);
    const auto is_lost = [&](const Condition& offer) {
      return offer.holds(plan_, layout_).value_or(true) &&
             !offer.holds(plan_, changed).value_or(true);
    };
    const auto is_broken = [&](const FrameworkRule& rule) {
      return rule.severity == Severity::error && !breaks(rule, plan_, layout_) &&
             breaks(rule, plan_, changed);
    };
    if (std::ranges::none_of(framework.offers, is_lost) &&
        std::ranges::none_of(framework.rules, is_broken)) {
      found_.push_back(std::move(words));
    }
  }

  void raise(Axis axis) {
    add(fmt::format("raise `{}`", name_of(axis)),
        [&](Layout& layout) { layout.degrees[axis] *= 2; });
  }

  void shard_more() {
    if (layout_.fsdp() == 1 || layout_.zero == 3) return;
    add("raise `zero`", [](Layout& layout) { ++layout.zero; });
  }

  [[nodiscard]] std::string help(std::string_view cause) const {
    return fmt::format("{}{}{}; `meshwright plan` lists layouts that fit", cause,
                       found_.empty() ? "" : ": ", fmt::join(found_, ", or "));
  }

 private:
  const Layout& layout_;
  Plan plan_;
  std::vector<std::string> found_;
};

void add_part_remedies(const Job& job, const Memory& memory, MemoryRemedies& remedies) {
  const Layout& own = job.layout;
  if (memory.part == "vae" && !own.vae_tiling) {
    remedies.add("set `vae_tiling`", [](Layout& layout) { layout.vae_tiling = true; });
  }
  if (!own.offload_idle) {
    remedies.add("set `offload_idle`", [](Layout& layout) { layout.offload_idle = true; });
  }
  const bool has_encoder = std::ranges::any_of(
      job.model.costed_parts, [](const auto& part) { return is_text_encoder(*part); });
  const bool holds_encoder = !own.offload_idle || memory.part.starts_with("text_encoder");
  if (has_encoder && holds_encoder && !own.shard_encoders && own.fsdp() > 1) {
    remedies.add("set `shard_encoders`", [](Layout& layout) { layout.shard_encoders = true; });
  }
}

std::string help_for_gpu(const Job& job, const Cluster& cluster, const Memory& memory) {
  const Layout& own = job.layout;
  MemoryRemedies remedies(job, cluster);
  const double activations = memory.by_use[Use::activations];
  if (job.model.has_costed_parts()) add_part_remedies(job, memory, remedies);
  if (!memory.part.empty() && (own.offload_idle || 2 * activations > total(memory.by_use))) {
    return remedies.help(fmt::format("the peak is while `{}` runs", memory.part));
  }
  if (activations <= total(memory.by_use) - activations) {
    remedies.shard_more();
    if (own.zero == 3 || (own.fsdp() == 1 && job.workload.trains())) remedies.raise(Axis::dp_shard);
    remedies.raise(Axis::tp);
    remedies.raise(Axis::pp);
    return remedies.help("most of it is weights and their state");
  }
  if (own.micro_batch_size > 1) {
    remedies.add("lower `micro_batch_size`", [](Layout& layout) { layout.micro_batch_size = 1; });
  }
  if (job.workload.trains() &&
      (own.recompute != Recompute::full || !own.recompute_layers.is_all())) {
    remedies.add("`recompute` more", [](Layout& layout) {
      layout.recompute = Recompute::full;
      layout.recompute_modules = {};
      layout.recompute_layers = {};
    });
  }
  for (const Axis axis : {Axis::tp, Axis::ulysses, Axis::ring}) remedies.raise(axis);
  return remedies.help("most of it is activations");
}

std::string help_for_host(const Job& job, const Cluster& cluster) {
  MemoryRemedies remedies(job, cluster);
  if (job.workload.trains() && !job.workload.lora && job.layout.zero == 0) remedies.shard_more();
  if (job.layout.offload == Offload::layerwise && !job.workload.trains() &&
      job.layout.dp() * job.layout.sp() > 1) {
    remedies.add("use `offload: layerwise_allgather`",
                 [](Layout& layout) { layout.offload = Offload::layerwise_allgather; });
  }
  remedies.raise(Axis::tp);
  remedies.raise(Axis::pp);
  return (cluster.host_memory ? "" : "set `cluster.host_memory` if your nodes have more; ") +
         remedies.help("each rank keeps its own part there");
}

Diagnostic tight_memory(const Job& job, const Cluster& cluster, const Memory& memory) {
  const auto size = [](double bytes) { return format_quantity(bytes, Dimension::bytes); };
  const Rank rank = Mesh(job.layout)[Group::pp].member(0, memory.stage);
  const bool could_expand = !job.runtime.expandable_segments && !job.workload.generates();
  return {.rule = "memory.tight",
          .key = "layout",
          .message = fmt::format("rank {} reserves from {} to {}, and one {} has {} free", rank,
                                 size(memory.low), size(memory.high), cluster.gpu.name,
                                 size(memory.available)),
          .help = job.workload.generates()
                      ? "lower `global_batch`, or the lengths"
                      : (could_expand ? "run with PYTORCH_ALLOC_CONF=expandable_segments:True, and "
                                        "set `runtime.expandable_segments`; "
                                      : "") +
                            help_for_gpu(job, cluster, memory),
          .severity = Severity::warning,
          .ranks = {rank}};
}

void check_served_memory(const Job& job, const Cluster& cluster, Diagnostics& diagnostics) {
  const Cost cost = explain(job, cluster).cost;
  const Memory& memory = cost.memory;
  if (memory.verdict() == Verdict::tight) diagnostics.push_back(tight_memory(job, cluster, memory));
  if (memory.fits()) return;
  const auto size = [](double bytes) { return format_quantity(bytes, Dimension::bytes); };
  const Rank rank = Mesh(job.layout)[Group::pp].member(0, memory.stage);
  const int64_t most = cost.serving.value().max_requests;
  diagnostics.push_back(
      {.rule = "memory.does_not_fit",
       .key = most > 0 ? "workload.global_batch" : "layout",
       .message =
           fmt::format("rank {} reserves {}, with a cache of {} for {} at full length, but one "
                       "{} has {} free",
                       rank, size(memory.reserved), size(memory.by_use[Use::cache]),
                       format_count(job.workload.global_batch, "request"), cluster.gpu.name,
                       size(memory.available)),
       .help =
           fmt::format("{}; `meshwright plan` lists layouts that fit",
                       most > 0 ? fmt::format("there is room for {}, and a server makes the others "
                                              "wait: lower `global_batch`, or the lengths",
                                              most)
                                : "there is no room for one: raise `tp` or `pp`, or shorten "
                                  "the requests"),
       .ranks = {rank}});
}

}  // namespace

void check_memory(const Job& job, const Cluster& cluster, Diagnostics& diagnostics) {
  if (job.workload.generates()) return check_served_memory(job, cluster, diagnostics);
  const auto size = [](double bytes) { return format_quantity(bytes, Dimension::bytes); };
  CostModel model(job, cluster);
  const StageSummaries stages = model.summarize(job.layout);
  const Memory memory = model.worst_memory(stages, job.layout);
  if (memory.verdict() == Verdict::tight) diagnostics.push_back(tight_memory(job, cluster, memory));
  if (!memory.fits()) {
    const Rank rank = Mesh(job.layout)[Group::pp].member(0, memory.stage);
    diagnostics.push_back(
        {.rule = "memory.does_not_fit",
         .key = "layout",
         .message = fmt::format("rank {} reserves {}, but one {} has {} free", rank,
                                size(memory.reserved), cluster.gpu.name, size(memory.available)),
         .help = help_for_gpu(job, cluster, memory),
         .ranks = {rank}});
  }
  if (const HostMemory host = model.host_memory(stages, job.layout); !host.fits()) {
    diagnostics.push_back(
        {.rule = "memory.does_not_fit",
         .key = "cluster.host_memory",
         .message = fmt::format("offload keeps {} in a node's host memory, which is {}{}",
                                size(host.bytes), cluster.host_memory ? "" : "assumed to be ",
                                size(host.available)),
         .help = help_for_host(job, cluster)});
  }
}

}  // namespace meshwright
