#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "planner/models/decoder.h"
#include "planner/nn/experts.h"

namespace meshwright {

/// Llama's blocks, under transformers' names. A family overrides the pieces in which it differs.
struct LlamaLike : Decoder {
  /// Added to a `LayerKind`: the layer is none of `global_layers`, in a model with a `window`.
  static constexpr LayerKind kLocal = 2;

  explicit LlamaLike(std::string_view family) : Decoder(family, Mlp::gated) {}

  /// With `window` under the key `sliding_window`.
  ModelFields fields() override;
  void complete(const Field& field) override;
  void narrow(const Layout& layout) override;

  [[nodiscard]] std::vector<LayerRun> layer_runs() const override;
  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override;
  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override;
  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override;

  /// A layer, from the residual stream to the residual stream.
  [[nodiscard]] Node transform(Node x, LayerKind kind) const;
  /// What `self_attn.o_proj` reads.
  [[nodiscard]] virtual Node attention(Node x, LayerKind kind) const;
  [[nodiscard]] virtual Node feed_forward(Node x, LayerKind kind) const;

  using Decoder::attention_options;
  [[nodiscard]] AttentionOptions attention_options(LayerKind kind) const;
  [[nodiscard]] LayerKind kind_of(int64_t layer) const;
  /// Numbers the layers of `global_layers`, and adds those of `global_every`.
  void complete_global_layers();

  /// The sizes and the rotary positions, as most configs of that `model_type` spell them.
  [[nodiscard]] nlohmann::ordered_json llama_like_config(std::string_view type,
                                                         int64_t positions) const;
  /// A config's `layer_types`, which calls the layers with a window `local`.
  [[nodiscard]] std::vector<std::string_view> layer_types(
      std::string_view local = "sliding_attention") const;

  int64_t window = 0;                  ///< The keys that a query sees. 0 is all.
  std::vector<int64_t> global_layers;  ///< Those that have no window,
  int64_t global_every = 0;            ///< besides the last of every so many.
  int64_t mtp_layers = 0;
  bool post_norms = false;        ///< What attention and the MLP return is normalised too.
  bool scales_embedding = false;  ///< By the root of `hidden`.
  double logit_soft_cap = 0;
};

/// `read_decoder`, and the keys and values' heads. Only with `turns_in_part` does the library
/// follow `partial_rotary_factor`.
void read_llama_like(Section& config, LlamaLike& model, bool turns_in_part = false);

/// Sets `global_layers` from the config's `layer_types`, if it has those.
bool read_layer_types(Section& config, LlamaLike& model,
                      std::string_view local = "sliding_attention");

/// DeepSeek-V3's experts and router, and its leading dense layers.
void read_deepseek_experts(Section& config, LlamaLike& model);
nlohmann::ordered_json deepseek_experts_config(const LlamaLike& model);

/// Gives experts the names that they have in Mixtral's checkpoints.
void rename_as_mixtral(SavedTensors& tensors);

}  // namespace meshwright
