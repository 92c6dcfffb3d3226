// The audio part of NeMo's SALM and Canary-Qwen (nemo/collections/speechlm2): a FastConformer
// encoder (arXiv 2305.05084), an adapter of further Conformer layers if any, and a linear
// projector.
//
// It has NeMo's weights and token rate, and nearly its FLOPs and activations, but not its numbers:
//  - a position's score is that of the key's own position, without Transformer-XL's shift;
//  - BatchNorm scales and shifts, but takes no statistics;
//  - the 3 × 3 convolutions that subsample run along the flattened plane, with SiLU.

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/base/limits.h"
#include "planner/models/encoder.h"
#include "planner/models/transformer.h"
#include "planner/nn/attention.h"
#include "planner/nn/encoder_layers.h"

namespace meshwright {
namespace {

/// The sizes of Conformer layers (arXiv 2005.08100).
struct ConformerSizes {
  int64_t hidden;
  int64_t heads;
  int64_t ffn;
  int64_t kernel;
  bool bias;
  double gain;
};

int64_t length_in_tokens(Node x) { return x.shape()[kTokenDim].bound().largest(); }

/// Both terms of a score come from one product, of queries and keys that are twice as wide.
Node attend_with_positions(Node x, const ConformerSizes& sizes) {
  Builder& builder = *x.builder;
  const auto [hidden, heads, ffn, kernel, bias, gain] = sizes;
  const int64_t length = length_in_tokens(x);
  const Node q = linear("self_attn.linear_q", x, hidden, {bias});
  const Node k = linear("self_attn.linear_k", x, hidden, {bias});
  const Node v = linear("self_attn.linear_v", x, hidden, {bias});
  // Ones that turn with their positions are sinusoids.
  Node places = builder.emit(OpKind::fill, {}, {{length, 1, hidden}, x.value().dtype}, Scalar{1});
  places = rotate(places, {.head_dim = hidden, .tokens = {{0, length}}});
  places = linear("self_attn.linear_pos", places, hidden);
  places = builder.emit(OpKind::scale, {places}, k.with(kFeatureDim, hidden), Affine{});

  const Node for_keys = q + learned("self_attn.pos_bias_u", q, hidden);
  const Node for_places = q + learned("self_attn.pos_bias_v", q, hidden);
  const Node queries = concat(for_keys, for_places, heads);
  const Node out = cross_attention(queries, concat(k, places, heads), v, 2 * hidden / heads);
  return linear("self_attn.linear_out", out, hidden, {bias, gain});
}

/// The scale and the shift of the norm are folded into the depthwise convolution.
Node convolution_module(Node x, const ConformerSizes& sizes) {
  const auto [hidden, heads, ffn, kernel, bias, gain] = sizes;
  const int64_t length = length_in_tokens(x);
  x = linear("conv.pointwise_conv1", x, 2 * hidden, {bias});
  const Node gate = activate(Function::sigmoid, slice(x, hidden, hidden));
  x = token_range(slice(x, 0, hidden) * gate, 0, length + kernel / 2);

  const Node scale = learned("conv.batch_norm.weight", x, hidden, 1);
  Node shift = learned("conv.batch_norm.bias", x, hidden);
  if (bias) shift = shift + learned("conv.depthwise_conv.bias", x, hidden) * scale;
  Node taps = learned("conv.depthwise_conv.weight", x, hidden * kernel);
  taps = taps * repeat(scale, 1, kernel);
  x = x.builder->emit(OpKind::convolve, {x, taps, shift}, x.with(kFeatureDim, hidden),
                      Function::silu);
  return linear("conv.pointwise_conv2", token_range(x, kernel / 2, length), hidden, {bias, gain});
}

Node conformer_layer(Node x, const ConformerSizes& sizes) {
  const auto half_mlp = [&](const std::string& name) {
    const Node h = branch_norm("norm_" + name, x, kLayerNorm);
    return affine(encoder_mlp(name + ".linear1", name + ".linear2", h,
                              {sizes.ffn, sizes.hidden, Function::silu, sizes.bias, sizes.gain}),
                  0.5);
  };
  x = x + half_mlp("feed_forward1");
  const Node h = branch_norm("norm_self_att", x, kLayerNorm);
  x = x + x.builder->in_module(RecomputeModule::attention,
                               [&] { return attend_with_positions(h, sizes); });
  x = x + convolution_module(branch_norm("norm_conv", x, kLayerNorm), sizes);
  x = x + half_mlp("feed_forward2");
  return branch_norm("norm_out", x, kLayerNorm);
}

struct FastConformer final : Encoder {
  FastConformer()
      : Encoder("fastconformer", {.is_audio = true, .patch = 8, .splits_over_tp = false}) {
    layers = 32;
    hidden = 1024;
    heads = 8;
  }

  int64_t mel_bins = 128;
  int64_t channels = 256;  ///< Of the convolutions that subsample.
  int64_t kernel = 9;
  bool bias = true;
  int64_t adapter_layers = 0;
  ConformerSizes adapter{};  ///< A size of 0 is the encoder's.

