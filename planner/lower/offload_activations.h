#pragma once

#include "planner/ir/block.h"

namespace meshwright {

/// Copies what a layer saves to the host after its forward pass, and back before its backward pass.
/// The copies are costed as hidden by the neighbouring layer, as far as that one's compute reaches.
void offload_activations(Block& block, bool overlaps);

}  // namespace meshwright
