#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/enum_table.h"
#include "planner/ir/attributes.h"
#include "planner/job/workload.h"

namespace meshwright {

enum class Family : uint8_t { llama, gpt, wan, magi2 };
template <>
inline constexpr auto kNames<Family> = names("llama", "gpt", "wan", "magi2");

/// DeepSeek's multi-head latent attention. `Model::head_dim` is that of queries and keys, of which
/// the last `rope_dim` features are rotated.
struct LatentAttention {
  int64_t q_rank = 0;  ///< 0: queries are not compressed.
  int64_t kv_rank = 0;
  int64_t rope_dim = 0;
  int64_t value_dim = 0;
  bool operator==(const LatentAttention&) const = default;
};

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

/// The latent's size in patches.
inline Extent patch_grid(const Model& model, const Workload& workload) {
  const Extent& patch = model.diffusion.patch;
  return {workload.latent[0] / patch[0], workload.latent[1] / patch[1],
          workload.latent[2] / patch[2]};
}

/// Sets `latent` to the grid of that many patches that is nearest to a cube, and `seq_len` to
/// match.
void set_patches(const Model& model, int64_t patches, Workload& workload);

/// The tokens of one sample of a diffusion model.
int64_t diffusion_tokens(const Model& model, const Workload& workload);

}  // namespace meshwright
