#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/models/costed_family.h"
#include "planner/models/family.h"

namespace meshwright {

/// That a message suggests.
inline constexpr std::string_view kUsualFamily = "llama";

inline constexpr auto kEncoderNames = names("vision", "audio");
inline constexpr auto kCostedNames =
    names("text_encoder", "text_encoder_2", "image_encoder", "vae");
inline constexpr std::string_view kSecondTransformer = "transformer_2";

/// A model whose keys may still be overridden. No backbone means a fault.
struct ModelDraft {
  std::string name;
  std::unique_ptr<Architecture> backbone;
  /// By their names: the encoders that feed a language model, and a second transformer.
  std::map<std::string_view, std::unique_ptr<Architecture>> others;
  std::map<std::string_view, std::unique_ptr<CostedArchitecture>> costed;
};

/// Which of a model's parts a plan keeps.
struct PartChoice {
  std::optional<std::vector<std::string_view>> written;  ///< `parts`
  bool trains = true;  ///< A diffusion model is then given stored latents and prompts.

  [[nodiscard]] bool keeps(std::string_view name) const;
};

PartChoice read_part_choice(const Field& parts, bool trains);

/// Reads the backbone's keys over the draft, and each other part's under its name. `section` is
/// that of `model`.
void read_draft_keys(const Field& model, Section& section, ModelDraft& draft);

/// Sets the transformer's `vae_stride` to that of the draft's VAE, if it has one.
void take_vae_stride(ModelDraft& draft);

/// Drops the parts that are not kept, and reports on `parts` those that it lacks.
void keep_parts(const Field& parts, const PartChoice& choice, ModelDraft& draft);

/// Derives what was left out of each part. The draft must have a backbone.
Model complete_model(const Field& field, ModelDraft draft);

}  // namespace meshwright
