#pragma once

#include <optional>

#include "planner/ir/block.h"
#include "planner/nn/recipe.h"

namespace meshwright {

/// The block for what a stage keeps once a step: the loss, the number of targets that it is
/// averaged over, and the gradient's norm.
Block step_block(const Job& job, const Mesh& mesh, bool computes_loss);

/// The group that a name in `wiring.norm_sum` stands for among these owners, if any.
std::optional<Group> norm_group(Group named, const Job& job, const Mesh& mesh, Owners owners);

/// Appends to a body the ops that divide `value` by what `key` comes to on each rank.
void divide(Block& block, Entry entry, ValueId value, Wired key);

}  // namespace meshwright
