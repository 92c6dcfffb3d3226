#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/nn/recipe.h"

// Encoders run on the first stage, which therefore gets fewer of the language model's layers.
namespace meshwright {

/// What a model's encoders are worth in layers of its language model.
struct EncoderLoad {
  double time = 0;    ///< By FLOPs.
  double memory = 0;  ///< By parameters or by activations, whichever is more.
};

/// Each of `sp` ranks runs the whole encoder, and only its share of a layer. So it is with `tp`,
/// for an encoder that it does not split.
EncoderLoad encoder_load(const Recipe& recipe, int64_t sp = 1, int64_t tp = 1);

/// An even split in which the encoders count as `first` layers and the head as `last`. The first
/// stage has at least `least`. Nothing if the head outweighs the last stage's share.
std::optional<std::vector<int64_t>> stages_after_encoders(int64_t layers, int64_t stages,
                                                          double first, int64_t last,
                                                          int64_t least);

}  // namespace meshwright