  ModelFields fields() override {
    constexpr int64_t kMostAdapterLayers = 32;
    ModelFields own = Encoder::fields();
    own.back().example = {};
    return own +
           ModelFields{size_field("mel_bins", mel_bins, limits::kChannels, {.twin = 10}),
                       size_field("subsampling", media().patch, limits::kPatch, {.least = 2}),
                       size_field("subsampling_channels", channels, limits::kChannels, {.twin = 3}),
                       size_field("conv_kernel", kernel, limits::kPatch),
                       switch_field("bias", bias),
                       size_field("adapter_layers", adapter_layers, kMostAdapterLayers,
                                  {.least = 0, .twin = 1}),
                       size_field("adapter_hidden", adapter.hidden, kWidest),
                       size_field("adapter_heads", adapter.heads, limits::kHeads),
                       size_field("adapter_ffn", adapter.ffn, limits::kFfn),
                       size_field("adapter_conv_kernel", adapter.kernel, limits::kPatch)};
  }

  void complete(const Field& field) override {
    Encoder::complete(field);
    if (ffn == 0) ffn = 4 * hidden;
    if (adapter.hidden == 0) adapter.hidden = hidden;
    if (adapter.heads == 0) adapter.heads = heads;
    if (adapter.ffn == 0) adapter.ffn = 4 * adapter.hidden;
    if (adapter.kernel == 0) adapter.kernel = kernel;
    if (!std::has_single_bit(static_cast<uint64_t>(media().patch))) {
      reject_sizes(field, fmt::format("audio cannot be subsampled by {}", media().patch),
                   "each convolution halves it: make `audio.subsampling` a power of 2");
    }
    if (kernel % 2 == 0 || adapter.kernel % 2 == 0) {
      reject_sizes(field, "a convolution of `audio` has no middle tap",
                   "make `conv_kernel` and `adapter_conv_kernel` odd");
    }
    if (hidden % 2 != 0 || adapter.hidden % 2 != 0) {
      reject_sizes(field, "the positions of `audio` have a sine for each cosine",
                   "make `hidden` and `adapter_hidden` even");
    }
    if (adapter_layers > 0 && adapter.hidden % adapter.heads != 0) {
      reject_sizes(field,
                   fmt::format("an adapter of width {} does not split into {} heads",
                               adapter.hidden, adapter.heads),
                   "make `audio.adapter_hidden` a multiple of `audio.adapter_heads`");
    }
  }

  void narrow(const Layout&) override {
    cap(head_dim, 2);
    hidden = heads * head_dim;
    cap(ffn, 12);
    cap(adapter.hidden, 4 * adapter.heads);
    cap(adapter.ffn, 10);
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    constexpr int64_t kTaps = 9;
    Builder builder(*this, recipe, parallel, "the audio's subsampling",
                    "perception.encoder.pre_encode.");
    const int64_t tokens = media_shape(builder).own_tokens();
    int64_t frames = tokens * media().patch / 2;
    int64_t bins = ceil_div(mel_bins, 2);
    Node x = read_items(builder, Feed::mel, frames * bins, kTaps);
    x = activate(Function::silu, linear("conv.0", x, channels, {.bias = true}));
    for (int64_t index = 2; frames > tokens; index += 3) {
      frames /= 2;
      bins = ceil_div(bins, 2);
      const Node taps = learned(fmt::format("conv.{}.weight", index), x, channels * kTaps);
      const Node shift = learned(fmt::format("conv.{}.bias", index), x, channels);
      x = builder.emit(OpKind::convolve, {x, taps, shift}, x.with(kFeatureDim, channels),
                       Function::identity);
      x = reshape(token_range(x, 0, 4 * frames * bins), frames * bins, 4 * channels);
      x = linear(fmt::format("conv.{}", index + 1), slice(x, 3 * channels, channels), channels,
                 {.bias = true});
      x = activate(Function::silu, x);
    }
    return builder.give(
        {linear("out", reshape(x, tokens, bins * channels), hidden, {.bias = true})});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind) const override {
    Builder builder(*this, recipe, parallel, "an audio layer", "perception.encoder.layers.{}.");
    return builder.give({conformer_layer(
        take_items(builder), {hidden, heads, ffn, kernel, bias, residual_gain(*this)})});
  }

  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the audio's projector", "perception.");
    Node x = take_items(builder);
    if (adapter_layers > 0)
      x = linear("modality_adapter.pre_encode", x, adapter.hidden, {.bias = true});
    const ConformerSizes sizes{adapter.hidden, adapter.heads, adapter.ffn,
                               adapter.kernel, true,          residual_gain(*this)};
    for (int64_t i = 0; i < adapter_layers; ++i) {
      x = builder.under_name(fmt::format("modality_adapter.layers.{}.", i),
                             [&] { return conformer_layer(x, sizes); });
    }
    return builder.give({linear("proj", x, media().width, {.bias = true})});
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    std::vector<std::string> projector{"perception.proj"};
    if (adapter_layers > 0) projector.emplace_back("perception.modality_adapter");
    return {{"encoder", {"perception.encoder"}}, {"projector", projector}};
  }

  [[noreturn]] static void refuse() {
    refuse_to_save("transformers has no language model with a FastConformer encoder",
                   "save the language model alone, with `parts: [language]`");
  }
  [[nodiscard]] nlohmann::ordered_json library_config(const Workload&) const override { refuse(); }
  [[nodiscard]] nlohmann::ordered_json whole_config(nlohmann::ordered_json,
                                                    const Workload&) const override {
    refuse();
  }
  void to_library(SavedTensors&, TensorsOf) const override { refuse(); }
  void nest_language(SavedTensors&) const override { refuse(); }
  [[nodiscard]] SavedTensors library_batch(const TestBatch&) const override { refuse(); }
};

const FamilyOf<FastConformer> fastconformer_family({});

}  // namespace
}  // namespace meshwright
