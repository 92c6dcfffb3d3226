// Llama, and the decoders that differ from it in a layer or two: Mistral, Mixtral, Qwen, Phi-3,
// DeepSeek-V3 and Kimi K2.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/library_keys.h"
#include "planner/models/llama_like.h"
#include "planner/models/transformer.h"
#include "planner/nn/latent_attention.h"

namespace meshwright {
namespace {

void read_latent_attention(const Field& field, std::optional<LatentAttention>& attention) {
  if (field.is_off()) attention.reset();
  if (!field || field.is_off()) return;
  Section section(field);
  const bool has_base = attention.has_value();
  const auto size = [&](std::string_view key, std::string_view example, int64_t most) {
    return (has_base ? section[key] : section.required(key, example)).integer(1, most);
  };
  LatentAttention latent = attention.value_or(LatentAttention{});
  assign(latent.q_rank, section["q_rank"].integer(0, limits::kHidden));
  assign(latent.kv_rank, size("kv_rank", "512", limits::kHidden));
  assign(latent.rope_dim, size("rope_dim", "64", limits::kHeads));
  assign(latent.value_dim, size("value_dim", "128", limits::kHeads));
  section.reject_unknown_keys();
  attention = latent;
}

ModelField latent_attention_field(std::optional<LatentAttention>& latent) {
  const auto write = [&]() -> nlohmann::ordered_json {
    if (!latent) return nullptr;
    return {{"q_rank", latent->q_rank},
            {"kv_rank", latent->kv_rank},
            {"rope_dim", latent->rope_dim},
            {"value_dim", latent->value_dim}};
  };
  return {"latent_attention", [&](const Field& field) { read_latent_attention(field, latent); },
          write};
}

struct Llama final : LlamaLike {
  Llama() : LlamaLike("llama") {}

  std::optional<LatentAttention> latent_attention;

  ModelFields fields() override {
    return LlamaLike::fields() + ModelFields{switch_field("post_norms", post_norms),
                                             latent_attention_field(latent_attention)};
  }

  void complete(const Field& field) override {
    complete_global_layers();
    complete_transformer(field, {!latent_attention, latent_attention ? "latent attention" : ""},
                         *this);
    if (!latent_attention || head_dim == 0) return;
    const LatentAttention& latent = *latent_attention;
    if (latent.rope_dim % 2 != 0 || latent.rope_dim >= head_dim) {
      reject_sizes(
          field,
          fmt::format("{} of a head's {} features cannot be rotary", latent.rope_dim, head_dim),
          "make `latent_attention.rope_dim` even and smaller than `head_dim`, which includes it");
    }
    if (window > 0 || rope.fraction < 1) {
      reject_sizes(field, "latent attention sees every key, and turns all of `rope_dim`",
                   "remove `sliding_window` and `rotary_fraction`");
    }
    if (qk_norm || qkv_bias || out_bias) {
      reject_sizes(
          field, "latent attention has norms of its own, and no biases",
          "turn off `qk_norm`, `qkv_bias` and `out_bias`, or write `latent_attention: off`");
    }
  }

  void narrow(const Layout& layout) override {
    if (auto& latent = latent_attention) {
      // Values stay narrower than keys, as they are in DeepSeek-V3.
      const int64_t unrotated = std::min<int64_t>(head_dim - latent->rope_dim, 2);
      cap(latent->q_rank, 12);
      cap(latent->kv_rank, 8);
      cap(latent->rope_dim, kTwinHeadDim);
      cap(latent->value_dim, kTwinHeadDim);
      head_dim = unrotated + latent->rope_dim;
    } else {
      narrow_heads();
    }
    narrow_transformer(layout, /*fill_hidden=*/false, *this);
  }

  [[nodiscard]] Node attention(Node x, LayerKind kind) const override {
    return latent_attention ? attend_to_latents("self_attn", x, *latent_attention, rope)
                            : LlamaLike::attention(x, kind);
  }

