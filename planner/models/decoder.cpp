#include "planner/models/decoder.h"

#include <algorithm>
#include <array>
#include <tuple>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/library_keys.h"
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

/// Plans and Hugging Face configs spell these keys alike.
RopeScaling read_rope_scaling(Section& section) {
  RopeScaling scaling;
  assign(scaling.factor, section.required("factor", "8").number(1e-3, 1e9));
  assign(scaling.low_freq_factor, section["low_freq_factor"].number(1e-3, 1e9));
  assign(scaling.high_freq_factor, section["high_freq_factor"].number(1e-3, 1e9));
  assign(scaling.original_max_position_embeddings,
         section["original_max_position_embeddings"].integer(1, limits::kSeqLen));
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    const Field high = section["high_freq_factor"];
    high.reject("input.value",
                fmt::format("`{}` is {:g}, which leaves no band of frequencies to blend",
                            high.key(), scaling.high_freq_factor),
                fmt::format("make it larger than `low_freq_factor`, which is {:g}",
                            scaling.low_freq_factor));
  }
  return scaling;
}

nlohmann::ordered_json rope_scaling_keys(const RopeScaling& scaling) {
  return {{"factor", scaling.factor},
          {"low_freq_factor", scaling.low_freq_factor},
          {"high_freq_factor", scaling.high_freq_factor},
          {"original_max_position_embeddings", scaling.original_max_position_embeddings}};
}

ModelField rope_scaling_field(Rope& rope) {
  const auto read = [&](const Field& field) {
    if (!field) return;
    Section section(field);
    rope.scaling = read_rope_scaling(section);
    std::ignore = section["rope_type"].choice(names("llama3"));
    section.reject_unknown_keys();
  };
  return {"rope_scaling", read, [&] {
            return rope.scaling ? rope_scaling_keys(*rope.scaling) : nlohmann::ordered_json();
          }};
}

/// transformers 4 writes `rope_theta` and `rope_scaling`; version 5 puts both in
/// `rope_parameters`.
Rope read_rope(Section& config) {
  Rope rope;
  assign(rope.theta, either(config, "rotary_emb_base", "rope_theta").number(1, 1e30));
  Section parameters(either(config, "rope_scaling", "rope_parameters"));
  assign(rope.theta, parameters["rope_theta"].number(1, 1e30));
  const Field type = either(parameters, "rope_type", "type");
  const std::string kind = type.text().value_or("default");
  // On text, Qwen-VL's `mrope` is the default.
  if (kind == "llama3") {
    rope.scaling = read_rope_scaling(parameters);
  } else if (kind != "default" && kind != "mrope") {
    warn_not_modelled(type, quote(kind), "unscaled rotary frequencies");
  }
  const Field share = parameters["partial_rotary_factor"]
                          ? parameters["partial_rotary_factor"]
                          : either(config, "partial_rotary_factor", "rotary_pct");
  if (const double rotated = share.number(0, 1).value_or(1); rotated < 1) {
    warn_not_modelled(share, fmt::to_string(rotated), "every feature of a head rotated");
  }
  return rope;
}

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
    {"attn_logit_softcapping", false, "no soft cap"},
    {"final_logit_softcapping", false, "no soft cap"},
    {"scale_attn_weights", true, "scores divided by the root of the head size"},
    {"scale_attn_by_inverse_layer_idx", false, "the same scale in every layer"},
    {"use_bidirectional_attention", false, "causal attention"},
    {"rope_interleave", true, "neighbouring features rotated together"},
    {"output_router_logits", false, "no auxiliary loss"},
    {"router_jitter_noise", false, "no noise in the router"},
    {"num_nextn_predict_layers", false, "no layer for multi-token prediction"},
});

void warn_of_activation(Section& config, const Part& part) {
  // These three differ only in rounding.
  constexpr auto kGelu = names("gelu_new", "gelu_pytorch_tanh", "gelu_fast");
  const bool is_gelu = part.mlp == Mlp::plain;
  for (const auto key : names("hidden_activation", "activation_function", "hidden_act")) {
    const auto name = config[key].text();
    if (!name) continue;
    if (is_gelu ? std::ranges::count(kGelu, *name) == 0 : name != "silu" && name != "swish") {
      warn_not_modelled(config[key], quote(*name), is_gelu ? "GELU's tanh approximation" : "SiLU");
    }
    return;
  }
}

void warn_of_window(Section& config) {
  const auto window = config["sliding_window"].integer(0, limits::kSamples);
  const auto longest = config["max_position_embeddings"].integer(0, limits::kSamples);
  if (!window || config["use_sliding_window"].is_off() || (longest && window > longest)) return;
  warn_not_modelled(config["sliding_window"], fmt::to_string(*window),
                    "attention over the whole sequence");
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
                        rope_scaling_field(rope)};
  return transformer_fields(*this) + own + expert_fields(*this);
}

std::vector<LayerRun> Decoder::layer_runs() const {
  if (experts.count == 0) return {{kDense, layers}};
  return runs_of(layers, [&](int64_t layer) { return has_experts(layer) ? kRouted : kDense; });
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
  config.update({{"intermediate_size", decoder.ffn}, {"rope_theta", decoder.rope.theta}});
  if (const auto& scaling = decoder.rope.scaling) {
    config["rope_scaling"] = rope_scaling_keys(*scaling);
    config["rope_scaling"]["rope_type"] = "llama3";
    config["max_position_embeddings"] =
        std::max(positions, 2 * scaling->original_max_position_embeddings);
  }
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
  warn_of_activation(config, part);
  warn_of_window(config);
}

}  // namespace meshwright
