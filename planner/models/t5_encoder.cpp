// The encoder of T5 (arXiv 1910.10683) and of UMT5 (arXiv 2304.09151), as transformers 5.9 has it.

#include <array>

#include "planner/base/limits.h"
#include "planner/models/prompt_encoder.h"

namespace meshwright {
namespace {

struct T5Encoder final : PromptEncoder {
  T5Encoder() : PromptEncoder("t5", "text_encoder") {}

  ModelFields fields() override {
    return PromptEncoder::fields() +
           ModelFields{size_field("vocab", vocab, limits::kVocab, {.example = "32128"}),
                       size_field("head_dim", head_dim, limits::kHeads),
                       switch_field("gated", gated),
                       size_field("position_buckets", position_buckets, limits::kHidden),
                       switch_field("buckets_in_each_layer", buckets_in_each_layer)};
  }

  Features embed(ForwardPass& pass, int64_t prompt) const override {
    if (!buckets_in_each_layer) pass.declare(position_buckets * heads);
    return look_up(pass, vocab, hidden, prompt);
  }

  Features layer(ForwardPass& pass, const Features& x) const override {
    if (buckets_in_each_layer) pass.declare(position_buckets * heads);
    // The scores are in memory, since the bias of their distance is added to them.
    const Features bias = pass.input(heads, {1, x.extent[2], x.extent[2]});
    pass.map(pass.map(bias, 2), 2);
    const Features attended = encoder_attention(pass, x, 1, {heads * head_dim, heads * head_dim});
    return encoder_mlp(pass, attended, 1, ffn, gated, /*bias=*/false);
  }

  void finish(ForwardPass& pass, const Features& x) const override { pass.norm(x, 1); }

  int64_t vocab = 0;
  int64_t head_dim = 64;
  bool gated = true;
  int64_t position_buckets = 32;
  bool buckets_in_each_layer = false;
};

/// Over the library's defaults.
T5Encoder read_t5_over(Section& config, T5Encoder encoder) {
  encoder.hidden = 512;
  read_as_fields(config, encoder,
                 {{"layers", "num_layers"},
                  {"hidden", "d_model"},
                  {"heads", "num_heads"},
                  {"ffn", "d_ff"},
                  {"vocab", "vocab_size"},
                  {"head_dim", "d_kv"},
                  {"position_buckets", "relative_attention_num_buckets"}});
  if (const auto mlp = config["feed_forward_proj"].text())
    encoder.gated = mlp->starts_with("gated");
  assign(encoder.gated, config["is_gated_act"].boolean());
  return encoder;
}

T5Encoder read_t5(Section& config) {
  T5Encoder usual;
  usual.layers = 6;
  usual.heads = 8;
  usual.ffn = 2048;
  usual.vocab = 32128;
  usual.gated = false;
  return read_t5_over(config, usual);
}

T5Encoder read_umt5(Section& config) {
  T5Encoder usual;
  usual.layers = 8;
  usual.heads = 6;
  usual.ffn = 1024;
  usual.vocab = 250112;
  usual.buckets_in_each_layer = true;
  return read_t5_over(config, usual);
}

constexpr auto kT5Classes = std::to_array<CostedClass>({
    {"T5EncoderModel", costed_reader<read_t5>},
    {"UMT5EncoderModel", costed_reader<read_umt5>},
});

const CostedFamilyOf<T5Encoder> t5_family(kT5Classes);

}  // namespace
}  // namespace meshwright
