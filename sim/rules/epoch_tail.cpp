#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "sim/rules/wiring_rules.h"

namespace meshwright {

void check_epoch_tail(const WiredLayout& subject, Diagnostics& diagnostics) {
  const Layout& layout = subject.layout;
  const Workload& workload = subject.plan.workload;
  const int64_t step = workload.global_batch > 0
                           ? workload.global_batch
                           : layout.dp() * layout.micro_batch_size * layout.num_micro_batches;
  const int64_t steps = workload.samples / step;
  const int64_t tail = workload.samples % step;
  if (tail == 0) return;

  const std::string cause =
      fmt::format("{} leave {} after the last whole step of {}",
                  format_count(workload.samples, "sample"), format_count(tail), format_count(step));
  const std::string help = fmt::format(
      "drop the tail (`sampler_tail: drop`), or use a multiple of {} samples", format_count(step));
  const SamplerTail mode = subject.wiring().sampler_tail;
  if (mode == SamplerTail::pad) {
    diagnostics.push_back({"data.padded_tail", "wiring.sampler_tail",
                           fmt::format("{}, so each epoch repeats {}, from sample 0 on", cause,
                                       format_count(step - tail, "sample")),
                           help, Severity::warning});
  }
  if (mode != SamplerTail::uneven || tail >= layout.dp()) return;

  // The shards below `tail` have one sample more than the others.
  const std::vector<int64_t> shards = subject.by_rank(Wired::data_rank);
  Witness pair{Group::dp, 0, 0};
  for (const Rank rank : subject.mesh[Group::dp].members(0)) {
    if (shards[rank] == 0) pair.first = rank;
    if (shards[rank] == tail) pair.second = rank;
  }
  if (pair.first == pair.second) pair.second = subject.mesh[Group::dp].member(0, tail);
  diagnostics.push_back(
      {.rule = "data.uneven_steps",
       .key = "wiring.sampler_tail",
       .message = fmt::format("{}, so rank {} takes {} and rank {} only {}", cause, pair.first,
                              format_count(steps + 1, "step"), pair.second, format_count(steps)),
       .help = help,
       .ranks = {pair.first, pair.second}});
}

}  // namespace meshwright
