// GLM-4.5: Llama's attention with half of each head turned, and DeepSeek-V3's experts.

#include <array>

#include "planner/models/library_keys.h"
#include "planner/models/llama_like.h"

namespace meshwright {
namespace {

struct Glm4Moe final : LlamaLike {
  Glm4Moe() : LlamaLike("glm4_moe") {
    rope.fraction = 0.5;
    experts = {.shared = 1, .scoring = Scoring::sigmoid, .biased = true};
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    auto config = llama_like_config("glm4_moe", workload.seq_len);
    config.update({{"partial_rotary_factor", rope.fraction},
                   {"attention_bias", qkv_bias},
                   {"use_qk_norm", qk_norm}});
    config.update(deepseek_experts_config(*this));
    return config;
  }

  void to_library(SavedTensors& /*tensors*/, TensorsOf /*kind*/) const override {}
};

Glm4Moe read_glm4_moe(Section& config) {
  Glm4Moe model;
  read_llama_like(config, model, /*turns_in_part=*/true);
  model.qkv_bias = is_on(config["attention_bias"]);
  model.qk_norm = is_on(config["use_qk_norm"]);
  read_deepseek_experts(config, model);
  return model;
}

// The defaults are those of transformers 5.9.
constexpr auto kGlm4MoeTypes = std::to_array<ConfigType>({
    {"glm4_moe", reader<read_glm4_moe>, "Glm4MoeForCausalLM", R"({
       num_hidden_layers: 46, hidden_size: 4096, num_attention_heads: 96, num_key_value_heads: 8,
       intermediate_size: 10944, vocab_size: 151552, partial_rotary_factor: 0.5,
       n_routed_experts: 128, num_experts_per_tok: 8, moe_intermediate_size: 1408,
       n_shared_experts: 1, norm_topk_prob: true, first_k_dense_replace: 1})"},
});

const FamilyOf<Glm4Moe> glm4_moe_family(kGlm4MoeTypes);

}  // namespace
}  // namespace meshwright
