#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "planner/ir/block.h"
#include "planner/job/workload.h"

namespace meshwright {

struct ParallelConfig;
struct Recipe;

/// Tokens of a vocabulary, each of which attends to those before it.
struct TextStream {
  int64_t vocab = 0;
  bool tied_embeddings = false;
};

/// Where a diffusion transformer has the tokens of its prompt.
enum class Prompt : uint8_t {
  apart,   ///< Whole on every rank, for cross-attention.
  packed,  ///< In the sequence, after the latent's patches and the audio.
  joint,   ///< Split equally over `sp`, and at the start of each rank's residual stream.
};

/// Patches of a latent, which all attend to each other.
struct LatentStream {
  Prompt prompt;
  int64_t channels = 0;
  int64_t text_dim = 0;
  int64_t audio_dim = 0;  ///< 0: it has no audio.
  int64_t freq_dim = 0;   ///< Sinusoidal features of the timestep.
  Extent patch{1, 1, 1};
  Extent vae_stride{1, 1, 1};
  int64_t text_len = 0;  ///< Defaults of the workload's keys.
  int64_t audio_len = 0;
  bool is_image = false;  ///< The latent has one frame.
};

using TokenStream = std::variant<TextStream, LatentStream>;

/// A gated MLP has three matrices, and SiLU. A plain one has two, and GELU.
enum class Mlp : uint8_t { plain, gated };

/// Tells a part's blocks of layers apart. Only its family knows what the number means.
using LayerKind = int32_t;

/// Consecutive layers that share a block.
struct LayerRun {
  LayerKind kind;
  int64_t count;
};

/// A network with tokens of its own: an embedding, runs of layers, and a head. The members are what
/// code that knows no family may read. A family derives from it, and keeps its other fields to
/// itself.
struct Part {
  Part(std::string_view family, TokenStream stream, Mlp mlp)
      : family(family), stream(stream), mlp(mlp) {}
  virtual ~Part() = default;

  /// Each writes one block's forward pass, and declares what it takes and gives through its
  /// `Builder`.
  [[nodiscard]] virtual Block embedding(const Recipe&, const ParallelConfig&) const = 0;
  [[nodiscard]] virtual Block layer(const Recipe&, const ParallelConfig&, LayerKind) const = 0;
  [[nodiscard]] virtual Block head(const Recipe&, const ParallelConfig&) const = 0;
  /// In order. None is empty, and their counts add up to `layers`.
  [[nodiscard]] virtual std::vector<LayerRun> layer_runs() const = 0;

  std::string_view family;
  TokenStream stream;
  Mlp mlp;
  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_dim = 0;
  int64_t ffn = 0;
  double norm_eps = 1e-5;
  Experts experts;
  std::vector<int64_t> dense_layers;  ///< Sorted: those without experts, if the part has any.
  /// Each token is cut into heads with experts of their own, which `tp` or `ulysses` splits in
  /// place of `ep`.
  bool experts_by_head = false;
  bool never_pads = false;  ///< `sp` splits its tokens unevenly, whatever the `sp_mode`.
  /// The family's switches and optional sections that are on, by their keys in a plan.
  std::vector<std::string_view> switched_on;

  [[nodiscard]] bool is_diffusion() const { return std::holds_alternative<LatentStream>(stream); }
  [[nodiscard]] const TextStream& text() const { return std::get<TextStream>(stream); }
  [[nodiscard]] TextStream& text() { return std::get<TextStream>(stream); }
  [[nodiscard]] const LatentStream& latents() const { return std::get<LatentStream>(stream); }
  [[nodiscard]] LatentStream& latents() { return std::get<LatentStream>(stream); }
  [[nodiscard]] int64_t vocab() const { return is_diffusion() ? 0 : text().vocab; }
  [[nodiscard]] bool has(std::string_view key) const {
    return std::ranges::count(switched_on, key) > 0;
  }
  [[nodiscard]] bool has_experts(int64_t layer) const {
    return experts.count > 0 && !std::ranges::binary_search(dense_layers, layer);
  }
};

struct Model {
  std::string name;
  std::vector<std::shared_ptr<const Part>> parts;  ///< In the order in which they run.
  size_t backbone_index = 0;

  /// The part that the layout splits, and whose tokens `Workload::seq_len` counts.
  [[nodiscard]] const Part& backbone() const { return *parts.at(backbone_index); }
  [[nodiscard]] bool is_diffusion() const { return backbone().is_diffusion(); }
};

/// The runs of `layers` layers whose kinds are given one by one.
std::vector<LayerRun> runs_of(int64_t layers, const std::function<LayerKind(int64_t)>& kind_of);

/// The latent's size in patches.
Extent patch_grid(const LatentStream& latents, const Workload& workload);

/// The features of a patch.
int64_t patch_width(const LatentStream& latents);

/// Sets `latent` to the grid of that many patches that is nearest to a cube or a square, and
/// `seq_len` to match.
void set_patches(const LatentStream& latents, int64_t patches, Workload& workload);

/// The tokens of one sample of a diffusion model.
int64_t diffusion_tokens(const LatentStream& latents, const Workload& workload);

}  // namespace meshwright
