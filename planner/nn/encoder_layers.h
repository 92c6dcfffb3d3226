#pragma once

#include <string>
#include <vector>

#include "planner/nn/layers.h"
#include "planner/nn/media.h"

// Layers of the encoders of images and audio. Their values have each item as a sample of its own,
// with those of one sample next to each other.
namespace meshwright {

/// Of the encoder that `builder` writes.
MediaShape media_shape(const Builder& builder);

/// `length` rows of a feed for each item.
Node read_items(Builder& builder, Feed feed, int64_t length, int64_t features);

/// The encoder's residual stream, as the block before gave it.
Node take_items(Builder& builder);

/// The same elements, as PyTorch would reshape [samples, tokens, features].
Node reshape(Node x, int64_t tokens, int64_t features);

/// `count` tokens from `first` on. Outside the sequence they are zeros.
Node token_range(Node x, int64_t first, int64_t count);

/// The first `count` ids of a feed pick rows of a table that every rank has whole. They are the
/// same for all items.
Node look_up_positions(Builder& builder, const std::string& name, int64_t rows, Feed feed,
                       int64_t count, bool is_fixed = false);

struct EncoderMlp {
  int64_t width;
  int64_t outputs;
  Function function;
  bool bias = true;
  double gain = 1;  ///< Of the second layer's test weights.
};

/// Two linear layers of those names, which `tp` splits between them.
Node encoder_mlp(const std::string& first, const std::string& second, Node x, EncoderMlp mlp);

/// The block between an encoder and the language model. It spreads each of `results` over a rank's
/// part of the residual stream, with zeros for the tokens that are no placeholders.
Block place_results(const Recipe& recipe, const ParallelConfig& parallel,
                    const Placeholders& placeholders, const std::vector<Value>& results);

}  // namespace meshwright
