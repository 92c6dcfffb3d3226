#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "planner/base/diagnostic.h"
#include "planner/ir/block.h"
#include "planner/job/runtime.h"
#include "planner/job/workload.h"

namespace meshwright {

struct CostedPart;
struct Layout;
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
  /// Read beside `channels` and not predicted: an encoded image, and its mask.
  int64_t condition_channels = 0;
  /// Under `sp_mode: pad`, a joint prompt that `sp` does not divide is padded.
  bool pads_prompt = false;
};

/// Images or audio, whose results take the place of some of a language model's tokens.
struct MediaStream {
  bool is_audio = false;
  int64_t width = 0;  ///< Of its results, which is the language model's `hidden`.
  int64_t patch = 1;  ///< Pixels on a side of one of its own tokens, or frames of audio in one.
  int64_t merge = 1;  ///< So many of those, on a side, make a token of the language model.
  int64_t chunk = 0;  ///< If not 0, audio is padded to whole chunks of so many of its own tokens.
  int64_t table_side = 0;  ///< Of a square table of positions that is stretched over an image.
  /// Sorted. The i-th of these layers gives a result too, which is added after the language model's
  /// i-th layer (DeepStack, arXiv 2406.04334).
  std::vector<int64_t> deep_layers;
  Extent rope_sections{};  ///< The language model's frequencies for frame, row and column, if any.
  std::vector<int64_t> token_ids;  ///< Its placeholder, and others that no text may have.
  bool splits_over_tp = true;
};

using TokenStream = std::variant<TextStream, LatentStream, MediaStream>;

/// A gated MLP has three matrices, and SiLU. A plain one has two, and GELU.
enum class Mlp : uint8_t { plain, gated };

/// Tells a part's blocks of layers apart. Only its family knows what the number means.
using LayerKind = int32_t;

/// Consecutive layers that share a block.
struct LayerRun {
  LayerKind kind;
  int64_t count;
};

/// Things that `tp` deals out equally, besides the backbone's heads and the widths of its MLPs.
struct SplitCount {
  int64_t count;
  std::string_view what;      ///< In the plural, as a message names them: "groups of states".
  bool over_ulysses = false;  ///< `ulysses` then deals out those that `tp` leaves to a rank.
};

/// A network with tokens of its own: an embedding, runs of layers, and a head. The members are what
/// code that knows no family may read. A family derives from it, and keeps its other fields to
/// itself.
struct Part {
  Part(std::string_view family, TokenStream stream, Mlp mlp)
      : family(family),
        stream(std::move(stream)),
        mlp(mlp),
        name(is_diffusion() ? "transformer" : "language") {}
  virtual ~Part() = default;

  /// Each writes one block's forward pass, and declares what it takes and gives through its
  /// `Builder`.
  [[nodiscard]] virtual Block embedding(const Recipe&, const ParallelConfig&) const = 0;
  [[nodiscard]] virtual Block layer(const Recipe&, const ParallelConfig&, LayerKind) const = 0;
  [[nodiscard]] virtual Block head(const Recipe&, const ParallelConfig&) const = 0;
  /// In order. None is empty, and their counts add up to `layers`.
  [[nodiscard]] virtual std::vector<LayerRun> layer_runs() const = 0;

  /// The search asks these two of every candidate, so they build no block. `check_layout` reports
  /// any other split that the part cannot take, with the reason.
  [[nodiscard]] virtual std::vector<SplitCount> split_counts() const { return {}; }
  virtual void check_layout(const Layout& /*layout*/, Diagnostics& /*diagnostics*/) const {}

  std::string_view family;
  TokenStream stream;
  Mlp mlp;
  std::string_view name;  ///< In a plan and in reports. An encoder's family sets its own.
  std::optional<Quantization> quantization;  ///< How its checkpoint stores the blocks' matrices.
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
  [[nodiscard]] bool is_media() const { return std::holds_alternative<MediaStream>(stream); }
  [[nodiscard]] const MediaStream& media() const { return std::get<MediaStream>(stream); }
  [[nodiscard]] MediaStream& media() { return std::get<MediaStream>(stream); }
  [[nodiscard]] int64_t vocab() const { return is_diffusion() || is_media() ? 0 : text().vocab; }
  [[nodiscard]] bool has(std::string_view key) const {
    return std::ranges::count(switched_on, key) > 0;
  }
  [[nodiscard]] bool has_experts(int64_t layer) const {
    return experts.count > 0 && !std::ranges::binary_search(dense_layers, layer);
  }
};

struct Model {
  std::string name;
  /// Those that a step runs, in that order.
  std::vector<std::shared_ptr<const Part>> parts;
  size_t backbone_index = 0;
  /// A diffusion pipeline's encoders and VAE, and the transformer that takes over its late steps.
  /// They are costed, but are in no program.
  std::vector<std::shared_ptr<const CostedPart>> costed_parts;
  std::shared_ptr<const Part> second_transformer;

  /// The part that the layout splits, and whose tokens `Workload::seq_len` counts.
  [[nodiscard]] const Part& backbone() const { return *parts.at(backbone_index); }
  [[nodiscard]] bool is_diffusion() const { return backbone().is_diffusion(); }
  [[nodiscard]] bool has_costed_parts() const {
    return !costed_parts.empty() || second_transformer;
  }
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
