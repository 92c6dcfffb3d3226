#pragma once

#include <cstdint>
#include <vector>

#include "planner/nn/blocks.h"

// The blocks that a step runs: a language model's encoders of images and audio, then the backbone.
//
// Encoders are laid out as Megatron-Bridge lays out Qwen3-VL's (models/qwen_vl). They are on the
// first stage. `tp` splits their heads and MLPs but never their tokens, and every `sp` rank encodes
// all of its samples' items and keeps the results that fall among its own tokens.
namespace meshwright {

struct EncoderBlocks {
  struct Distinct {
    Block forward;
    const Part* part;
    bool is_layer;
  };
  struct Instance {
    size_t block;
    int64_t layer;
  };

  /// What depends on no trained weight is detached, so a frozen encoder has no backward pass. One
  /// that gets no input has its weights, and no ops.
  std::vector<Distinct> distinct;
  std::vector<Instance> order;
};

struct ModelBlocks {
  EncoderBlocks encoders;
  /// Its embedding, and any layers after which results are added, take more values than the others.
  /// Those layers have negative kinds.
  PartBlocks backbone;
};

ModelBlocks model_blocks(const Recipe& recipe, const ParallelConfig& parallel = {});

struct BlockInstance {
  const Block* block;
  int64_t layer;  ///< Within its part.
};

/// All that one sample goes through, in order.
std::vector<BlockInstance> sequence_of(const ModelBlocks& blocks);

/// Whether `tp` splits an encoder. Otherwise each of its ranks runs all of it.
bool splits_over_tp(const Part& encoder, int64_t tp);

/// The useful FLOPs of a forward block in a step: three times its own if its weights are trained,
/// twice if gradients only pass through it or reach adapters, and otherwise once.
double useful_flops(const Block& block, const Workload& workload);

}  // namespace meshwright
