#pragma once

#include <map>

#include "planner/nn/parallel_config.h"

namespace meshwright {

/// A family of models, as three functions that each write one block's forward pass. The embedding
/// gives what every layer takes and gives, and the head takes.
struct Architecture {
  Block (*embedding)(const Recipe&, const ParallelConfig&);
  Block (*layer)(const Recipe&, const ParallelConfig&, LayerKind);
  Block (*head)(const Recipe&, const ParallelConfig&);
};

Architecture llama();
Architecture gpt();
Architecture wan();
Architecture magi2();

struct ModelBlocks {
  Block embedding;
  std::map<LayerKind, Block> layers;
  Block head;
};

ModelBlocks model_blocks(const Recipe& recipe, const ParallelConfig& parallel = {});

}  // namespace meshwright
