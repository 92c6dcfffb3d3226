#pragma once

#include "planner/ir/program.h"
#include "planner/lower/runtime_passes.h"
#include "planner/lower/sharding.h"
#include "planner/nn/parallel_config.h"
#include "planner/nn/recipe.h"

namespace meshwright {

/// Lowers a job into the program that is costed, verified, simulated and run.
Program lower(const Job& job);

Mesh mesh_of(const Model& model, const Layout& layout);

/// Runs the passes that make a forward body into all of a block's bodies.
Block compile(Block block, bool trains, const SavedValues& saved = {}, bool splits = false,
              const Runtime& runtime = {}, Dropout dropout = {});

}  // namespace meshwright
