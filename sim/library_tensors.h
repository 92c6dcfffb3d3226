#pragma once

#include "planner/spec/model.h"
#include "sim/parity.h"
#include "sim/safetensors.h"

namespace meshwright {

enum class TensorsOf : uint8_t { weights, gradients };

/// Weights or gradients, by their names in `parameters_of`, as the files of the model that
/// `library_config` describes name and shape them.
SavedTensors library_tensors(const Model& model, const NamedFloats& values, TensorsOf kind);

}  // namespace meshwright
