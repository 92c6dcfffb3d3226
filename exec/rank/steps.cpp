#include <cmath>

#include "exec/rank/early_receives.h"
#include "exec/rank/native_kernels.h"
#include "exec/rank/worker.h"
#include "planner/lower/generation.h"

namespace meshwright {
namespace {

/// In a larger job only the first rank of each stage is traced, or no viewer could load the file.
constexpr int64_t kMostRanksTraced = 16;

bool is_traced(const Worker& worker) {
  const Grouping& stages = worker.mesh[Group::pp];
  return worker.store == nullptr || worker.mesh.world_size() <= kMostRanksTraced ||
         stages.member(worker.rank, 0) == 0;
}

double loss_of(const Interpreter& interpreter) {
  const double loss = interpreter.loss().defined() ? interpreter.loss().item<double>() : 0;
  return std::isfinite(loss) ? loss : -1;
}

}  // namespace

InterpreterOptions options_for(Worker& worker, double max_norm, bool probing) {
  return {&native_kernels(),        {.max_norm = max_norm},
          worker.platform.device(), probing,
          &worker.stopwatch,        std::bind_front(&Platform::record, &worker.platform)};
}

RankResult run_steps(Worker& worker, const Program& program, const Job& job, const Task& task,
                     const std::function<void(const StepSample&)>& report) {
  RankResult result;
  barrier(worker);
  if (!task.solo) result.warmed_groups = warm_up(worker, program);
  if (task.verify) result.verification = verify_ranks(worker, job);

  const Job whole = as_whole_pass(job);
  EarlyReceives early(worker.communicator);
  const bool posts_early = program.pacing[Phase::forward].receives_early;
  Interpreter interpreter(program, whole, {worker.rank}, posts_early ? early : worker.communicator,
                          options_for(worker, job.workload.clip_norm.value_or(0)));
  const auto step = [&](bool tracing) {
    barrier(worker);
    const int64_t prepared = interpreter.regions_prepared();
    StepSample sample = worker.stopwatch.time([&] { interpreter.advance(); }, tracing);
    sample.compiles = interpreter.regions_prepared() - prepared;
    sample.loss = loss_of(interpreter);
    interpreter.begin_next_step();
    // A receive that is posted ahead waits for work that this rank has yet to issue.
    early.end_step(posts_early && !worker.platform.is_nearly_full());
    return sample;
  };

  // This one loads the kernels, fills the allocator's cache, and has NCCL connect for real sizes.
  interpreter.use_regions(false);
  step(false);
  // A capture can neither use that cache nor free it.
  if (job.runtime.compile_regions) worker.platform.release_cache();
  interpreter.use_regions(true);
  worker.platform.take_peak_memory();
  for (int64_t i = 0; i < task.timed_steps; ++i) report(step(false));
  const PeakMemory peak = worker.platform.take_peak_memory();
  result.allocated_bytes = peak.allocated;
  result.reserved_bytes = peak.reserved;

  // A mark around every kernel slows a step, so the trace has one of its own.
  if (task.trace) step(is_traced(worker));
  result.trace = worker.stopwatch.trace();
  return result;
}

}  // namespace meshwright
