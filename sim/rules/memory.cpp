#include <fmt/format.h>

#include "planner/cost/cost_model.h"
#include "planner/spec/quantity.h"
#include "sim/rules/rules.h"

namespace meshwright {
namespace {

std::string_view remedy(const Job& job, const Memory& memory) {
  const double activations = memory.by_use[Use::activations];
  if (activations > total(memory.by_use) - activations) {
    if (job.layout.micro_batch_size > 1)
      return "most of it is activations: lower `micro_batch_size`";
    return job.workload.trains() && job.layout.recompute != Recompute::full
               ? "most of it is activations: `recompute` more, or raise `tp` or `ulysses`"
               : "most of it is activations: raise `tp` or `ulysses`";
  }
  if (job.layout.zero < 3 && job.layout.fsdp() > 1) {
    return "most of it is weights and their state: raise `zero`, `tp` or `pp`";
  }
  return "most of it is weights and their state: raise `dp_shard`, `tp` or `pp`";
}

}  // namespace

void check_memory(const Job& job, const Cluster& cluster, Diagnostics& diagnostics) {
  CostModel model(job, cluster);
  const Memory memory = model.worst_memory(model.summarize(job.layout), job.layout);
  if (memory.fits()) return;
  const Rank rank = Mesh(job.layout)[Group::pp].member(0, memory.stage);
  diagnostics.push_back(
      {.rule = "memory.does_not_fit",
       .key = "layout",
       .message = fmt::format("rank {} reserves {}, but one {} has {} free", rank,
                              format_quantity(memory.reserved, Dimension::bytes), cluster.gpu.name,
                              format_quantity(memory.available, Dimension::bytes)),
       .help = fmt::format("{}; `meshwright plan` lists layouts that fit", remedy(job, memory)),
       .ranks = {rank}});
}

}  // namespace meshwright
