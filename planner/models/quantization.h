#pragma once

#include "planner/base/field.h"
#include "planner/nn/model.h"

namespace meshwright {

/// Reads a config's `quantization_config`, which may be absent, for its backbone.
void read_quantization(const Field& field, Part& part);

}  // namespace meshwright
