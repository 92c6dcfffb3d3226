#pragma once

#include <map>
#include <vector>

#include "planner/nn/parallel_config.h"

namespace meshwright {

/// The forward passes of a part: the embedding, each run's block as often as it says, and the head.
struct PartBlocks {
  Block embedding;
  std::map<LayerKind, Block> layers;
  std::vector<LayerRun> runs;
  Block head;
};

/// A pipeline may cut after any block, so each must take and give what the embedding gives. Throws
/// a `logic_error` that names one that does not.
PartBlocks part_blocks(const Part& part, const Recipe& recipe, const ParallelConfig& parallel = {});

}  // namespace meshwright
