#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "planner/models/family.h"

namespace meshwright {

/// What the families that encode images or audio for a language model share. The head of one is its
/// projector, which gives its results: the one that replaces the placeholders, then any deep ones.
///
/// `library_config` is the config nested in the whole model's, and `library_batch` has only the
/// encoder's own arguments. `module_aliases` says which modules are `encoder` and `projector`.
struct Encoder : Architecture {
  /// Of a size of any encoder. Tokens are merged, so it is lower than a backbone's.
  static constexpr int64_t kWidest = int64_t{1} << 16;

  Encoder(std::string_view family, MediaStream media)
      : Architecture(family, std::move(media), Mlp::plain) {
    name = this->media().is_audio ? "audio" : "vision";
  }

  /// The depth, the widths and the heads.
  ModelFields fields() override;
  void complete(const Field& field) override;
  void join(const Field& field, Architecture& language) override;
  [[nodiscard]] std::vector<LayerRun> layer_runs() const override { return {{0, layers}}; }

  /// The config of the whole model, around that of its language model. May call `refuse_to_save`.
  [[nodiscard]] virtual nlohmann::ordered_json whole_config(nlohmann::ordered_json text,
                                                            const Workload& workload) const = 0;
  /// Gives the language model's tensors the names and shapes that they have within the whole.
  virtual void nest_language(SavedTensors& tensors) const = 0;
};

inline const Encoder& encoder_of(const Part& part) { return dynamic_cast<const Encoder&>(part); }

/// One of `MediaStream::token_ids`. A twin's vocabulary is small, so there it is its `index`.
ModelField token_id_field(std::string_view name, MediaStream& media, size_t index);

/// An activation, as transformers names it.
ModelField activation_field(std::string_view name, Function& function);

/// The config of a model with an encoder, around that of its language model.
nlohmann::ordered_json multimodal_config(const Recipe& recipe, nlohmann::ordered_json text);

/// The same model with the encoders of a twin.
Model shrink_encoders(Model model, const Layout& layout);

}  // namespace meshwright
