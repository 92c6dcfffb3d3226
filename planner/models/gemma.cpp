// Gemma 2 and 3: four norms a layer, a scaled embedding, a GELU gate, and windows in most layers.
// A norm's weight here is the library's plus 1.

#include <array>
#include <cmath>

#include "planner/base/limits.h"
#include "planner/models/library_keys.h"
#include "planner/models/llama_like.h"
#include "planner/models/rope_keys.h"
#include "planner/models/transformer.h"

namespace meshwright {
namespace {

struct Gemma final : LlamaLike {
  Gemma() : LlamaLike("gemma") {
    text().tied_embeddings = post_norms = scales_embedding = true;
    activation = Function::gelu;
    norm_eps = 1e-6;
  }

  double query_scalar = 0;  ///< Scores are divided by its root. 0 stands for `head_dim`.
  double score_soft_cap = 0;
  double local_theta = 0;  ///< If set, layers with a window turn at this base, and unscaled.

  ModelFields fields() override {
    return LlamaLike::fields() +
           ModelFields{number_field("query_scalar", query_scalar, 0, 1e9),
                       number_field("score_soft_cap", score_soft_cap, 0, 1e9),
                       number_field("logit_soft_cap", logit_soft_cap, 0, 1e9),
                       number_field("local_rope_theta", local_theta, 0, 1e30)};
  }

  void complete(const Field& field) override {
    LlamaLike::complete(field);
    // The library's config always has a window, even if no layer uses it.
    if (window == 0 || std::ssize(global_layers) == layers) {
      window = 0;
      global_layers.clear();
    }
    if (query_scalar == 0) query_scalar = static_cast<double>(head_dim);
  }

  // The library wants a width that the heads divide.
  void narrow(const Layout& layout) override {
    const auto per_feature = query_scalar / static_cast<double>(head_dim);
    narrow_heads();
    query_scalar = std::ceil(per_feature * static_cast<double>(head_dim));
    narrow_transformer(layout, /*fill_hidden=*/true, *this);
  }

  [[nodiscard]] Node attention(Node x, LayerKind kind) const override {
    AttentionOptions options = attention_options(kind);
    options.scores.scale = 1 / std::sqrt(query_scalar);
    options.scores.soft_cap = score_soft_cap;
    if ((kind & kLocal) != 0 && local_theta > 0) options.rotary = Rotary{{.theta = local_theta}};
    return grouped_query_attention("self_attn", x, options);
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    using Json = nlohmann::ordered_json;
    if (hidden % heads != 0) {
      refuse_to_save("the library's Gemma must have a width that its heads divide",
                     "make `hidden` a multiple of `heads`; a twin also needs few data ranks");
    }
    // The library's config takes only a whole number.
    if (query_scalar != std::round(query_scalar)) {
      refuse_to_save("the library's Gemma must have a whole `query_scalar`", "round it");
    }
    const auto if_set = [](double value) { return value > 0 ? Json(value) : Json(); };
    Json config = llama_like_config(qk_norm ? "gemma3_text" : "gemma2", workload.seq_len);
    config.update({{"attention_bias", qkv_bias},
                   {"query_pre_attn_scalar", std::llround(query_scalar)},
                   {"sliding_window", window > 0 ? window : workload.seq_len},
                   {"layer_types", layer_types()},
                   {"attn_logit_softcapping", if_set(score_soft_cap)},
                   {"final_logit_softcapping", if_set(logit_soft_cap)}});
    if (qk_norm && local_theta > 0) config["rope_local_base_freq"] = local_theta;
    return config;
  }

  void to_library(SavedTensors& tensors, TensorsOf kind) const override {
    subtract_one(tensors, kind, "norm.weight");
  }
};

Gemma read_gemma(Section& config) {
  Gemma model;
  read_llama_like(config, model);
  model.qkv_bias = model.out_bias = is_on(config["attention_bias"]);
  assign(model.window, config["sliding_window"].integer(1, limits::kSamples));
  assign(model.global_every, config["sliding_window_pattern"].integer(1, limits::kLayers));
  read_layer_types(config, model);
  assign(model.query_scalar, config["query_pre_attn_scalar"].number(1e-6, 1e9));
  assign(model.logit_soft_cap, config["final_logit_softcapping"].number(0, 1e9));
  return model;
}

Gemma read_gemma2(Section& config) {
  Gemma model = read_gemma(config);
  assign(model.score_soft_cap, config["attn_logit_softcapping"].number(0, 1e9));
  return model;
}

/// The library's Gemma 3 reads `attn_logit_softcapping`, but does not apply it.
Gemma read_gemma3(Section& config) {
  Gemma model = read_gemma(config);
  model.qk_norm = true;
  Section by_layer(config["rope_parameters"]);
  model.rope = read_rope_parameters(by_layer["full_attention"], config, model.rope);
  Rope local;
  assign(local.theta, config["rope_local_base_freq"].number(1, 1e30));
  local = read_rope_parameters(by_layer["sliding_attention"], config, local);
  if (local.scaling) {
    warn_not_modelled(by_layer["sliding_attention"], "scaled",
                      "unscaled frequencies in those layers");
  }
  model.local_theta = local.theta;
  return model;
}

// The defaults are those of transformers 5.9.
constexpr auto kGemmaTypes = std::to_array<ConfigType>({
    {"gemma2", reader<read_gemma2>, "Gemma2ForCausalLM", R"({
       num_hidden_layers: 26, hidden_size: 2304, num_attention_heads: 8, num_key_value_heads: 4,
       head_dim: 256, intermediate_size: 9216, vocab_size: 256000, tie_word_embeddings: true,
       hidden_activation: gelu_pytorch_tanh, sliding_window: 4096, sliding_window_pattern: 2,
       query_pre_attn_scalar: 256, attn_logit_softcapping: 50, final_logit_softcapping: 30})"},
    {"gemma3_text", reader<read_gemma3>, "Gemma3ForCausalLM", R"({
       num_hidden_layers: 26, hidden_size: 2304, num_attention_heads: 8, num_key_value_heads: 4,
       head_dim: 256, intermediate_size: 9216, vocab_size: 262208, tie_word_embeddings: true,
       hidden_activation: gelu_pytorch_tanh, sliding_window: 4096, sliding_window_pattern: 6,
       query_pre_attn_scalar: 256, rope_theta: 1e6})"},
});

const FamilyOf<Gemma> gemma_family(kGemmaTypes);

}  // namespace
}  // namespace meshwright
