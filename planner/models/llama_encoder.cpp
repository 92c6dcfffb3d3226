// A language model like Llama, of which a pipeline takes the last hidden states: HunyuanVideo's
// Llama 3, and Qwen-Image's Qwen2.5-VL. The defaults are those of transformers 5.9.

#include <array>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/prompt_encoder.h"

namespace meshwright {
namespace {

struct LlamaEncoder final : PromptEncoder {
  LlamaEncoder() : PromptEncoder("llama", "text_encoder") {}

  ModelFields fields() override {
    constexpr int64_t kMostUnused = int64_t{1} << 52;
    return PromptEncoder::fields() +
           ModelFields{
               size_field("vocab", vocab, limits::kVocab, {.example = "128256"}),
               size_field("kv_heads", kv_heads, limits::kHeads, {.least = 0}),
               size_field("head_dim", head_dim, limits::kHeads, {.least = 0}),
               switch_field("qkv_bias", qkv_bias),
               switch_field("out_bias", out_bias),
               switch_field("mlp_bias", mlp_bias),
               size_field("template_len", template_len, limits::kSeqLen, {.least = 0}),
               size_field("unused_parameters", unused_parameters, kMostUnused, {.least = 0})};
  }

  void check_sizes(const Field& field) const override {
    if (head_dim > 0 || heads == 0 || (hidden >= heads && hidden / heads <= limits::kHeads)) return;
    field.reject("input.value",
                 fmt::format("`{}` has a hidden size of {}, which does not suit {} heads", name,
                             hidden, heads),
                 "give its `head_dim`");
  }

  Features embed(ForwardPass& pass, int64_t prompt) const override {
    return look_up(pass, vocab, hidden, template_len + prompt);
  }

  Features layer(ForwardPass& pass, const Features& x) const override {
    const int64_t width = head_dim > 0 ? head_dim : hidden / heads;
    const int64_t keys = (kv_heads > 0 ? kv_heads : heads) * width;
    const Features attended =
        encoder_attention(pass, x, 1, {heads * width, keys, qkv_bias, out_bias});
    return encoder_mlp(pass, attended, 1, ffn, /*gated=*/true, mlp_bias);
  }

  void finish(ForwardPass& pass, const Features& x) const override {
    // The pipelines ask for the result of every layer.
    const Features kept = pass.input(hidden * layers, x.extent);
    pass.norm(x, 1);
    pass.declare(unused_parameters);
  }

  int64_t vocab = 0;
  int64_t kv_heads = 0;  ///< 0 here and in `head_dim`: it follows from `heads`.
  int64_t head_dim = 0;
  bool qkv_bias = false;
  bool out_bias = false;
  bool mlp_bias = false;
  int64_t template_len = 0;       ///< Tokens of the instruction that stands before each prompt.
  int64_t unused_parameters = 0;  ///< Loaded with it: a head, or an encoder of images.
};

void read_llama_sizes(Section& config, LlamaEncoder& encoder) {
  read_as_fields(config, encoder,
                 {{"layers", "num_hidden_layers"},
                  {"hidden", "hidden_size"},
                  {"heads", "num_attention_heads"},
                  {"ffn", "intermediate_size"},
                  {"vocab", "vocab_size"},
                  {"kv_heads", "num_key_value_heads"}});
}

LlamaEncoder read_llama_encoder(Section& config) {
  LlamaEncoder encoder;
  encoder.layers = encoder.heads = 32;
  encoder.hidden = 4096;
  encoder.ffn = 11008;
  encoder.vocab = 32000;
  encoder.template_len = 95;  // HunyuanVideo's.
  read_llama_sizes(config, encoder);
  read_as_fields(
      config, encoder,
      {{"head_dim", "head_dim"}, {"qkv_bias", "attention_bias"}, {"mlp_bias", "mlp_bias"}});
  encoder.out_bias = encoder.qkv_bias;
  return encoder;
}

int64_t qwen_vision_parameters(Section& config) {
  const auto size = [&](std::string_view key, int64_t usual, int64_t most) {
    return config[key].integer(1, most).value_or(usual);
  };
  constexpr int64_t kWidest = 1 << 16;
  constexpr int64_t kLargestMerge = 8;
  const int64_t hidden = size("hidden_size", 3584, kWidest);
  const int64_t patch = size("patch_size", 14, limits::kPatch);
  const int64_t merge = size("spatial_merge_size", 2, kLargestMerge);
  const int64_t frames = size("temporal_patch_size", 2, limits::kPatch);
  const int64_t channels = size("in_channels", 3, limits::kChannels);

  ForwardPass pass;
  Features x = pass.input(channels * frames * patch * patch, {1, 1, 1});
  x = pass.linear(x, hidden, /*bias=*/false);
  pass.stack(size("depth", 32, limits::kLayers));
  x = encoder_attention(pass, x, 1, {hidden, hidden, true, true});
  x = encoder_mlp(pass, x, 1, size("intermediate_size", 3420, kWidest), /*gated=*/true,
                  /*bias=*/true);
  pass.stack(1);
  x = pass.reshape(pass.norm(x, 1), hidden * merge * merge, x.extent);
  x = pass.linear(x, x.channels, /*bias=*/true);
  pass.linear(x, size("out_hidden_size", 3584, limits::kHidden), /*bias=*/true);
  return pass.parameters();
}

/// Older files have no `text_config`, but its keys at the top.
LlamaEncoder read_qwen_vl_encoder(Section& whole) {
  LlamaEncoder encoder;
  encoder.layers = 80;
  encoder.hidden = 8192;
  encoder.heads = 64;
  encoder.kv_heads = 8;
  encoder.ffn = 29568;
  encoder.vocab = 152064;
  encoder.qkv_bias = true;
  encoder.template_len = 34;  // Qwen-Image's.
  Section text(whole["text_config"]);
  read_llama_sizes(whole["text_config"] ? text : whole, encoder);
  const bool is_tied = whole["tie_word_embeddings"].boolean().value_or(false) ||
                       text["tie_word_embeddings"].boolean().value_or(false);
  Section vision(whole["vision_config"]);
  encoder.unused_parameters =
      qwen_vision_parameters(vision) + (is_tied ? 0 : encoder.vocab * encoder.hidden);
  return encoder;
}

constexpr auto kLlamaEncoderClasses = std::to_array<CostedClass>({
    {"LlamaModel", costed_reader<read_llama_encoder>},
    {"Qwen2_5_VLForConditionalGeneration", costed_reader<read_qwen_vl_encoder>},
});

const CostedFamilyOf<LlamaEncoder> llama_encoder_family(kLlamaEncoderClasses);

}  // namespace
}  // namespace meshwright
