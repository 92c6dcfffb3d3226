#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace meshwright {

struct SavedTensor {
  std::vector<int64_t> shape;
  std::variant<std::vector<float>, std::vector<int64_t>> values;  ///< Row-major.
};

using SavedTensors = std::map<std::string, SavedTensor>;

/// The contents of a .safetensors file: the header's length, a JSON header, then the tensors.
std::string safetensors_bytes(const SavedTensors& tensors);

}  // namespace meshwright
