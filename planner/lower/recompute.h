#pragma once

#include "planner/ir/block.h"
#include "planner/job/recomputation.h"
#include "planner/job/runtime.h"

namespace meshwright {

/// Makes the backward pass run some forward ops again, rather than save their results. Each runs
/// just before its first use there, and only if it has one. Collectives are ops like any other.
/// docs/axes.md says which ops each mode and module stands for.
void recompute(Block& block, const Recomputation& what, const Runtime& runtime);

}  // namespace meshwright
