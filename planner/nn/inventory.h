#pragma once

#include <cstdint>
#include <vector>

#include "planner/nn/parallel_config.h"

namespace meshwright {

/// Weights do not depend on the data, so the least will do to list them.
Recipe least_recipe(const Model& model);

/// Each parameter and buffer of the whole model once, with its layer's number in its name.
std::vector<Parameter> parameters_of(const Model& model);

/// The same, with the workload's adapters.
std::vector<Parameter> parameters_of(const Recipe& recipe);

int64_t count_parameters(const Model& model);

}  // namespace meshwright
