#pragma once

#include "planner/ir/block.h"

namespace meshwright {

/// Writes a block's backward body from its forward one, by one gradient rule for each op.
///
/// What a rule reads of the forward values is what the op saves: liveness then keeps just those.
/// Rules emit input and weight gradients as separate ops. Communication has rules like any other
/// op, which is where the backward collectives and the pipeline's return path come from.
void differentiate(Block& block);

/// Drops the ops that only carry a gradient rule. `differentiate` ends with this.
void remove_markers(Block& block);

/// Moves the weights' gradients from the backward body to their own.
void split_backward(Block& block);

}  // namespace meshwright
