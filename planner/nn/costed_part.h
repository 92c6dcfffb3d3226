#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "planner/job/runtime.h"
#include "planner/nn/forward_pass.h"
#include "planner/nn/model.h"

namespace meshwright {

/// Overlapping pieces of one axis of a latent, in cells. A size of 0 takes the axis whole.
struct Tiling {
  int64_t size = 0;
  int64_t step = 0;
  int64_t whole_up_to = 0;  ///< An axis of at most so many cells is not cut.
};

struct VaeShape {
  Extent stride;               ///< The frames and pixels in a latent cell.
  Tiling space;                ///< Of rows and of columns, under `vae_tiling`.
  Tiling frames;               ///< With or without it.
  bool upcasts_video = false;  ///< Its authors run it in fp32 beside a transformer of 16 bits.
};

/// A part of a diffusion pipeline that the layout neither splits nor trains: an encoder of the
/// prompt, or the VAE.
struct CostedPart {
  CostedPart(std::string_view family, std::string_view name) : family(family), name(name) {}
  virtual ~CostedPart() = default;

  /// A VAE encodes the pixels that give a latent of that size. An encoder of text is given a row of
  /// the prompt's tokens.
  virtual void encode(ForwardPass& pass, const Extent& size) const = 0;
  /// Only a VAE has these two.
  virtual void decode(ForwardPass& /*pass*/, const Extent& /*latent*/) const {}
  [[nodiscard]] virtual std::optional<VaeShape> vae() const { return std::nullopt; }

  [[nodiscard]] virtual int64_t parameters() const = 0;
  /// Those that are whole on a rank at one time, if the part is sharded.
  [[nodiscard]] virtual int64_t gathered_parameters() const { return parameters(); }

  std::string_view family;
  std::string_view name;
  std::optional<Format> dtype;  ///< Of its weights, if the plan says.
};

inline bool is_text_encoder(const CostedPart& part) {
  return part.name.starts_with("text_encoder");
}

/// What is left of a model in its program.
inline Model without_costed_parts(Model model) {
  model.costed_parts.clear();
  model.second_transformer = nullptr;
  return model;
}

}  // namespace meshwright
