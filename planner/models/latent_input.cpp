#include "planner/models/latent_input.h"

#include <functional>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/library_keys.h"
#include "planner/nn/ends.h"

namespace meshwright {
namespace {

int64_t patch_cells(const LatentStream& latents) { return patch_width(latents) / latents.channels; }

float input_at(const LatentStream& latents, const TestBatch& batch, int64_t sample,
               int64_t position, int64_t feature) {
  const int64_t noised = patch_width(latents);
  return feature < noised ? batch.real(Feed::noised, sample, position, feature)
                          : batch.real(Feed::condition, sample, position, feature - noised);
}

/// The value of a sample at a patch, a channel, and a cell of that patch.
using CellValue = std::function<float(int64_t, int64_t, int64_t, int64_t)>;

SavedTensor unpatched(const LatentStream& latents, const Workload& workload, int64_t channels,
                      const CellValue& value_at) {
  const Extent& latent = workload.latent;
  const Extent grid = patch_grid(latents, workload);
  const int64_t cells = latent[0] * latent[1] * latent[2];
  Floats values(workload.global_batch * channels * cells);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t cell = i % cells;
    const Extent at{cell / latent[2] / latent[1], cell / latent[2] % latent[1], cell % latent[2]};
    int64_t position = 0;
    int64_t in_patch = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      position = position * grid[axis] + at[axis] / latents.patch[axis];
      in_patch = in_patch * latents.patch[axis] + at[axis] % latents.patch[axis];
    }
    values[i] = value_at(i / cells / channels, position, i / cells % channels, in_patch);
  }
  return {{workload.global_batch, channels, latent[0], latent[1], latent[2]}, values};
}

}  // namespace

ModelField condition_field(LatentStream& latents) {
  return size_field("condition_channels", latents.condition_channels, limits::kChannels,
                    {.least = 0, .twin = 2});
}

void read_channels(const Field& inputs, int64_t predicted, LatentStream& latents) {
  const int64_t all = size_of(inputs, limits::kChannels);
  if (all == 0) return;
  if (predicted > all) {
    refuse_not_modelled(inputs,
                        fmt::format("{} channels of input and {} of output", all, predicted));
    return;
  }
  latents.channels = predicted > 0 ? predicted : all;
  latents.condition_channels = all - latents.channels;
}

Node read_patches(Builder& builder) {
  const LatentStream& latents = builder.part().latents();
  const Node noised = read_own(builder, Feed::noised, patch_width(latents));
  if (latents.condition_channels == 0) return noised;
  const int64_t features = latents.condition_channels * patch_cells(latents);
  return concat(noised, read_own(builder, Feed::condition, features));
}

SavedTensors saved_patches(const LatentStream& latents, const TestBatch& batch) {
  const int64_t tokens = batch.workload.seq_len;
  const int64_t features = input_channels(latents) * patch_cells(latents);
  Floats values(batch.workload.global_batch * tokens * features);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] =
        input_at(latents, batch, i / features / tokens, i / features % tokens, i % features);
  }
  return {{"hidden_states", {{batch.workload.global_batch, tokens, features}, values}},
          {"target", saved_feed(batch, Feed::target, tokens, patch_width(latents))}};
}

SavedTensors saved_videos(const LatentStream& latents, const TestBatch& batch, ChannelOrder order) {
  const int64_t cells = patch_cells(latents);
  const auto input = [&](int64_t sample, int64_t position, int64_t channel, int64_t cell) {
    return input_at(latents, batch, sample, position, channel * cells + cell);
  };
  const auto target = [&](int64_t sample, int64_t position, int64_t channel, int64_t cell) {
    return batch.real(
        Feed::target, sample, position,
        order == ChannelOrder::first ? channel * cells + cell : cell * latents.channels + channel);
  };
  return {{"hidden_states", unpatched(latents, batch.workload, input_channels(latents), input)},
          {"target", unpatched(latents, batch.workload, latents.channels, target)}};
}

void to_convolution(const LatentStream& latents, SavedTensor& weight) {
  const auto [frames, rows, columns] = latents.patch;
  weight.shape = {weight.shape.front(), input_channels(latents), frames, rows, columns};
}

SavedTensor saved_scalars(const TestBatch& batch, Feed feed, float unit) {
  auto values = std::get<Floats>(saved_feed(batch, feed, 1, 1).values);
  for (float& value : values) value /= unit;
  return {{batch.workload.global_batch}, values};
}

}  // namespace meshwright
