#pragma once

#include <cstdint>
#include <string>

#include "planner/base/field.h"
#include "planner/models/family.h"
#include "planner/nn/layers.h"

// What a diffusion transformer reads of a latent: the noised channels that it predicts and, to make
// a video of an image or to fill in a mask, channels of a condition after them.
namespace meshwright {

ModelField condition_field(LatentStream& latents);

/// Sets both kinds of channels from a config's count of all inputs, and of those that it predicts.
void read_channels(const Field& inputs, int64_t predicted, LatentStream& latents);

inline int64_t input_channels(const LatentStream& latents) {
  return latents.channels + latents.condition_channels;
}

/// This rank's patches, with the channel first in each, as a convolution's weights have them.
Node read_patches(Builder& builder);

/// `hidden_states` and `target` as [sample, patch, feature].
SavedTensors saved_patches(const LatentStream& latents, const TestBatch& batch);

/// Where a model's prediction has the channels of a patch.
enum class ChannelOrder : uint8_t { first, last };

/// The same two with their patches put back together, as [sample, channel, frame, row, column].
SavedTensors saved_videos(const LatentStream& latents, const TestBatch& batch, ChannelOrder order);

/// Gives a linear layer over patches the shape of the convolution that the library has for it.
void to_convolution(const LatentStream& latents, SavedTensor& weight);

/// A feed of one number for each sample, divided by `unit`.
SavedTensor saved_scalars(const TestBatch& batch, Feed feed, float unit = 1);

}  // namespace meshwright
