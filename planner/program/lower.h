#pragma once

#include "planner/models/split.h"
#include "planner/program/program.h"
#include "planner/program/sharding.h"

namespace meshwright {

/// Lowers a job into the program that is costed, verified, simulated and run.
Program lower(const Job& job);

Mesh mesh_of(const Model& model, const Layout& layout);

/// Runs the passes that make a forward body into all of a block's bodies.
Block compile(Block block, bool trains, const Recomputation& redone = {}, bool splits = false,
              const Runtime& runtime = {});

}  // namespace meshwright
