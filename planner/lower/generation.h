#pragma once

#include <cstdint>

#include "planner/ir/program.h"
#include "planner/nn/recipe.h"

// A served job as a program. Each pass is lowered as a job of its own, and the passes are then
// joined as the chunks of one program, in which they share their weights and their caches.
namespace meshwright {

/// One forward pass of one micro-batch.
struct ServedPass {
  int64_t requests;
  int64_t tokens;      ///< That are new, of each request.
  int64_t cached = 0;  ///< Before those. If there are any, only one token is new.
};

/// The pass alone. Nothing in it allocates its caches, so it can be costed but not run.
Program lower_pass(const Job& job, const ServedPass& pass);

/// How many steps of decoding follow the prefill in a job's program. Later ones differ only in
/// their positions.
int64_t decoded_steps(const Workload& workload);

/// The prefill of every request, and then those steps. `lower` calls it.
Program lower_generation(const Job& job);

/// What that program must equal: the job as one pass over the same tokens, with no cache, which
/// gives the logits of the last `output_len` positions. Any other kind of job stays as it is.
Job as_whole_pass(Job job);

/// Marks the ops for which a serving engine launches no kernel of their own.
void choose_serving_kernels(Block& block, const Runtime& runtime);

}  // namespace meshwright
