#pragma once

#include "planner/nn/recipe.h"

namespace meshwright {

/// Marks how the user's stack stores the frozen matrices of a layer's forward pass: in
/// `runtime.weight_dtype`, or else as the part's checkpoint does. It also marks the products that a
/// `matmul_dtype` of four bits leaves alone. Only costs change, and an encoder's do not.
void choose_weight_formats(Block& layer, const Part& part, const Recipe& recipe);

}  // namespace meshwright
