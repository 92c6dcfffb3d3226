// HunyuanVideo's transformer (arXiv 2412.03603), with the names that diffusers gives it. The
// library has the prompt after the patches, and masks its padding. Attention does not depend on
// that order, and here every one of `text_len` tokens counts.

#include <array>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/joint_transformer.h"
#include "planner/models/latent_input.h"
#include "planner/models/library_keys.h"
#include "planner/nn/attention.h"
#include "planner/nn/ends.h"
#include "planner/nn/joint_attention.h"

namespace meshwright {
namespace {

/// The library keeps this ratio in the refiner, whatever `mlp_ratio` says.
constexpr int64_t kRefinerMlpRatio = 4;
constexpr int64_t kMostRefinerLayers = 64;

constexpr auto kHunyuanSpellings = std::to_array<Spelling>({
    {"double_layers", "num_layers"},
    {"refiner_layers", "num_refiner_layers"},
    {"heads", "num_attention_heads"},
    {"head_dim", "attention_head_dim"},
    {"mlp_ratio", "mlp_ratio"},
    {"text_dim", "text_embed_dim"},
    {"pooled_dim", "pooled_projection_dim"},
    {"guidance_embeds", "guidance_embeds"},
    {"rope_theta", "rope_theta"},
    {"rope_axes", "rope_axes_dim"},
});

/// Attention among the prompt's tokens and an MLP, each gated by `condition`.
Node refiner_layer(const std::string& name, Node x, Node condition) {
  const Part& model = x.builder->part();
  const int64_t hidden = model.hidden;
  const Node gates = linear(name + ".norm_out.linear", condition, 2 * hidden, {.bias = true});
  Node h = norm(name + ".norm1", x, kLayerNorm);
  const auto to = [&](const char* projection) {
    return column_linear(name + projection, h, model.heads, model.head_dim, {.bias = true});
  };
  const Node q = to(".attn.to_q");
  const Node k = to(".attn.to_k");
  h = cross_attention(q, k, to(".attn.to_v"), model.head_dim);
  h = row_linear(name + ".attn.to_out.0", h, hidden, {.bias = true});
  x = x + h * slice(gates, 0, hidden);

  h = norm(name + ".norm2", x, kLayerNorm);
  const int64_t width = kRefinerMlpRatio * model.heads * model.head_dim;
  h = activate(Function::silu, column_linear(name + ".ff.net.0.proj", h, width, 1, {.bias = true}));
  h = row_linear(name + ".ff.net.2", h, hidden, {.bias = true});
  return x + h * slice(gates, hidden, hidden);
}

struct HunyuanVideo final : JointTransformer {
  HunyuanVideo()
      : JointTransformer("hunyuan_video",
                         {.prompt = Prompt::joint,
                          .channels = 16,
                          .text_dim = 4096,
                          .patch = {1, 2, 2},
                          .vae_stride = {4, 8, 8},
                          .text_len = 256},
                         /*double_layers=*/20) {
    pooled_dim = 768;
    guidance_embeds = true;
    rope_theta = 256;
  }

  int64_t refiner_layers = 2;

  ModelFields fields() override {
    return joint_fields() + single_stream_fields() +
           ModelFields{
               size_field("refiner_layers", refiner_layers, kMostRefinerLayers, {.twin = 2}),
               number_field("mlp_ratio", mlp_ratio, 0.25, 64),
               number_field("rope_theta", rope_theta, 1, 1e12)};
  }

  /// Every rank refines the whole prompt, conditioned on the timestep and on the prompt's mean.
  [[nodiscard]] Node refined_prompt(Builder& builder) const {
    const int64_t tokens = builder.recipe().workload.text_len;
    const Node text = read_all(builder, Feed::text, tokens, latents().text_dim);
    const auto embed = [&](const std::string& name, Node x) {
      return two_layers("context_embedder.time_text_embed." + name, x, Function::silu, hidden);
    };
    const Node time =
        embed("timestep_embedder", read_all(builder, Feed::time_features, 1, kTimeFeatures));
    const Node mean = builder.emit(OpKind::scale, {text}, text.with(kTokenDim, 1),
                                   Affine{1 / static_cast<double>(tokens)});
    const Node condition = activate(Function::silu, time + embed("text_embedder", mean));
    Node x = linear("context_embedder.proj_in", text, hidden, {.bias = true});
    for (int64_t i = 0; i < refiner_layers; ++i) {
      x = refiner_layer(fmt::format("context_embedder.token_refiner.refiner_blocks.{}", i), x,
                        condition);
    }
    return x;
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the embedding");
    const Node condition = embed_condition(builder);
    const Node prompt = own_part_of_prompt(refined_prompt(builder));
    const Node video = linear("x_embedder.proj", read_patches(builder), hidden, {.bias = true});
    return builder.give({join_tokens(prompt, video), condition});
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& /*workload*/) const override {
    nlohmann::ordered_json config{{"_class_name", "HunyuanVideoTransformer3DModel"},
                                  {"num_single_layers", layers - double_layers},
                                  {"in_channels", input_channels(latents())},
                                  {"out_channels", latents().channels},
                                  {"patch_size_t", latents().patch[0]},
                                  {"patch_size", latents().patch[1]}};
    config.update(write_spelled(kHunyuanSpellings, *this));
    return config;
  }

  void to_library(SavedTensors& tensors, TensorsOf kind) const override {
    JointTransformer::to_library(tensors, kind);
    to_convolution(latents(), tensors.at("x_embedder.proj.weight"));
  }

  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override {
    const int64_t samples = batch.workload.global_batch;
    const int64_t tokens = batch.workload.text_len;
    SavedTensors tensors = saved_conditions(batch, /*time_unit=*/1);
    tensors.merge(saved_videos(latents(), batch, ChannelOrder::first));
    tensors["encoder_attention_mask"] = {{samples, tokens},
                                         std::vector<int64_t>(samples * tokens, 1)};
    return tensors;
  }
};

HunyuanVideo read_hunyuan_video(Section& config) {
  HunyuanVideo model;
  read_spelled(config, kHunyuanSpellings, model);
  read_joint_sizes(config, model);
  read_channels(config["in_channels"],
                config["out_channels"].integer(1, limits::kChannels).value_or(0), model.latents());
  const int64_t frames = size_of(config["patch_size_t"], limits::kPatch);
  const int64_t side = size_of(config["patch_size"], limits::kPatch);
  if (frames > 0 && side > 0) model.latents().patch = {frames, side, side};

  if (config["qk_norm"].text() != "rms_norm") {
    refuse_not_modelled(config["qk_norm"], "queries and keys without RMSNorm");
  }
  // `latent_concat` only adds channels.
  if (const auto kind = config["image_condition_type"].text(); kind && kind != "latent_concat") {
    refuse_not_modelled(config["image_condition_type"],
                        fmt::format("HunyuanVideo's {} variant", quote(*kind)));
  }
  return model;
}

// The defaults are those of diffusers 0.35.
constexpr auto kHunyuanTypes = std::to_array<ConfigType>({
    {"HunyuanVideoTransformer3DModel", reader<read_hunyuan_video>, "HunyuanVideoTransformer3DModel",
     R"({
       num_layers: 20, num_single_layers: 40, num_attention_heads: 24, attention_head_dim: 128,
       in_channels: 16, out_channels: 16, patch_size: 2, patch_size_t: 1, qk_norm: rms_norm})"},
});

const FamilyOf<HunyuanVideo> hunyuan_video_family(kHunyuanTypes);

}  // namespace
}  // namespace meshwright
