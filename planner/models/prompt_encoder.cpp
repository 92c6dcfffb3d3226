#include "planner/models/prompt_encoder.h"

#include <algorithm>

#include "planner/base/limits.h"

namespace meshwright {

ModelFields PromptEncoder::fields() {
  return {size_field("layers", layers, limits::kLayers, {.example = "24"}),
          size_field("hidden", hidden, limits::kHidden, {.example = "4096"}),
          size_field("heads", heads, limits::kHeads, {.example = "64"}),
          size_field("ffn", ffn, limits::kFfn, {.example = "10240"})};
}

void PromptEncoder::encode(ForwardPass& pass, const Extent& size) const {
  Features x = embed(pass, size[2]);
  pass.stack(layers);
  x = layer(pass, x);
  pass.stack(1);
  finish(pass, x);
}

int64_t PromptEncoder::parameters() const {
  ForwardPass pass;
  encode(pass, {1, 1, 1});
  return pass.parameters();
}

int64_t PromptEncoder::gathered_parameters() const {
  ForwardPass pass;
  const Features x = embed(pass, 1);
  pass.stack(std::min<int64_t>(2, layers));
  layer(pass, x);
  return pass.parameters();
}

Features encoder_attention(ForwardPass& pass, const Features& x, int64_t norm_vectors,
                           const EncoderAttention& sizes) {
  const Features normed = pass.norm(x, norm_vectors);
  const Features queries = pass.linear(normed, sizes.queries, sizes.qkv_bias);
  const Features keys = pass.linear(normed, sizes.keys, sizes.qkv_bias);
  const Features values = pass.linear(normed, sizes.keys, sizes.qkv_bias);
  // A mask of padding makes the kernel compute every score, also in a causal model.
  const Features mixed = pass.attend(queries, keys.cells());
  return pass.map(pass.linear(mixed, x.channels, sizes.out_bias), 2);
}

Features encoder_mlp(ForwardPass& pass, const Features& x, int64_t norm_vectors, int64_t ffn,
                     bool gated, bool bias) {
  const Features normed = pass.norm(x, norm_vectors);
  Features inner = pass.map(pass.linear(normed, ffn, bias));
  if (gated) inner = pass.map(pass.linear(normed, ffn, bias), 2);
  return pass.map(pass.linear(inner, x.channels, bias), 2);
}

Features look_up(ForwardPass& pass, int64_t vocab, int64_t hidden, int64_t tokens) {
  pass.declare(vocab * hidden);
  return pass.map(pass.input(hidden, {1, 1, tokens}));
}

}  // namespace meshwright
