#pragma once

#include "planner/ir/block.h"

// The last two passes over a differentiated block. A micro-batch runs its bodies in the order
// forward, backward, weights, retire.
namespace meshwright {

/// Gives each start that has none its `wait`. A collective or a receive is waited for at once. A
/// send does not block: its wait goes to the end of the backward pass, which took the answer to it,
/// or else to `retire`.
void insert_waits(Block& block);

/// Frees each micro-batch value after its last use. What `forward` leaves behind are the saved
/// activations.
void insert_releases(Block& block);

}  // namespace meshwright
