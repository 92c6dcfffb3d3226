#include "planner/nn/blocks.h"

namespace meshwright {

ModelBlocks model_blocks(const Recipe& recipe, const ParallelConfig& parallel) {
  const EnumTable<Family, Architecture> families{{llama(), gpt(), wan(), magi2()}};
  const Architecture& family = families[recipe.model.family];
  ModelBlocks blocks{family.embedding(recipe, parallel), {}, family.head(recipe, parallel)};
  for (int64_t layer = 0; layer < recipe.model.layers; ++layer) {
    const LayerKind kind = kind_of_layer(recipe.model, layer);
    if (!blocks.layers.contains(kind)) blocks.layers[kind] = family.layer(recipe, parallel, kind);
  }
  return blocks;
}

}  // namespace meshwright
