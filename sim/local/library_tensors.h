#pragma once

#include "planner/nn/model.h"
#include "sim/local/parity.h"
#include "sim/local/safetensors.h"

namespace meshwright {

enum class TensorsOf : uint8_t { weights, gradients };

/// Weights or gradients, by their names in `parameters_of`, as the files of the model that
/// `library_config` describes name and shape them.
SavedTensors library_tensors(const Model& model, const NamedFloats& values, TensorsOf kind);

}  // namespace meshwright
