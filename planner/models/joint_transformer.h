#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "planner/models/family.h"
#include "planner/nn/layers.h"

// A diffusion transformer whose layers attend to the prompt and the latent together. In its first
// layers the two have weights of their own (two streams, as in arXiv 2403.03206). In the others
// they share them, and attention and the MLP run side by side. The names are those of diffusers.
namespace meshwright {

/// The modules of one stream of a double-stream layer that families name differently.
struct StreamNames {
  const char* modulation;
  const char* mlp;
};

/// Sinusoidal features of a timestep, or of a guidance scale.
inline constexpr int64_t kTimeFeatures = 256;
/// The pipelines of images pass the timestep and the guidance scale divided by this.
inline constexpr float kTimestepUnit = 1000;

/// A family adds its embedding, which gives the residual stream and the one vector a sample from
/// which every block modulates it.
struct JointTransformer : Architecture {
  JointTransformer(std::string_view family, const LatentStream& latents, int64_t double_layers);

  int64_t double_layers;         ///< So many of the first layers have two streams.
  double mlp_ratio = 4;          ///< The MLP's width, as a multiple of the heads' together.
  int64_t pooled_dim = 0;        ///< Of one vector for the whole prompt. 0: there is none.
  bool guidance_embeds = false;  ///< It is told the guidance scale that it was distilled for.
  Extent rope_axes{16, 56, 56};
  double rope_theta = 10'000;
  StreamNames latent_names{"norm1.linear", "ff"};
  StreamNames prompt_names{"norm1_context.linear", "ff_context"};

  /// The keys that every such family has.
  ModelFields joint_fields();
  /// `double_layers`, `pooled_dim` and `guidance_embeds`.
  ModelFields single_stream_fields();
  void complete(const Field& field) override;
  void narrow(const Layout& layout) override;

  /// Turns the queries or keys of a rank's prompt and patches. Here the prompt's do not turn.
  [[nodiscard]] virtual Node with_positions(Node x) const;

  /// `time_text_embed`, of the timestep and of whichever of the other two the model has.
  [[nodiscard]] Node embed_condition(Builder& builder) const;

  [[nodiscard]] std::vector<LayerRun> layer_runs() const override;
  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override;
  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override;

  void to_library(SavedTensors& tensors, TensorsOf kind) const override;
  /// The prompt, and the inputs of `embed_condition` with their scalars divided by `time_unit`.
  [[nodiscard]] SavedTensors saved_conditions(const TestBatch& batch, float time_unit) const;
};

/// Sets `layers` and `hidden` from a config of diffusers, once `double_layers` and `heads` are
/// read.
void read_joint_sizes(Section& config, JointTransformer& model);

}  // namespace meshwright
