// CLIP's two encoders (arXiv 2103.00020), as transformers 5.9 has them.

#include <array>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/prompt_encoder.h"

namespace meshwright {
namespace {

constexpr int64_t kLayerNormVectors = 2;

struct ClipEncoder : PromptEncoder {
  using PromptEncoder::PromptEncoder;

  ModelFields fields() override {
    return PromptEncoder::fields() +
           ModelFields{size_field("projection", projection, limits::kHidden, {.least = 0})};
  }

  Features layer(ForwardPass& pass, const Features& x) const override {
    const Features attended =
        encoder_attention(pass, x, kLayerNormVectors, {hidden, hidden, true, true});
    return encoder_mlp(pass, attended, kLayerNormVectors, ffn, /*gated=*/false, /*bias=*/true);
  }

  void finish(ForwardPass& pass, const Features& x) const override {
    const Features pooled = pass.reshape(pass.norm(x, kLayerNormVectors), hidden, {1, 1, 1});
    if (projection > 0) pass.linear(pooled, projection, /*bias=*/false);
  }

  int64_t projection = 0;  ///< The width to which the pooled token is projected, if it is.
};

struct ClipText final : ClipEncoder {
  ClipText() : ClipEncoder("clip", "text_encoder") {}

  ModelFields fields() override {
    return ClipEncoder::fields() + ModelFields{size_field("vocab", vocab, limits::kVocab),
                                               size_field("positions", positions, limits::kSeqLen)};
  }

  /// Pipelines pad or cut the prompt to its table of positions.
  Features embed(ForwardPass& pass, int64_t /*prompt*/) const override {
    return look_up(pass, vocab + positions, hidden, positions);
  }

  int64_t vocab = 49408;
  int64_t positions = 77;
};

struct ClipVision final : ClipEncoder {
  ClipVision() : ClipEncoder("clip_vision", "image_encoder") {}

  ModelFields fields() override {
    constexpr int64_t kLargestImage = 16384;
    return ClipEncoder::fields() +
           ModelFields{size_field("channels", channels, limits::kChannels),
                       size_field("image_size", image_size, kLargestImage),
                       size_field("patch_size", patch_size, limits::kPatch)};
  }

  void check_sizes(const Field& field) const override {
    if (image_size >= patch_size) return;
    field.reject("input.value",
                 fmt::format("`{}` has images of {} pixels a side, which hold no patch of {}", name,
                             image_size, patch_size),
                 "raise `image_size`");
  }

  Features embed(ForwardPass& pass, int64_t /*prompt*/) const override {
    const int64_t side = image_size / patch_size;
    const int64_t tokens = side * side + 1;
    const Features patches = pass.input(channels * patch_size * patch_size, {1, 1, tokens - 1});
    pass.linear(patches, hidden, /*bias=*/false);
    // A table of positions, and the class token.
    return pass.norm(look_up(pass, tokens + 1, hidden, tokens), kLayerNormVectors);
  }

  int64_t channels = 3;
  int64_t image_size = 224;
  int64_t patch_size = 14;
};

/// The library's default heads are 64 wide, and its MLP four times `hidden`.
void read_clip(Section& config, int64_t usual_hidden, bool projects, ClipEncoder& encoder) {
  encoder.layers = 12;
  encoder.hidden = usual_hidden;
  encoder.heads = usual_hidden / 64;
  encoder.ffn = 4 * usual_hidden;
  encoder.projection = 512;
  read_as_fields(config, encoder,
                 {{"layers", "num_hidden_layers"},
                  {"hidden", "hidden_size"},
                  {"heads", "num_attention_heads"},
                  {"ffn", "intermediate_size"},
                  {"projection", "projection_dim"}});
  if (!projects) encoder.projection = 0;
}

/// The config of a whole CLIP holds that of each encoder.
template <bool kProjects>
ClipText read_clip_text(Section& whole) {
  Section nested(whole["text_config"]);
  Section& config = whole["text_config"] ? nested : whole;
  ClipText encoder;
  read_clip(config, 512, kProjects, encoder);
  read_as_fields(config, encoder,
                 {{"vocab", "vocab_size"}, {"positions", "max_position_embeddings"}});
  return encoder;
}

template <bool kProjects>
ClipVision read_clip_vision(Section& whole) {
  Section nested(whole["vision_config"]);
  Section& config = whole["vision_config"] ? nested : whole;
  ClipVision encoder;
  encoder.patch_size = 32;
  read_clip(config, 768, kProjects, encoder);
  read_as_fields(
      config, encoder,
      {{"channels", "num_channels"}, {"image_size", "image_size"}, {"patch_size", "patch_size"}});
  return encoder;
}

constexpr auto kClipTextClasses = std::to_array<CostedClass>({
    {"CLIPTextModel", costed_reader<read_clip_text<false>>},
    {"CLIPTextModelWithProjection", costed_reader<read_clip_text<true>>},
});
constexpr auto kClipVisionClasses = std::to_array<CostedClass>({
    {"CLIPVisionModel", costed_reader<read_clip_vision<false>>},
    {"CLIPVisionModelWithProjection", costed_reader<read_clip_vision<true>>},
});

const CostedFamilyOf<ClipText> clip_text_family(kClipTextClasses);
const CostedFamilyOf<ClipVision> clip_vision_family(kClipVisionClasses);

}  // namespace
}  // namespace meshwright
