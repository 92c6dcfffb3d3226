#include <fmt/format.h>

#include "planner/base/quantity.h"
#include "planner/nn/parallel_config.h"
#include "sim/rules/wiring_rules.h"

namespace meshwright {

void check_positions(const WiredLayout& subject, Diagnostics& diagnostics) {
  if (subject.wiring().positions == Positions::global || subject.layout.sp() == 1) return;
  const Rank first = subject.mesh[Group::sequence].member(0, 0);
  const Rank second = subject.mesh[Group::sequence].member(0, 1);
  diagnostics.push_back(
      {.rule = "data.positions",
       .key = "wiring.positions",
       .message = fmt::format("ranks {} and {} hold different tokens of one sequence, but both "
                              "count positions from 0",
                              first, second),
       .help = "number the tokens before the sequence is split, and split the positions with them",
       .ranks = {first, second}});
}

void check_padding(const WiredLayout& subject, Diagnostics& diagnostics) {
  if (subject.wiring().mask_padding || subject.program == nullptr) return;
  const Job job = subject.job();
  const int64_t padding = padded_length(job, parallel_config_of(job.layout)) - job.workload.seq_len;
  // Padding comes last, where a causal mask hides it anyway.
  if (padding == 0 || !job.model.is_diffusion()) return;
  diagnostics.push_back(
      {.rule = "shape.padding_attended",
       .key = "wiring.mask_padding",
       .message =
           fmt::format("sp {} pads {} with {} more, and every token attends to the padding",
                       job.layout.sp(), format_count(job.workload.seq_len, "token"), padding),
       .help =
           "mask the padding or trim it before attention; or use `sp_mode: uaa`, which needs none",
       .ranks = {subject.mesh[Group::sequence].member(0, job.layout.sp() - 1)}});
}

}  // namespace meshwright
