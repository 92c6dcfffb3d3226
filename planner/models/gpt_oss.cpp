// gpt-oss: a learned sink for each head, a window in every other layer, and experts with biases and
// a clamped gate.

#include <array>
#include <string>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/library_keys.h"
#include "planner/models/llama_like.h"
#include "planner/models/transformer.h"

namespace meshwright {
namespace {

/// The library fixes the limit, whatever a config's `swiglu_limit` is.
constexpr Gating kClampedGate{Function::quick_gelu, /*limit=*/7, /*offset=*/1};

struct GptOss final : LlamaLike {
  GptOss() : LlamaLike("gpt_oss") {
    qkv_bias = out_bias = true;
    global_every = 2;
    window = 128;
    rope.theta = 150'000;
  }

  void complete(const Field& field) override {
    LlamaLike::complete(field);
    if (experts.count > 0 && dense_layers.empty()) return;
    reject_sizes(field, "every layer of gpt-oss has experts",
                 "give `experts` and `top_k`, and no `dense_layers`");
  }

  [[nodiscard]] Node attention(Node x, LayerKind kind) const override {
    AttentionOptions options = attention_options(kind);
    options.scores.sink = learned("self_attn.sinks", x, heads, 0, /*parallel=*/true);
    return grouped_query_attention("self_attn", x, options);
  }

  [[nodiscard]] Node feed_forward(Node x, LayerKind /*kind*/) const override {
    return mixture("mlp", x, {.router = "router", .gating = kClampedGate, .bias = true});
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    auto config = llama_like_config("gpt_oss", workload.seq_len);
    // Without any, the library takes YaRN.
    if (!rope.scaling) config["rope_scaling"] = {{"rope_type", "default"}};
    config.update({{"intermediate_size", experts.ffn},
                   {"attention_bias", qkv_bias},
                   {"sliding_window", window > 0 ? window : workload.seq_len},
                   {"layer_types", layer_types()},
                   {"num_local_experts", experts.count},
                   {"num_experts_per_tok", experts.top_k}});
    return config;
  }

  /// The library stacks the experts, has their inputs first, and interleaves gate and up.
  void to_library(SavedTensors& tensors, TensorsOf /*kind*/) const override {
    for (int64_t layer = 0; layer < layers; ++layer) {
      const std::string module = fmt::format("model.layers.{}.mlp.experts", layer);
      const auto bias = [&](const std::string& name) {
        return take_experts(tensors, module, name + ".bias");
      };
      const auto weight = [&](const std::string& name) {
        return transposed(take_experts(tensors, module, name + ".weight"));
      };
      const auto interleaved = [](const SavedTensor& gate, const SavedTensor& up) {
        SavedTensor both{gate.shape, stacked({gate, up}, gate.shape.size()).values};
        both.shape.back() *= 2;
        return both;
      };
      tensors[module + ".gate_up_proj"] = interleaved(weight("gate_proj"), weight("up_proj"));
      tensors[module + ".gate_up_proj_bias"] = interleaved(bias("gate_proj"), bias("up_proj"));
      tensors[module + ".down_proj"] = weight("down_proj");
      tensors[module + ".down_proj_bias"] = bias("down_proj");
    }
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    return {{"gate_up_proj", {"gate_proj", "up_proj"}}};
  }
};

GptOss read_gpt_oss(Section& config) {
  GptOss model;
  read_llama_like(config, model);
  if (!config["rope_scaling"] && !config["rope_parameters"]) {
    model.rope.scaling = {.factor = 32,
                          .original_max_position_embeddings = 4096,
                          .rope_type = RopeType::yarn,
                          .truncate = false,
                          .attention_factor = yarn_gain(32, 1)};
  }
  model.qkv_bias = model.out_bias = is_on(config["attention_bias"]);
  model.window = config["sliding_window"].integer(1, limits::kSamples).value_or(0);
  read_layer_types(config, model);
  model.experts.count =
      size_of(either(config, "num_experts", "num_local_experts"), limits::kExperts);
  model.experts.top_k = size_of(config["num_experts_per_tok"], limits::kExperts);
  return model;
}

// The defaults are those of transformers 5.9.
constexpr auto kGptOssTypes = std::to_array<ConfigType>({
    {"gpt_oss", reader<read_gpt_oss>, "GptOssForCausalLM", R"({
       num_hidden_layers: 36, hidden_size: 2880, num_attention_heads: 64, num_key_value_heads: 8,
       head_dim: 64, intermediate_size: 2880, vocab_size: 201088, num_local_experts: 128,
       num_experts_per_tok: 4, sliding_window: 128, attention_bias: true, rope_theta: 150000})"},
});

const FamilyOf<GptOss> gpt_oss_family(kGptOssTypes);

}  // namespace
}  // namespace meshwright
