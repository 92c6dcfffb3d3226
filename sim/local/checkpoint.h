#pragma once

#include <filesystem>

#include "sim/local/parity.h"

namespace meshwright {

/// Writes a simulated step so that transformers or diffusers can repeat it: config.json, the
/// initial weights, the ranks' gradients (grads.safetensors), and the batch with its loss
/// (batch.safetensors). Throws a `Failure` if neither library has the model.
void save_checkpoint(const std::filesystem::path& folder, const Job& job, const Parity& parity);

}  // namespace meshwright
