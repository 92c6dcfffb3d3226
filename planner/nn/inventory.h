#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "planner/nn/parallel_config.h"

namespace meshwright {

/// Weights do not depend on the data, so the least will do to list them.
Recipe least_recipe(const Model& model);

/// Each parameter and buffer of the whole model once, with its layer's number in its name.
std::vector<Parameter> parameters_of(const Model& model);

/// The same, with the workload's adapters.
std::vector<Parameter> parameters_of(const Recipe& recipe);
std::vector<Parameter> parameters_of(const Part& part, const Recipe& recipe);

/// Of the parts that a step runs.
int64_t count_parameters(const Model& model);

struct PartParameters {
  std::string_view name;
  int64_t count;
};

/// Of every part, with those that are only costed, in the order in which they run.
std::vector<PartParameters> parameters_by_part(const Model& model);
int64_t count_all_parameters(const Model& model);

}  // namespace meshwright
