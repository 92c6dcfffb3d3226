#pragma once

#include <compare>
#include <string>
#include <vector>

#include "planner/ir/block.h"
#include "planner/nn/recipe.h"

namespace meshwright {

/// What an engine does with a joint prompt under `sp`. One that it does not split is whole on every
/// rank.
enum class PromptSplit : uint8_t {
  if_even,
  padded,  ///< In a model that `pads_prompt`, and otherwise if it is even.
  never,
};

/// All of a layout that the shape of a model's blocks depends on. The default is one rank.
struct ParallelConfig {
  int64_t batch = 1;  ///< Samples in a micro-batch.
  int64_t cfg = 1;
  int64_t ring = 1;
  int64_t ulysses = 1;
  int64_t tp = 1;
  int64_t ep = 1;
  int64_t etp = 1;
  bool tp_sequence_parallel = false;  ///< Never set when `tp` is 1.
  SpMode sp_mode = SpMode::strict;
  std::vector<std::string> hsdp_ignore;
  PromptSplit prompt_split = PromptSplit::if_even;

  [[nodiscard]] int64_t sp() const { return ring * ulysses; }
  auto operator<=>(const ParallelConfig&) const = default;
};

ParallelConfig parallel_config_of(const Layout& layout);

/// The tokens of one member of `Group::sequence`. Positions from `seq_len` on are padding.
///
/// Tokens are split equally over `ring`, in the balanced order of ring.h if attention is causal.
/// Each part is then split over `ulysses`, where low members take what is left over.
Runs tokens_of(const Recipe& recipe, const ParallelConfig& parallel, int64_t member);

/// The same for every rank.
Runs own_tokens(const Recipe& recipe, const ParallelConfig& parallel);

/// The sequence's length with its padding.
int64_t padded_length(const Recipe& recipe, const ParallelConfig& parallel);

/// The tokens of a diffusion model that are video. Audio follows them, and then text.
int64_t video_tokens(const Recipe& recipe);

/// The prompt's tokens under `Prompt::joint`, and otherwise 0. `seq_len` does not count them.
int64_t joint_tokens(const Part& part, const Workload& workload);

bool keeps_prompt_whole(const Part& part, const Workload& workload, const ParallelConfig& parallel);

/// Each rank's part of those. Positions from `text_len` on are padding.
Slice own_prompt_tokens(const Part& part, const Workload& workload, const ParallelConfig& parallel);
/// The length of that part, which is the same on every rank.
int64_t prompt_share(const Part& part, const Workload& workload, const ParallelConfig& parallel);

/// The terms of one sample's loss, if no label is masked.
double targets_per_sample(const Recipe& recipe);

/// Who holds the routed experts. Experts by head are split over `ulysses`, unless `tp` does it.
Owners owners_of_experts(const Part& part, const ParallelConfig& parallel);

}  // namespace meshwright
