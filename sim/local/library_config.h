#pragma once

#include <nlohmann/json_fwd.hpp>

#include "planner/plan/plan.h"

namespace meshwright {

/// The config.json from which transformers or diffusers builds the recipe's model. Throws a
/// `Failure` that says why, if neither can.
nlohmann::ordered_json library_config(const Recipe& recipe);

}  // namespace meshwright
