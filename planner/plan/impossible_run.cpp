#include "planner/plan/impossible_run.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/cost/cached/cost_model.h"

namespace meshwright {
namespace {

/// Of the fullest rank: one copy in the workload's type, with no master copy and nothing gathered.
double bare_weight_bytes(const Job& job, const Gpu& gpu) {
  Stages stages(job, gpu);
  const StageSummaries summaries = stages.summarize(job.layout);
  double fullest = 0;
  for (const StageInvocations& stage : summaries.invocations->distinct) {
    double bytes = 0;
    for (const int16_t slot : stage.parameter_work->state_blocks) {
      const Block& block = *summaries.block_table->sharding->block_table.blocks[slot];
      const ShardedState& sharded_state = block.sharded_state.value();
      const double whole = expected_bytes(block.values[buffer::kWeights]);
      if (!sharded_state.weights_for_each_use) {
        bytes += whole;
      } else if (!block.values[sharded_state.master].on_host) {
        bytes += whole / static_cast<double>(sharded_state.shards.members);
      }
    }
    fullest = std::max(fullest, bytes);
  }
  return fullest;
}

std::optional<Impossibility> why_too_fast(const Job& job, double seconds, const Gpu& gpu) {
  // Even fp32 is held against the 16-bit peak, since it may have run as TF32.
  const double asked = gpu.peak(job.runtime.matmul_dtype.value_or(MatmulType::bf16));
  const double peak = std::max({gpu.flops, gpu.fp32_flops, asked});
  const int64_t gpus = job.layout.world_size();
  Workload step = job.workload;
  if (step.generates()) step.seq_len = 1;
  const double least = model_flops(job.model, step) / (peak * static_cast<double>(gpus));
  if (seconds >= least) return std::nullopt;
  return Impossibility{
      fmt::format("a step of {:.3g} s is {:.0f}% of the peak of {} × {}, which needs {:.3g} s",
                  seconds, 100 * least / seconds, gpus, gpu.name, least),
      "give the time of a whole step, with all of its micro-batches, and check `workload`"};
}

}  // namespace

std::optional<Impossibility> why_impossible(const TimedRun& run, const Gpu& gpu) {
  // That preset's figures are round ones, and no limit of any machine.
  const bool has_limits = gpu.name != "cpu";
  if (run.step_time && has_limits) {
    if (auto found = why_too_fast(run.job, *run.step_time, gpu)) return found;
  }
  if (!run.memory) return std::nullopt;
  const auto size = [](double bytes) { return format_quantity(bytes, Dimension::bytes); };
  constexpr auto kHelp = "give `torch.cuda.max_memory_allocated` of the fullest rank";
  if (has_limits && *run.memory > gpu.memory) {
    return Impossibility{fmt::format("a peak of {} is more than the {} that one {} has",
                                     size(*run.memory), size(gpu.memory), gpu.name),
                         kHelp};
  }
  if (const double weights = bare_weight_bytes(run.job, gpu); *run.memory < weights) {
    return Impossibility{fmt::format("a peak of {} is less than a rank's weights, which take {}",
                                     size(*run.memory), size(weights)),
                         kHelp};
  }
  return std::nullopt;
}

}  // namespace meshwright