  [[nodiscard]] nlohmann::ordered_json deepseek_config(int64_t positions,
                                                       const LatentAttention& latent) const {
    nlohmann::ordered_json config = rotary_decoder_config("deepseek_v3", *this, positions);
    config.update({{"num_key_value_heads", heads},
                   {"q_lora_rank", latent.q_rank > 0 ? nlohmann::ordered_json(latent.q_rank)
                                                     : nlohmann::ordered_json()},
                   {"kv_lora_rank", latent.kv_rank},
                   {"qk_nope_head_dim", head_dim - latent.rope_dim},
                   {"qk_rope_head_dim", latent.rope_dim},
                   {"v_head_dim", latent.value_dim},
                   {"rms_norm_eps", norm_eps}});
    config.update(deepseek_experts_config(*this));
    return config;
  }

  [[nodiscard]] std::string_view nearest_type() const {
    if (post_norms) return "gemma2";
    if (experts.count > 0) return qk_norm ? "qwen3_moe" : "mixtral";
    if (qk_norm) return "qwen3";
    if (qkv_bias && !out_bias) return "qwen2";
    // LlamaConfig refuses a width that the heads do not divide, as a twin's is. Mistral has no
    // such rule.
    return hidden % heads == 0 && window == 0 ? "llama" : "mistral";
  }

  [[nodiscard]] nlohmann::ordered_json llama_config(int64_t positions) const {
    const std::string_view type = nearest_type();
    nlohmann::ordered_json config = llama_like_config(type, positions);
    if (type == "mistral") config["sliding_window"] = nullptr;
    if (window > 0) config.update({{"sliding_window", window}, {"use_sliding_window", true}});
    if (window > 0 || type == "gemma2") config["layer_types"] = layer_types();
    if (type == "gemma2") {
      // It scales the embedding and not the head, so equal weights of ours would not be equal
      // there.
      config.update({{"tie_word_embeddings", false},
                     {"hidden_activation", "silu"},
                     {"query_pre_attn_scalar", head_dim},
                     {"sliding_window", window > 0 ? window : positions},
                     {"attn_logit_softcapping", nullptr},
                     {"final_logit_softcapping", nullptr}});
    }
    if (out_bias) config["attention_bias"] = true;
    if (mlp_bias) config["mlp_bias"] = true;
    if (experts.count > 0) {
      config.update({{"num_local_experts", experts.count}, {"num_experts_per_tok", experts.top_k}});
    }
    if (type == "mixtral") config["intermediate_size"] = experts.ffn;
    if (type == "qwen3_moe") {
      config.update({{"moe_intermediate_size", experts.ffn},
                     {"norm_topk_prob", experts.normalize},
                     {"mlp_only_layers", dense_layers}});
    }
    return config;
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    return latent_attention ? deepseek_config(workload.seq_len, *latent_attention)
                            : llama_config(workload.seq_len);
  }

  /// Gemma 2 multiplies its embedding by the root of the width, and adds 1 to the weights of its
  /// norms.
  void rescale_for_gemma(SavedTensors& tensors, TensorsOf kind) const {
    const float scale = std::sqrt(static_cast<float>(hidden));
    for (float& value : std::get<Floats>(tensors.at("model.embed_tokens.weight").values)) {
      value *= kind == TensorsOf::weights ? 1 / scale : scale;
    }
    subtract_one(tensors, kind, "norm.weight");
  }

  void to_library(SavedTensors& tensors, TensorsOf kind) const override {
    if (post_norms) {
      rescale_for_gemma(tensors, kind);
    } else if (!latent_attention && nearest_type() == "mixtral") {
      rename_as_mixtral(tensors);
    }
  }

