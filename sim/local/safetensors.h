#pragma once

#include <string>

#include "planner/models/saved_step.h"

namespace meshwright {

/// The contents of a .safetensors file: the header's length, a JSON header, then the tensors.
std::string safetensors_bytes(const SavedTensors& tensors);

}  // namespace meshwright
