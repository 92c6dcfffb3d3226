#pragma once

#include <cstdint>
#include <vector>

#include "planner/ir/rotary.h"
#include "planner/nn/recipe.h"

// The images and the audio of a sample, and where their tokens lie in a language model's sequence.
namespace meshwright {

/// Of a mel spectrogram: a hop of 10 ms, in Whisper and in NeMo.
inline constexpr int64_t kFramesPerSecond = 100;

/// What an encoder gets of one sample. An item is an image or a chunk of audio, and attends only to
/// itself. Where there is none, the other sizes are the least that the encoder takes.
struct MediaShape {
  int64_t items = 0;
  int64_t rows = 1;  ///< Of an item, in the encoder's own tokens. Audio has one.
  int64_t columns = 1;
  int64_t tokens = 1;  ///< Of the language model, that an item becomes.

  [[nodiscard]] int64_t own_tokens() const { return rows * columns; }
};

MediaShape media_shape(const MediaStream& media, const Workload& workload);

/// The tokens that an encoder's results replace: a run for each item.
struct Placeholders {
  const Part* encoder;
  MediaShape shape;
  int64_t first;
  int64_t stride;  ///< From one item to the next.

  [[nodiscard]] int64_t end() const { return first + (shape.items - 1) * stride + shape.tokens; }
  [[nodiscard]] bool covers(int64_t position) const {
    return position >= first && position < end() && (position - first) % stride < shape.tokens;
  }
};

/// One for each encoder that gets any input. They follow a token of text, if there is room. Another
/// lies between two images, since that is how a model tells them apart.
std::vector<Placeholders> placeholders_of(const Model& model, const Workload& workload);

/// The shortest sequence that holds them all.
int64_t least_seq_len(const Model& model, const Workload& workload);

/// The language model's first layers, after which an encoder adds further results.
int64_t deep_layers_of(const Model& model, const Workload& workload);

/// What a data loader gives for a placeholder. It is in no rank's part of the vocabulary.
inline constexpr int64_t kPlaceholder = -1;

/// The input at a position that would hold `token`: a placeholder, or a token that is none.
int64_t input_token(const Recipe& recipe, int64_t position, int64_t token);

/// Gives a language model's rotary positions three axes, if an encoder of images asks for that
/// (M-RoPE, arXiv 2409.12191). An image's tokens then turn by their rows and columns, and the text
/// after it goes on from the largest of those.
void turn_by_images(const Recipe& recipe, Rotary& rotary);

/// A row of a table of positions, and its share in a bilinear interpolation.
struct Corner {
  int64_t row;
  double weight;
};

inline constexpr int64_t kCorners = 4;

/// Corner `index % kCorners` of patch `index / kCorners`, if the table is stretched over the image
/// so that their corners meet.
Corner corner_of(const Recipe& recipe, int64_t index);

}  // namespace meshwright
