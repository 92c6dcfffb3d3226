#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "planner/job/workload.h"

namespace meshwright {

/// A part of a diffusion pipeline that the layout neither splits nor trains: an encoder of the
/// prompt, or the VAE.
struct CostedPart {
  explicit CostedPart(std::string_view family) : family(family) {}
  virtual ~CostedPart() = default;

  [[nodiscard]] virtual int64_t parameters() const = 0;
  /// Of a VAE: the frames and pixels in a latent cell.
  [[nodiscard]] virtual std::optional<Extent> stride() const { return std::nullopt; }

  std::string_view family;
  std::string_view name;
};

}  // namespace meshwright
