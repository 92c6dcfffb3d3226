// MiniMax-M2: queries and keys are normalised across all heads, so `tp` sums their squares. Its
// experts are Mixtral's, with DeepSeek-V3's sigmoid and bias.

#include <array>

#include "planner/base/limits.h"
#include "planner/models/library_keys.h"
#include "planner/models/llama_like.h"

namespace meshwright {
namespace {

struct MiniMaxM2 final : LlamaLike {
  MiniMaxM2() : LlamaLike("minimax_m2") {
    qk_norm = true;
    norm_eps = 1e-6;
    experts = {.scoring = Scoring::sigmoid, .biased = true};
  }

  [[nodiscard]] Node attention(Node x, LayerKind kind) const override {
    AttentionOptions options = attention_options(kind);
    if (qk_norm) options.qk_norm = QkNorm::across_heads;
    return grouped_query_attention("self_attn", x, options);
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    if (experts.count == 0)
      refuse_to_save("every layer of the library's MiniMax-M2 has experts", "give `experts`");
    auto config = llama_like_config("minimax_m2", workload.seq_len);
    config.update({{"intermediate_size", experts.ffn},
                   {"num_local_experts", experts.count},
                   {"num_experts_per_tok", experts.top_k}});
    return config;
  }

  void to_library(SavedTensors& tensors, TensorsOf /*kind*/) const override {
    rename_tensors(tensors, std::array{Renaming{".gate.e_score", ".e_score"}});
    rename_as_mixtral(tensors);
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    return {
        {"w1", {"experts.gate_proj"}}, {"w2", {"experts.down_proj"}}, {"w3", {"experts.up_proj"}}};
  }
};

/// The library ignores the released file's `rotary_dim`, and so does this.
MiniMaxM2 read_minimax_m2(Section& config) {
  MiniMaxM2 model;
  read_llama_like(config, model, /*turns_in_part=*/true);
  model.experts.count =
      size_of(either(config, "num_experts", "num_local_experts"), limits::kExperts);
  model.experts.top_k = size_of(config["num_experts_per_tok"], limits::kExperts);
  return model;
}

// The defaults are those of transformers 5.9.
constexpr auto kMiniMaxM2Types = std::to_array<ConfigType>({
    {"minimax_m2", reader<read_minimax_m2>, "MiniMaxM2ForCausalLM", R"({
       num_hidden_layers: 62, hidden_size: 3072, num_attention_heads: 48, num_key_value_heads: 8,
       head_dim: 128, intermediate_size: 1536, vocab_size: 200064, num_local_experts: 256,
       num_experts_per_tok: 8, rope_theta: 5e6})"},
});

const FamilyOf<MiniMaxM2> minimax_m2_family(kMiniMaxM2Types);

}  // namespace
}  // namespace meshwright
