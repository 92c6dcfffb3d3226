#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/nn/recipe.h"

namespace meshwright {

/// The layers of each stage, so that all have about the same FLOPs, the head's included. Nothing if
/// the layers are so alike that counting them will do, or are fewer than the stages.
std::optional<std::vector<int64_t>> stages_by_flops(const Recipe& recipe, int64_t stages);

}  // namespace meshwright
