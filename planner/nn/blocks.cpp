#include "planner/nn/blocks.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "planner/nn/weight_formats.h"

namespace meshwright {
namespace {

void require_stream(const Block& embedding, const Block& block, const ValueIds& values) {
  const auto same = [&](ValueId given, ValueId own) {
    return embedding.values[given].shape == block.values[own].shape;
  };
  if (std::ranges::equal(embedding.bodies[Entry::forward].back().inputs, values, same)) return;
  throw std::logic_error(fmt::format("{} does not carry what the embedding gives", block.name));
}

}  // namespace

PartBlocks part_blocks(const Part& part, const Recipe& recipe, const ParallelConfig& parallel) {
  PartBlocks blocks{
      part.embedding(recipe, parallel), {}, part.layer_runs(), part.head(recipe, parallel)};
  for (const LayerRun& run : blocks.runs) {
    if (blocks.layers.contains(run.kind)) continue;
    Block& block = blocks.layers[run.kind] = part.layer(recipe, parallel, run.kind);
    choose_weight_formats(block, part, recipe);
    require_stream(blocks.embedding, block, block.bodies[Entry::forward].front().outputs);
    require_stream(blocks.embedding, block, block.bodies[Entry::forward].back().inputs);
  }
  require_stream(blocks.embedding, blocks.head, blocks.head.bodies[Entry::forward].front().outputs);
  return blocks;
}

}  // namespace meshwright