  /// Phi-3's, then Mixtral's.
  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    return {{"qkv_proj", {"q_proj", "k_proj", "v_proj"}},
            {"gate_up_proj", {"gate_proj", "up_proj"}},
            {"w1", {"experts.gate_proj"}},
            {"w2", {"experts.down_proj"}},
            {"w3", {"experts.up_proj"}}};
  }
};

Llama read_sizes(Section& config, bool turns_in_part = false) {
  Llama model;
  read_llama_like(config, model, turns_in_part);
  return model;
}

Llama with_window(Section& config, Llama model) {
  assign(model.window, config["sliding_window"].integer(0, limits::kSamples));
  return model;
}

/// Qwen's dense models keep their first layers global.
Llama with_qwen_window(Section& config, Llama model) {
  if (!is_on(config["use_sliding_window"])) return model;
  if (!read_layer_types(config, model)) {
    const int64_t leading = config["max_window_layers"].integer(0, limits::kLayers).value_or(28);
    for (int64_t layer = 0; layer < leading; ++layer) model.global_layers.push_back(layer);
  }
  return with_window(config, std::move(model));
}

Llama with_attention_bias(Section& config, Llama model) {
  model.qkv_bias = model.out_bias = is_on(config["attention_bias"]);
  return model;
}

Llama read_llama(Section& config) {
  Llama model = with_attention_bias(config, read_sizes(config));
  model.mlp_bias = is_on(config["mlp_bias"]);
  return model;
}

/// transformers reads one with `layer_types` as Ministral, which follows them.
Llama read_mistral(Section& config) {
  Llama model = with_window(config, read_sizes(config));
  if (model.window > 0) read_layer_types(config, model);
  return model;
}

Llama read_phi3(Section& config) {
  return with_window(config, read_sizes(config, /*turns_in_part=*/true));
}

Llama read_mixtral(Section& config) {
  Llama model = with_window(config, read_sizes(config));
  model.experts.count =
      size_of(either(config, "num_experts", "num_local_experts"), limits::kExperts);
  model.experts.top_k = size_of(config["num_experts_per_tok"], limits::kExperts);
  return model;
}

Llama read_qwen2(Section& config) {
  Llama model = with_qwen_window(config, read_sizes(config));
  model.qkv_bias = true;
  return model;
}

Llama read_qwen3(Section& config) {
  Llama model = with_qwen_window(config, with_attention_bias(config, read_sizes(config)));
  model.qk_norm = true;
  return model;
}

Llama read_qwen3_moe(Section& config) {
  Llama model = read_qwen3(config);
  model.global_layers.clear();
  model.experts = {.count = either(config, "num_local_experts", "num_experts")
                                .integer(0, limits::kExperts)
                                .value_or(0),
                   .top_k = size_of(config["num_experts_per_tok"], limits::kExperts),
                   .ffn = size_of(config["moe_intermediate_size"], limits::kFfn),
                   .normalize = is_on(config["norm_topk_prob"])};
  for (const Field& item : config["mlp_only_layers"].list().value_or(std::vector<Field>{})) {
    model.dense_layers.push_back(item.integer(0, limits::kLayers).value_or(0));
  }
  const int64_t step = config["decoder_sparse_step"].integer(1, limits::kLayers).value_or(1);
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if ((layer + 1) % step != 0) model.dense_layers.push_back(layer);
  }
  return model;
}

Llama read_deepseek_v3(Section& config) {
  Llama model;
  read_decoder(config, model);
  model.rope.fraction = 1;
  // The file's `head_dim` is only the rotated part.
  const LatentAttention latent{config["q_lora_rank"].integer(0, limits::kHidden).value_or(0),
                               size_of(config["kv_lora_rank"], limits::kHidden),
                               size_of(config["qk_rope_head_dim"], limits::kHeads),
                               size_of(config["v_head_dim"], limits::kHeads)};
  model.head_dim = size_of(config["qk_nope_head_dim"], limits::kHeads) + latent.rope_dim;
  model.latent_attention = latent;
  if (is_on(config["attention_bias"])) {
    refuse_not_modelled(config["attention_bias"], "biases in latent attention");
  }

  read_deepseek_experts(config, model);
  assign(model.experts.scoring, config["scoring_func"].choice(kNames<Scoring>));
  const int64_t step = config["moe_layer_freq"].integer(1, limits::kLayers).value_or(1);
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if (layer % step != 0) model.dense_layers.push_back(layer);
  }
  return model;
}

