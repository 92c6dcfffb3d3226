#include "planner/models/decoder.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/library_keys.h"
#include "planner/models/rope_keys.h"
#include "planner/models/transformer.h"

namespace meshwright {
namespace {

constexpr auto kDecoderSpellings = std::to_array<Spelling>({
    {"layers", "num_hidden_layers"},
    {"hidden", "hidden_size"},
    {"heads", "num_attention_heads"},
    {"vocab", "vocab_size"},
    {"tied_embeddings", "tie_word_embeddings"},
});

/// A switch or an amount that is only modelled at one setting.
struct UsualSetting {
  std::string_view key;
  bool usual;  ///< For an amount, false is 0.
  std::string_view instead;
};

constexpr auto kUsualSettings = std::to_array<UsualSetting>({
    {"attention_dropout", false, "no dropout"},
    {"hidden_dropout", false, "no dropout"},
    {"attn_pdrop", false, "no dropout"},
    {"embd_pdrop", false, "no dropout"},
    {"resid_pdrop", false, "no dropout"},
    {"scale_attn_weights", true, "scores divided by the root of the head size"},
    {"scale_attn_by_inverse_layer_idx", false, "the same scale in every layer"},
    {"use_bidirectional_attention", false, "causal attention"},
    {"rope_interleave", true, "neighbouring features rotated together"},
    {"output_router_logits", false, "no auxiliary loss"},
    {"router_jitter_noise", false, "no noise in the router"},
});

void warn_of_activation(Section& config, Function modelled) {
  // The first three differ only in rounding.
  constexpr auto kActivations =
      std::to_array<std::pair<std::string_view, Function>>({{"gelu_pytorch_tanh", Function::gelu},
                                                            {"gelu_new", Function::gelu},
                                                            {"gelu_fast", Function::gelu},
                                                            {"silu", Function::silu},
                                                            {"swish", Function::silu},
                                                            {"relu2", Function::squared_relu}});
  for (const auto key :
       names("hidden_activation", "activation_function", "mlp_hidden_act", "hidden_act")) {
    const auto name = config[key].text();
    if (!name) continue;
    if (std::ranges::count(kActivations, std::pair<std::string_view, Function>{*name, modelled}) ==
        0) {
      const auto own =
          std::ranges::find(kActivations, modelled, [](const auto& each) { return each.second; });
      warn_not_modelled(config[key], quote(*name), quote(own->first));
    }
    return;
  }
}

}  // namespace

ModelFields Decoder::fields() {
  ModelField vocabulary = size_field("vocab", text().vocab, limits::kVocab, {.example = "128256"});
  // A vocabulary that `tp` does not divide stays so.
  vocabulary.shrink = [this](const Twin& twin) {
    cap(text().vocab, in_parts(32, twin.layout.tp()) + vocab() % twin.layout.tp());
  };
  const ModelFields own{vocabulary,
                        switch_field("tied_embeddings", text().tied_embeddings),
                        switch_field("qk_norm", qk_norm),
                        switch_field("qkv_bias", qkv_bias),
                        switch_field("out_bias", out_bias),
                        switch_field("mlp_bias", mlp_bias),
                        number_field("rope_theta", rope.theta, 1, 1e30),
                        rope_scaling_field(rope),
                        number_field("rotary_fraction", rope.fraction, 0, 1)};
  return transformer_fields(*this) + own + expert_fields(*this);
}

std::vector<LayerRun> Decoder::layer_runs() const {
  if (experts.count == 0) return {{kDense, layers}};
  return runs_of(layers, [&](int64_t layer) { return has_experts(layer) ? kRouted : kDense; });
}

void Decoder::narrow_heads() {
  const bool is_partial = rope.fraction > 0 && rope.fraction < 1;
  if (is_partial && head_dim > 2 * kTwinHeadDim) rope.fraction = 0.5;
  cap(head_dim, is_partial ? 2 * kTwinHeadDim : kTwinHeadDim);
}

AttentionOptions Decoder::attention_options() const {
  return {qkv_bias, qk_norm ? QkNorm::by_head : QkNorm::none, Rotary{rope}};
}

SavedTensors Decoder::library_batch(const TestBatch& batch) const {
  const int64_t tokens = batch.workload.seq_len;
  const auto ids = [&](Feed feed) {
    std::vector<int64_t> values(batch.workload.tokens());
    for (int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = batch.id(feed, i / tokens, i % tokens);
    return SavedTensor{{batch.workload.global_batch, tokens}, values};
  };
  return {{"input_ids", ids(Feed::tokens)}, {"targets", ids(Feed::labels)}};
}

void read_decoder(Section& config, Decoder& decoder) {
  decoder.text().tied_embeddings = false;
  read_spelled(config, kDecoderSpellings, decoder);
  decoder.ffn = size_of(config["intermediate_size"], limits::kFfn);
  assign(decoder.norm_eps, either(config, "rms_norm_eps", "layer_norm_eps").number(1e-30, 1));
  decoder.rope = read_rope(config);
}

nlohmann::ordered_json decoder_config(std::string_view type, const Decoder& decoder,
                                      int64_t positions) {
  nlohmann::ordered_json config{{"architectures", {find_config_type(type)->head}},
                                {"model_type", type}};
  config.update(write_spelled(kDecoderSpellings, decoder));
  config.update({{"max_position_embeddings", positions},
                 {"bos_token_id", nullptr},
                 {"eos_token_id", nullptr}});
  return config;
}

nlohmann::ordered_json rotary_decoder_config(std::string_view type, const Decoder& decoder,
                                             int64_t positions) {
  nlohmann::ordered_json config = decoder_config(type, decoder, positions);
  config["intermediate_size"] = decoder.ffn;
  config.update(rope_config(decoder.rope, positions));
  return config;
}

void warn_of_settings_not_modelled(Section& config, const ConfigType& type, const Part& part) {
  for (const Field& item : config["architectures"].list().value_or(std::vector<Field>{})) {
    // The first conversions of Llama spell it `LLaMAForCausalLM`.
    const auto name = item.text();
    if (name && !type.head.empty() && lower_case(*name) != lower_case(type.head)) {
      warn_not_modelled(item, quote(*name),
                        fmt::format("the layers and the head of {}", type.head));
    }
  }
  for (const auto& [key, usual, instead] : kUsualSettings) {
    const auto value = config[key].text();
    if (value && usual == (config[key].is_off() || parse_number(*value) == 0)) {
      warn_not_modelled(config[key], quote(*value), instead);
    }
  }
  if (const auto* decoder = dynamic_cast<const Decoder*>(&part))
    warn_of_activation(config, decoder->activation);
}

}  // namespace meshwright
