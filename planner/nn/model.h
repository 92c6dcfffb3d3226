#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/enum_table.h"

namespace meshwright {

enum class Family : uint8_t { llama, gpt, wan, magi2 };
template <>
inline constexpr auto kNames<Family> = names("llama", "gpt", "wan", "magi2");

/// Llama 3.1's stretching of the slow rotary frequencies, under Hugging Face's names.
struct RopeScaling {
  double factor = 1;
  double low_freq_factor = 1;
  double high_freq_factor = 4;
  int64_t original_max_position_embeddings = 8192;
  bool operator==(const RopeScaling&) const = default;
};

struct Rope {
  double theta = 10'000;
  std::optional<RopeScaling> scaling;
  bool operator==(const Rope&) const = default;
};

enum class Scoring : uint8_t { softmax, sigmoid };
template <>
inline constexpr auto kNames<Scoring> = names("softmax", "sigmoid");

/// A mixture of gated MLPs in place of a layer's MLP.
struct Experts {
  int64_t count = 0;  ///< Of each head. 0: the model is dense.
  int64_t top_k = 0;
  int64_t ffn = 0;
  int64_t shared = 0;  ///< Experts that every token goes through.
  int64_t heads = 1;   ///< MAGI-2 cuts a token into heads, each with experts of its own.
  Scoring scoring = Scoring::softmax;
  bool normalize = true;  ///< The chosen scores are made to add up to 1,
  double scale = 1;       ///< and then multiplied by this.
  /// DeepSeek-V3 adds a bias to the scores for the choice alone, and chooses within the best
  /// `top_groups` of `groups`.
  bool biased = false;
  int64_t groups = 1;
  int64_t top_groups = 1;
  bool operator==(const Experts&) const = default;
};

/// DeepSeek's multi-head latent attention. `Model::head_dim` is that of queries and keys, of which
/// the last `rope_dim` features are rotated.
struct LatentAttention {
  int64_t q_rank = 0;  ///< 0: queries are not compressed.
  int64_t kv_rank = 0;
  int64_t rope_dim = 0;
  int64_t value_dim = 0;
  bool operator==(const LatentAttention&) const = default;
};

/// Frames, height, width.
using Extent = std::array<int64_t, 3>;

/// What a diffusion transformer has in place of a vocabulary.
struct Diffusion {
  int64_t channels = 0;  ///< Of the video latent.
  int64_t text_dim = 0;
  int64_t audio_dim = 0;
  int64_t freq_dim = 0;  ///< Sinusoidal features of the timestep.
  Extent patch{1, 1, 1};
  Extent vae_stride{1, 1, 1};
  int64_t text_len = 0;  ///< Defaults of the workload's keys.
  int64_t audio_len = 0;
  int64_t streams = 1;  ///< Parallel residual streams.
  bool operator==(const Diffusion&) const = default;
};

struct Model {
  std::string name = "llama";
  Family family = Family::llama;
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t ffn = 0;
  int64_t vocab = 0;
  int64_t positions = 0;  ///< Rows of `gpt`'s table of positions: at least `Workload::seq_len`.
  bool tied_embeddings = false;
  bool qk_norm = false;  ///< For each head, as in Qwen3.
  bool qkv_bias = false;
  bool out_bias = false;  ///< Of attention's output projection.
  bool mlp_bias = false;
  bool post_norms = false;  ///< Gemma 2 also normalises what attention and the MLP return.
  /// GPT-NeoX's two changes to `gpt`: rotary positions and no table, and an MLP that reads the
  /// layer's input.
  bool rotary = false;
  bool parallel_residual = false;
  double norm_eps = 1e-5;
  Rope rope;
  Experts experts;
  std::optional<LatentAttention> latent_attention;
  Diffusion diffusion;
  /// Sorted numbers of layers: those without experts in a model that has them, and those of MAGI-2
  /// whose attention and dense MLP have weights for each modality.
  std::vector<int64_t> dense_layers;
  std::vector<int64_t> modal_layers;

  [[nodiscard]] bool is_diffusion() const { return family >= Family::wan; }
  bool operator==(const Model&) const = default;
};

/// Layers of one kind share a block.
struct LayerKind {
  bool has_experts = false;
  bool per_modality = false;
  auto operator<=>(const LayerKind&) const = default;
};

inline LayerKind kind_of_layer(const Model& model, int64_t layer) {
  return {model.experts.count > 0 && !std::ranges::binary_search(model.dense_layers, layer),
          std::ranges::binary_search(model.modal_layers, layer)};
}

}  // namespace meshwright