// The defaults are those of transformers 5.9.
constexpr std::string_view kQwen2Vl = R"({
  num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64, num_key_value_heads: 8,
  intermediate_size: 29568, vocab_size: 152064, rope_theta: 1e6, use_sliding_window: false})";

constexpr auto kLlamaTypes = std::to_array<ConfigType>({
    {"llama", reader<read_llama>, "LlamaForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, intermediate_size: 11008,
       vocab_size: 32000, rms_norm_eps: 1e-6})"},
    {"mistral", reader<read_mistral>, "MistralForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8,
       intermediate_size: 14336, vocab_size: 32000, rms_norm_eps: 1e-6, sliding_window: 4096})"},
    {"mixtral", reader<read_mixtral>, "MixtralForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8,
       intermediate_size: 14336, vocab_size: 32000, rope_theta: 1e6, num_local_experts: 8,
       num_experts_per_tok: 2})"},
    {"qwen2", reader<read_qwen2>, "Qwen2ForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32,
       intermediate_size: 22016, vocab_size: 151936, rms_norm_eps: 1e-6, sliding_window: 4096,
       use_sliding_window: false})"},
    {"qwen3", reader<read_qwen3>, "Qwen3ForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32,
       head_dim: 128, intermediate_size: 22016, vocab_size: 151936, rms_norm_eps: 1e-6,
       sliding_window: 4096, use_sliding_window: false})"},
    {"qwen3_moe", reader<read_qwen3_moe>, "Qwen3MoeForCausalLM", R"({
       num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 32, num_key_value_heads: 4,
       intermediate_size: 6144, vocab_size: 151936, rms_norm_eps: 1e-6, sliding_window: 4096,
       use_sliding_window: false, num_experts: 128, num_experts_per_tok: 8,
       moe_intermediate_size: 768})"},
    // Its fused matrices are Mistral's, stacked.
    {"phi3", reader<read_phi3>, "Phi3ForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 3072, num_attention_heads: 32, intermediate_size: 8192,
       vocab_size: 32064})"},
    {"deepseek_v3", reader<read_deepseek_v3>, "DeepseekV3ForCausalLM", R"({
       num_hidden_layers: 61, hidden_size: 7168, num_attention_heads: 128, intermediate_size: 18432,
       vocab_size: 129280, rms_norm_eps: 1e-6, q_lora_rank: 1536, kv_lora_rank: 512,
       qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128, n_routed_experts: 256,
       num_experts_per_tok: 8, moe_intermediate_size: 2048, n_shared_experts: 1, n_group: 8,
       topk_group: 4, norm_topk_prob: true, routed_scaling_factor: 2.5, scoring_func: sigmoid,
       first_k_dense_replace: 3})"},

    // The text models of Qwen-VL. Older files have no `text_config`, but these keys at the top.
    {"qwen2_vl", reader<read_qwen2>, "", kQwen2Vl},
    {"qwen2_vl_text", reader<read_qwen2>, "", kQwen2Vl},
    {"qwen2_5_vl", reader<read_qwen2>, "", kQwen2Vl},
    {"qwen2_5_vl_text", reader<read_qwen2>, "", kQwen2Vl},
    {"qwen3_vl_text", reader<read_qwen3>, "", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32,
       head_dim: 128, intermediate_size: 22016, vocab_size: 151936, rms_norm_eps: 1e-6,
       rope_theta: 5e5})"},
    {"qwen3_vl_moe_text", reader<read_qwen3_moe>, "", R"({
       num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 16,
       intermediate_size: 5632, vocab_size: 151936, rms_norm_eps: 1e-6, rope_theta: 5e5,
       num_experts: 60, num_experts_per_tok: 4, moe_intermediate_size: 1408, norm_topk_prob: true})"},
});

const FamilyOf<Llama> llama_family(kLlamaTypes);

}  // namespace
}  // namespace meshwright
