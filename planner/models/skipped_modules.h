#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace meshwright {

inline constexpr size_t kMostSkipped = 64;

/// The modules that a quantized checkpoint leaves alone. Layers of one kind share a block, so a
/// module is left alone in all of them or in none.
struct SkippedModules {
  std::vector<std::string> of_layers;  ///< As in `Quantization::skip`.
  std::string not_followed;            ///< The first entry that this leaves out, if any.
};

/// `listed` has names, wildcards, and regular expressions after `re:`.
SkippedModules skipped_modules(std::span<const std::string> listed, int64_t layers);

}  // namespace meshwright
