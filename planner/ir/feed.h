#pragma once

#include <cstdint>

#include "planner/base/enum_table.h"
#include "planner/ir/size.h"

namespace meshwright {

/// What a data loader gives for a position of a sample. At padding it gives zero, or no label.
enum class Feed : uint8_t {
  tokens,
  labels,
  positions,
  noised,  ///< The video latent.
  audio,
  text,
  timestep,
  time_features,  ///< The timestep's cosines, then its sines.
  target,
  mask,               ///< 1 where there is a target.
  pooled_text,        ///< One vector for the whole prompt.
  guidance,           ///< The scale that a distilled model is told, in the timestep's units.
  guidance_features,  ///< Its cosines, then its sines.
  pixels,             ///< Of a patch of an image that an encoder is given.
  mel,                ///< A frame of a spectrogram.
  image_tokens,       ///< What an image encoder made of the image that a video starts from.
  condition,          ///< Channels of the latent that are given and not predicted.
  modality,           ///< 0 for video, 1 for audio and 2 for text.
  corners,            ///< The four rows of a table of positions that lie around each patch.
  corner_weights,     ///< Their shares in its bilinear interpolation.
};
template <>
inline constexpr auto kNames<Feed> =
    names("tokens", "labels", "positions", "noised", "audio", "text", "timestep", "time_features",
          "target", "mask", "pooled_text", "guidance", "guidance_features", "pixels", "mel",
          "image_tokens", "condition", "modality", "corners", "corner_weights");

struct Feeding {
  Feed feed;
  Runs tokens;
};

}  // namespace meshwright
