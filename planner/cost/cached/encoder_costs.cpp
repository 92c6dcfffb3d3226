#include "planner/cost/cached/encoder_costs.h"

#include <algorithm>

#include "planner/cost/cached/lower_bound.h"
#include "planner/cost/cached/timed_block.h"
#include "planner/lower/lower.h"

namespace meshwright {

PartCost encoder_cost(std::string_view name, const Job& job, const StageSummaries& stages,
                      Network& network) {
  const Mesh mesh = mesh_of(job.model, job.layout);
  const BlockTable table = BlockTableMaker(job).block_table(job.layout);
  const BlockSummaries blocks = stages.block_table->blocks;
  PartCost cost{name};
  FootprintOf<double> forward;
  for (const auto& [slots, layer, part] : table.encoders) {
    if (part->name != name) continue;
    const BlockSummary& block = *blocks[slots.block];
    const TimedBlock passes = timed(block, mesh, network);
    for (const Entry entry : {Entry::forward, Entry::backward, Entry::weights}) {
      cost.seconds += passes.bodies[entry].after.seconds;
    }
    forward.append(block.totals[Entry::forward]);
    for (const int32_t slot : slots.state_blocks) cost.weights += total(blocks[slot]->resident);
    cost.memory += parameter_work_of(slots.state_blocks, table, blocks, mesh, network).bytes;
  }
  cost.seconds *= static_cast<double>(job.layout.num_micro_batches);
  const int64_t held = std::clamp<int64_t>(in_flight(pipeline_of(job.layout, job.workload), 0), 1,
                                           job.layout.num_micro_batches);
  cost.memory += static_cast<double>(held - 1) * forward.net + forward.peak;
  return cost;
}

}  // namespace meshwright
