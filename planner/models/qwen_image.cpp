// Qwen-Image's transformer (arXiv 2508.02324), with the names that diffusers gives it. Every layer
// has two streams.

#include <algorithm>
#include <array>
#include <vector>

#include "planner/base/limits.h"
#include "planner/models/joint_transformer.h"
#include "planner/models/latent_input.h"
#include "planner/models/library_keys.h"
#include "planner/nn/attention.h"
#include "planner/nn/ends.h"

namespace meshwright {
namespace {

constexpr auto kQwenImageSpellings = std::to_array<Spelling>({
    {"layers", "num_layers"},
    {"heads", "num_attention_heads"},
    {"head_dim", "attention_head_dim"},
    {"text_dim", "joint_attention_dim"},
    {"rope_axes", "axes_dims_rope"},
});

struct QwenImage final : JointTransformer {
  // Its latent is packed as FLUX's is. Prompts are not padded; the pipeline cuts them at 512
  // tokens.
  QwenImage()
      : JointTransformer("qwen_image",
                         {.prompt = Prompt::joint,
                          .channels = 64,
                          .text_dim = 3584,
                          .vae_stride = {1, 16, 16},
                          .text_len = 512,
                          .is_image = true,
                          .pads_prompt = true},
                         /*double_layers=*/0) {
    latent_names = {"img_mod.1", "img_mlp"};
    prompt_names = {"txt_mod.1", "txt_mlp"};
  }

  ModelFields fields() override { return joint_fields(); }

  void complete(const Field& field) override {
    double_layers = layers;
    JointTransformer::complete(field);
  }

  void narrow(const Layout& layout) override {
    double_layers = layers;
    JointTransformer::narrow(layout);
  }

  /// Rows and columns count from the image's centre. The prompt goes on from its edge, along all
  /// three axes at once.
  [[nodiscard]] Node with_positions(Node x) const override {
    const Builder& builder = *x.builder;
    const Workload& workload = builder.recipe().workload;
    const int64_t rows = workload.latent[1];
    const int64_t columns = workload.latent[2];
    const auto real = [](int64_t count) { return static_cast<double>(count); };
    const double edge = real(std::max(rows, columns) / 2);
    // The prompt's positions are numbered on from the patches'.
    const int64_t first = padded_length(builder.recipe(), builder.parallel());
    const Slice prompt = own_prompt_tokens(*this, workload, builder.parallel());
    Rotary rotary = grid_rotary(builder);
    rotary.axes = rope_axes;
    rotary.tokens = {{prompt.offset + first, prompt.length}, own_positions(builder).front()};
    rotary.spans = {{.origin = {0, real(rows / 2 - rows), real(columns / 2 - columns)},
                     .grid = workload.latent},
                    {.first = first, .origin = {edge, edge, edge}}};
    return rotate(x, rotary);
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the embedding");
    const Node condition = embed_condition(builder);
    const Node prompt =
        linear("txt_in", norm("txt_norm", read_own_prompt(builder)), hidden, {.bias = true});
    const Node image = linear("img_in", read_patches(builder), hidden, {.bias = true});
    return builder.give({join_tokens(prompt, image), condition});
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& /*workload*/) const override {
    nlohmann::ordered_json config{{"_class_name", "QwenImageTransformer2DModel"},
                                  {"patch_size", 1},
                                  {"in_channels", input_channels(latents())},
                                  {"out_channels", latents().channels}};
    config.update(write_spelled(kQwenImageSpellings, *this));
    return config;
  }

  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override {
    const Workload& workload = batch.workload;
    const int64_t samples = workload.global_batch;
    std::vector<int64_t> shapes;
    for (int64_t i = 0; i < samples; ++i) {
      shapes.insert(shapes.end(), workload.latent.begin(), workload.latent.end());
    }
    SavedTensors tensors = saved_conditions(batch, kTimestepUnit);
    tensors.merge(saved_patches(latents(), batch));
    tensors["img_shapes"] = {{samples, 3}, shapes};
    tensors["txt_seq_lens"] = {{samples}, std::vector<int64_t>(samples, workload.text_len)};
    return tensors;
  }
};

/// The library builds nothing for `guidance_embeds`.
QwenImage read_qwen_image(Section& config) {
  QwenImage model;
  read_spelled(config, kQwenImageSpellings, model);
  model.hidden =
      model.heads * size_of(config["attention_head_dim"], limits::kHidden / limits::kHeads);
  // It counts its inputs in packed cells, and its outputs in the VAE's.
  const int64_t side = size_of(config["patch_size"], limits::kPatch);
  const int64_t outputs =
      size_of(either(config, "out_channels", "in_channels"), limits::kChannels) * side * side;
  read_channels(config["in_channels"], outputs, model.latents());
  // Of later releases of diffusers, for editing and for layered images.
  for (const auto key : names("zero_cond_t", "use_additional_t_cond", "use_layer3d_rope")) {
    if (is_on(config[key])) refuse_not_modelled(config[key], "a variant that takes other images");
  }
  return model;
}

// The defaults are those of diffusers 0.35.
constexpr auto kQwenImageTypes = std::to_array<ConfigType>({
    {"QwenImageTransformer2DModel", reader<read_qwen_image>, "QwenImageTransformer2DModel", R"({
       num_layers: 60, num_attention_heads: 24, attention_head_dim: 128, patch_size: 2,
       in_channels: 64, out_channels: 16})"},
});

const FamilyOf<QwenImage> qwen_image_family(kQwenImageTypes);

}  // namespace
}  // namespace meshwright
