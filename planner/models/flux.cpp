// FLUX.1's transformer, with the names that diffusers gives it.

#include <array>

#include "planner/base/limits.h"
#include "planner/models/joint_transformer.h"
#include "planner/models/latent_input.h"
#include "planner/models/library_keys.h"
#include "planner/nn/ends.h"

namespace meshwright {
namespace {

constexpr auto kFluxSpellings = std::to_array<Spelling>({
    {"double_layers", "num_layers"},
    {"heads", "num_attention_heads"},
    {"head_dim", "attention_head_dim"},
    {"text_dim", "joint_attention_dim"},
    {"pooled_dim", "pooled_projection_dim"},
    {"guidance_embeds", "guidance_embeds"},
    {"rope_axes", "axes_dims_rope"},
});

struct Flux final : JointTransformer {
  // The pipeline packs 2 × 2 cells of the VAE's 16 channels into one, and the transformer's latent
  // is the packed one.
  Flux()
      : JointTransformer("flux",
                         {.prompt = Prompt::joint,
                          .channels = 64,
                          .text_dim = 4096,
                          .vae_stride = {1, 16, 16},
                          .text_len = 512,
                          .is_image = true},
                         /*double_layers=*/19) {
    pooled_dim = 768;
  }

  ModelFields fields() override { return joint_fields() + single_stream_fields(); }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the embedding");
    const Node condition = embed_condition(builder);
    const Node prompt =
        linear("context_embedder", read_own_prompt(builder), hidden, {.bias = true});
    const Node image = linear("x_embedder", read_patches(builder), hidden, {.bias = true});
    return builder.give({join_tokens(prompt, image), condition});
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& /*workload*/) const override {
    nlohmann::ordered_json config{{"_class_name", "FluxTransformer2DModel"},
                                  {"num_single_layers", layers - double_layers},
                                  {"in_channels", input_channels(latents())},
                                  {"out_channels", latents().channels}};
    config.update(write_spelled(kFluxSpellings, *this));
    return config;
  }

  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override {
    const Workload& workload = batch.workload;
    Floats positions(3 * workload.seq_len);
    for (int64_t i = 0; i < workload.seq_len; ++i) {
      const int64_t row = i / workload.latent[2];
      positions[3 * i + 1] = static_cast<float>(row);
      positions[3 * i + 2] = static_cast<float>(i % workload.latent[2]);
    }
    SavedTensors tensors = saved_conditions(batch, kTimestepUnit);
    tensors.merge(saved_patches(latents(), batch));
    tensors["img_ids"] = {{workload.seq_len, 3}, positions};
    tensors["txt_ids"] = {{workload.text_len, 3}, Floats(3 * workload.text_len)};
    return tensors;
  }
};

Flux read_flux(Section& config) {
  Flux model;
  read_spelled(config, kFluxSpellings, model);
  read_joint_sizes(config, model);
  read_channels(config["in_channels"],
                config["out_channels"].integer(1, limits::kChannels).value_or(0), model.latents());
  if (config["patch_size"].integer(1, limits::kPatch) > 1) {
    refuse_not_modelled(config["patch_size"], "patches of more than one packed cell");
  }
  return model;
}

// The defaults are those of diffusers 0.35.
constexpr auto kFluxTypes = std::to_array<ConfigType>({
    {"FluxTransformer2DModel", reader<read_flux>, "FluxTransformer2DModel", R"({
       num_layers: 19, num_single_layers: 38, num_attention_heads: 24, attention_head_dim: 128,
       in_channels: 64})"},
});

const FamilyOf<Flux> flux_family(kFluxTypes);

}  // namespace
}  // namespace meshwright
