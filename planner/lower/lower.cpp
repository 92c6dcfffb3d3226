#include "planner/lower/lower.h"

#include <map>
#include <memory>

#include "planner/base/integers.h"
#include "planner/lower/differentiate.h"
#include "planner/lower/generation.h"
#include "planner/lower/kept_copies.h"
#include "planner/lower/lifetimes.h"
#include "planner/lower/offload_activations.h"
#include "planner/lower/recompute.h"
#include "planner/lower/ring.h"
#include "planner/lower/schedule.h"
#include "planner/lower/stage_template.h"

namespace meshwright {

Mesh mesh_of(const Model& model, const Layout& layout) {
  return Mesh(layout, ceil_div(layout.tp(), model.backbone().kv_heads));
}

Block compile(Block block, bool trains, const SavedValues& saved, bool splits,
              const Runtime& runtime, Dropout dropout) {
  // The stacks that recompute per op have a product for each projection.
  if (runtime.fused_projections && saved.redone.mode != Recompute::per_op) fuse_projections(block);
  (trains ? differentiate : remove_markers)(block);
  recompute(block, saved.redone, runtime);
  expand_rings(block, runtime.cp_exchange);
  if (splits) split_backward(block);
  if (runtime.overlap_tp || runtime.overlap_tp_backward) overlap_tp_backward(block);
  choose_kernels(block, runtime, dropout);
  choose_issuer(block, runtime, trains);
  if (runtime.fused_kernels) fuse_routing(block);
  if (runtime.ep_dispatch == ExpertDispatch::deepep) fuse_dispatch(block);
  if (runtime.compile) fuse_pointwise(block);
  if (dropout.hidden) reserve_dropout_masks(block);
  choose_storage(block, runtime);
  if (!runtime.fused_kernels) keep_eager_results(block);
  if (saved.under_autocast) keep_autocast_copies(block, runtime);
  if (runtime.loss_chunks > 1 && runtime.fp32_logit_copies == 0) {
    keep_one_chunk_of_logits(block, runtime);
  }
  if (saved.on_host) offload_activations(block, runtime.overlap_offload);
  insert_waits(block);
  insert_releases(block);
  return block;
}

Program lower(const Job& job) {
  if (job.workload.generates() && job.workload.capacity == 0) return lower_generation(job);
  const Layout& layout = job.layout;
  const BlockTable block_table = BlockTableMaker(job).block_table(layout);
  Program program{mesh_of(job.model, layout), Group::pp};
  for (const Phase phase : every<Phase>()) {
    program.pacing[phase] = pacing_of(job.runtime, layout, phase);
  }
  std::map<const StageTemplate*, std::shared_ptr<const RoleCode>> distinct;
  for (const auto& stage_template : stage_templates_of(block_table, job, layout)) {
    auto& stage = distinct[stage_template.get()];
    if (!stage) stage = std::make_shared<const RoleCode>(filled_in(*stage_template, block_table));
    const int64_t index = std::ssize(program.roles);
    program.roles.push_back(
        {{index}, stage, {}, schedule_stage(pipeline_of(layout, job.workload), index)});
  }
  for (int64_t place = 0, first = 0; const int64_t layers : layout.stage_layers) {
    program.roles[stage_at(layout.schedule, layout.pp(), place++)].first_layers.push_back(first);
    first += layers;
  }
  return program;
}

}  // namespace meshwright
