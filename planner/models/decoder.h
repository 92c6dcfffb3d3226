#pragma once

#include <string_view>

#include "planner/models/family.h"
#include "planner/nn/attention.h"

namespace meshwright {

/// What the families of causal language models share.
struct Decoder : Architecture {
  /// The kinds of layer.
  static constexpr LayerKind kDense = 0;
  static constexpr LayerKind kRouted = 1;

  Decoder(std::string_view family, Mlp mlp)
      : Architecture(family, TextStream{}, mlp),
        activation(mlp == Mlp::plain ? Function::gelu : Function::silu) {}

  ModelFields fields() override;
  [[nodiscard]] std::vector<LayerRun> layer_runs() const override;
  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override;

  /// For a twin. Heads that turn in part go on doing so.
  void narrow_heads();
  /// With the biases, the norms and the rotary positions that the members below say.
  [[nodiscard]] AttentionOptions attention_options() const;

  Function activation;  ///< Of its MLPs.
  bool qk_norm = false;
  bool qkv_bias = false;
  bool out_bias = false;  ///< Of attention's output projection.
  bool mlp_bias = false;
  Rope rope;
};

/// Reads the keys that most of transformers' decoders share.
void read_decoder(Section& config, Decoder& decoder);

/// The sizes of a config of that `model_type`, and its `positions`.
nlohmann::ordered_json decoder_config(std::string_view type, const Decoder& decoder,
                                      int64_t positions);
/// The same with the MLP's width and rotary positions, which is what `read_decoder` reads.
nlohmann::ordered_json rotary_decoder_config(std::string_view type, const Decoder& decoder,
                                             int64_t positions);

/// Warns of each setting of a language model's config that changes its cost or its numbers, and
/// that `part` leaves out.
void warn_of_settings_not_modelled(Section& config, const ConfigType& type, const Part& part);

}  // namespace meshwright
