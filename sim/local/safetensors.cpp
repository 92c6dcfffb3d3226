#include "sim/local/safetensors.h"

#include <array>
#include <bit>
#include <span>

#include <nlohmann/json.hpp>

#include "planner/base/integers.h"
#include "planner/interop/outputs.h"

namespace meshwright {

std::string safetensors_bytes(const SavedTensors& tensors) {
  static_assert(std::endian::native == std::endian::little);
  nlohmann::json entries{{"__metadata__", {{"format", "pt"}, {"producer", kTensorProducer}}}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const auto bytes = std::visit(
        [](const auto& values) { return std::as_bytes(std::span(values)); }, tensor.values);
    entries[name] = {{"dtype", tensor.values.index() == 0 ? "F32" : "I64"},
                     {"shape", tensor.shape},
                     {"data_offsets", {data.size(), data.size() + bytes.size()}}};
    data.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  std::string header = entries.dump();
  header.resize(round_up(std::ssize(header), 8), ' ');
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
  return std::string(length.begin(), length.end()) + header + data;
}

}  // namespace meshwright
