// Llama 4's text model. Most layers turn neighbouring features and attend within chunks. The others
// see every key, do not turn, and scale each query by its position. A router's sigmoid scales what
// an expert reads.

#include <algorithm>
#include <array>
#include <string>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/library_keys.h"
#include "planner/models/llama_like.h"
#include "planner/models/transformer.h"

namespace meshwright {
namespace {

struct Llama4 final : LlamaLike {
  Llama4() : LlamaLike("llama4") {
    window = 8192;
    global_every = 4;
    rope.theta = 500'000;
    experts = {.shared = 1, .scoring = Scoring::sigmoid, .normalize = false};
  }

  Temperature temperature;

  ModelFields fields() override {
    ModelFields all = LlamaLike::fields();
    *std::ranges::find(all, "sliding_window", &ModelField::name) =
        size_field("attention_chunk", window, limits::kSamples, {.twin = 3});
    return all + ModelFields{size_field("temperature_period", temperature.period, limits::kSamples,
                                        {.twin = 3}),
                             number_field("temperature_gain", temperature.gain, 0, 1e3)};
  }

  [[nodiscard]] Node attention(Node x, LayerKind kind) const override {
    AttentionOptions options{qkv_bias};
    if ((kind & kLocal) != 0) {
      options.qk_norm = qk_norm ? QkNorm::unweighted : QkNorm::none;
      options.rotary = {.rope = rope, .interleaved = true};
      options.scores.chunk = window;
    } else if (temperature.gain > 0) {
      options.rotary = {.rope = {.fraction = 0}, .temperature = temperature};
    }
    return grouped_query_attention("self_attn", x, options);
  }

  [[nodiscard]] Node feed_forward(Node x, LayerKind kind) const override {
    if ((kind & kRouted) == 0)
      return gated_mlp("feed_forward", x, ffn, {mlp_bias, residual_gain(*this)});
    return mixture("feed_forward", x,
                   {.router = "router", .shared = "shared_expert", .weighs_input = true});
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    std::vector<int64_t> routed;
    std::vector<int> turns;
    for (int64_t layer = 0; layer < layers; ++layer) {
      if (has_experts(layer)) routed.push_back(layer);
      turns.push_back((kind_of(layer) & kLocal) != 0 ? 1 : 0);
    }
    auto config = llama_like_config("llama4_text", workload.seq_len);
    config.update({{"intermediate_size_mlp", ffn},
                   {"attention_bias", qkv_bias},
                   {"use_qk_norm", qk_norm},
                   {"attention_chunk_size", window},
                   {"no_rope_layers", turns},
                   {"floor_scale", temperature.period},
                   {"attn_scale", temperature.gain},
                   {"moe_layers", routed}});
    if (experts.count == 0) return config;
    config.update({{"intermediate_size", experts.ffn},
                   {"num_local_experts", experts.count},
                   {"num_experts_per_tok", experts.top_k}});
    return config;
  }

  /// The library stacks the experts, has their inputs first, and puts up after gate.
  void to_library(SavedTensors& tensors, TensorsOf /*kind*/) const override {
    for (int64_t layer = 0; layer < layers; ++layer) {
      if (!has_experts(layer)) continue;
      const std::string module = fmt::format("model.layers.{}.feed_forward.experts", layer);
      const auto weight = [&](const char* name) {
        return transposed(take_experts(tensors, module, name));
      };
      tensors[module + ".gate_up_proj"] = {
          {experts.count, hidden, 2 * experts.ffn},
          stacked({weight("gate_proj.weight"), weight("up_proj.weight")}, 2).values};
      tensors[module + ".down_proj"] = weight("down_proj.weight");
    }
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    return {{"gate_up_proj", {"experts.gate_proj", "experts.up_proj"}}};
  }
};

/// `no_rope_layers` has 1 for a layer that turns, despite its name.
void read_llama4_global_layers(Section& config, Llama4& model) {
  const auto turns = config["no_rope_layers"].list().value_or(std::vector<Field>{});
  model.global_every =
      turns.empty() ? size_of(config["no_rope_layer_interval"], limits::kLayers) : 0;
  for (int64_t layer = 0; layer < std::ssize(turns); ++layer) {
    if (turns[layer].integer(0, 1) == 0) model.global_layers.push_back(layer);
  }
  Llama4 unturned = model;
  unturned.complete_global_layers();
  Llama4 unchunked;
  unchunked.layers = model.layers;
  if (read_layer_types(config, unchunked, "chunked_attention") &&
      unchunked.global_layers != unturned.global_layers) {
    warn_not_modelled(config["layer_types"], "at odds with `no_rope_layers`",
                      "chunks in just the layers that turn");
  }
}

void read_llama4_experts(Section& config, Llama4& model) {
  std::vector<bool> is_routed(model.layers);
  const int64_t step = config["interleave_moe_layer_step"].integer(1, limits::kLayers).value_or(1);
  if (const auto listed = config["moe_layers"].list()) {
    for (const Field& item : *listed) {
      const auto layer = item.integer(0, limits::kLayers);
      if (layer && *layer < model.layers) is_routed[*layer] = true;
    }
  } else {
    for (int64_t layer = step - 1; layer < model.layers; layer += step) is_routed[layer] = true;
  }
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if (!is_routed[layer]) model.dense_layers.push_back(layer);
  }
  if (std::ssize(model.dense_layers) == model.layers) return;
  model.experts.count = size_of(config["num_local_experts"], limits::kExperts);
  model.experts.top_k = size_of(config["num_experts_per_tok"], limits::kExperts);
  model.experts.ffn = size_of(config["intermediate_size"], limits::kFfn);
}

Llama4 read_llama4(Section& config) {
  Llama4 model;
  read_llama_like(config, model);
  model.ffn = size_of(config["intermediate_size_mlp"], limits::kFfn);
  model.qkv_bias = model.out_bias = is_on(config["attention_bias"]);
  model.qk_norm = is_on(config["use_qk_norm"]);
  model.window =
      config["attention_chunk_size"].integer(1, limits::kSamples).value_or(limits::kSamples);
  assign(model.temperature.period, config["floor_scale"].integer(1, limits::kSamples));
  assign(model.temperature.gain, config["attn_scale"].number(0, 1e3));
  // The first files have a number here.
  const Field tuning = config["attn_temperature_tuning"];
  if (tuning.is_off() || tuning.text() == "0") model.temperature.gain = 0;
  read_llama4_global_layers(config, model);
  read_llama4_experts(config, model);
  return model;
}

// The defaults are those of transformers 5.9.
constexpr auto kLlama4Types = std::to_array<ConfigType>({
    {"llama4_text", reader<read_llama4>, "Llama4ForCausalLM", R"({
       num_hidden_layers: 48, hidden_size: 5120, num_attention_heads: 40, num_key_value_heads: 8,
       head_dim: 128, intermediate_size: 8192, intermediate_size_mlp: 16384, vocab_size: 202048,
       num_local_experts: 16, num_experts_per_tok: 1, use_qk_norm: true, rope_theta: 5e5,
       no_rope_layer_interval: 4, attention_chunk_size: 8192})"},
});

const FamilyOf<Llama4> llama4_family(kLlama4Types);

}  // namespace
}  // namespace meshwright
