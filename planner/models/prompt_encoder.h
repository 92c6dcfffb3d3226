#pragma once

#include <cstdint>

#include "planner/models/costed_family.h"

namespace meshwright {

/// What the transformers that encode a pipeline's prompt or input image share.
struct PromptEncoder : CostedArchitecture {
  using CostedArchitecture::CostedArchitecture;

  /// The result of the table of tokens or of the patches, for a prompt of that length.
  virtual Features embed(ForwardPass& pass, int64_t prompt) const = 0;
  virtual Features layer(ForwardPass& pass, const Features& x) const = 0;
  virtual void finish(ForwardPass& pass, const Features& x) const = 0;

  /// The depth, the widths and the heads.
  ModelFields fields() override;
  void check_sizes(const Field& /*field*/) const override {}
  void encode(ForwardPass& pass, const Extent& size) const override;
  [[nodiscard]] int64_t parameters() const override;
  /// The embedding, the layer that runs and the one that is prefetched.
  [[nodiscard]] int64_t gathered_parameters() const override;

  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t ffn = 0;
};

struct EncoderAttention {
  int64_t queries;  ///< The features of all heads together,
  int64_t keys;     ///< and those of the keys or the values.
  bool qkv_bias = false;
  bool out_bias = false;
};

/// Each adds its result to `x`. `norm_vectors` is 1 for RMSNorm and 2 for LayerNorm.
Features encoder_attention(ForwardPass& pass, const Features& x, int64_t norm_vectors,
                           const EncoderAttention& sizes);
Features encoder_mlp(ForwardPass& pass, const Features& x, int64_t norm_vectors, int64_t ffn,
                     bool gated, bool bias);

/// Looks so many tokens up in a table.
Features look_up(ForwardPass& pass, int64_t vocab, int64_t hidden, int64_t tokens);

}  // namespace meshwright
