// FLUX.1's transformer, with the names that diffusers gives it. In its first layers the prompt and
// the image have weights of their own (two streams, as in arXiv 2403.03206). In the others they
// share them, and attention and the MLP run side by side.

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "planner/models/library_keys.h"
#include "planner/models/transformer.h"
#include "planner/nn/attention.h"
#include "planner/nn/ends.h"

namespace meshwright {
namespace {

constexpr LayerKind kDoubleStream = 0;
constexpr LayerKind kSingleStream = 1;

/// The MLP's width, as a multiple of the heads' together.
constexpr int64_t kFluxMlpRatio = 4;
/// diffusers takes the timestep and the guidance scale divided by this.
constexpr float kFluxTimeScale = 1000;

/// The modules that the prompt and the image each have in a double-stream layer.
struct StreamModules {
  const char *modulation, *q, *k, *v, *q_norm, *k_norm, *out, *mlp;
};

constexpr StreamModules kImageModules{"norm1.linear", "attn.to_q",   "attn.to_k",     "attn.to_v",
                                      "attn.norm_q",  "attn.norm_k", "attn.to_out.0", "ff"};
constexpr StreamModules kPromptModules{
    "norm1_context.linear", "attn.add_q_proj",   "attn.add_k_proj", "attn.add_v_proj",
    "attn.norm_added_q",    "attn.norm_added_k", "attn.to_add_out", "ff_context"};

constexpr auto kFluxSpellings = std::to_array<Spelling>({
    {"double_layers", "num_layers"},
    {"heads", "num_attention_heads"},
    {"head_dim", "attention_head_dim"},
    {"channels", "in_channels"},
    {"text_dim", "joint_attention_dim"},
    {"pooled_dim", "pooled_projection_dim"},
    {"guidance_embeds", "guidance_embeds"},
    {"rope_axes", "axes_dims_rope"},
});

struct Flux final : Architecture {
  // The pipeline packs 2 × 2 cells of the VAE's 16 channels into one, and the transformer's latent
  // is the packed one.
  Flux()
      : Architecture("flux",
                     LatentStream{.prompt = Prompt::joint,
                                  .channels = 64,
                                  .text_dim = 4096,
                                  .freq_dim = 256,
                                  .vae_stride = {1, 16, 16},
                                  .text_len = 512,
                                  .is_image = true},
                     Mlp::plain) {
    norm_eps = 1e-6;
  }

  int64_t double_layers = 19;  ///< So many of the first layers have two streams.
  int64_t pooled_dim = 768;
  bool guidance_embeds = false;  ///< It is told the guidance scale that it was distilled for.
  Extent rope_axes{16, 56, 56};

  ModelFields fields() override {
    ModelFields shared = transformer_fields(*this) + video_fields(latents());
    std::erase_if(shared, [](const ModelField& field) {
      return field.name == "ffn" || field.name == "patch" || field.name == "freq_dim";
    });
    ModelField doubles = size_field("double_layers", double_layers, limits::kLayers, {.least = 0});
    doubles.shrink = [this](const Twin& twin) {
      double_layers =
          std::ranges::lower_bound(twin.kept_layers, double_layers) - twin.kept_layers.begin();
    };
    return shared + ModelFields{doubles,
                                size_field("pooled_dim", pooled_dim, limits::kHidden, {.twin = 5}),
                                switch_field("guidance_embeds", guidance_embeds),
                                extent_field("rope_axes", rope_axes, limits::kHeads)};
  }

  void complete(const Field& field) override {
    cap(double_layers, layers);
    complete_transformer(field, {.rotary = true, .ungrouped = "FLUX", .fill_hidden = true}, *this);
    ffn = kFluxMlpRatio * heads * head_dim;
    const bool in_pairs = std::ranges::all_of(rope_axes, [](int64_t n) { return n % 2 == 0; });
    if (head_dim == 0 || (in_pairs && rope_axes[0] + rope_axes[1] + rope_axes[2] == head_dim))
      return;
    reject_sizes(field,
                 fmt::format("the {} features of a head cannot turn with axes of {}", head_dim,
                             fmt::join(rope_axes, ", ")),
                 "give three even `rope_axes` that add up to `head_dim`");
  }

  void narrow(const Layout& layout) override {
    if (head_dim > kTwinGridHeadDim) {
      head_dim = kTwinGridHeadDim;
      rope_axes = {2, 2, kTwinGridHeadDim - 4};
    }
    narrow_transformer(layout, /*fill_hidden=*/true, *this);
    ffn = kFluxMlpRatio * heads * head_dim;
  }

  [[nodiscard]] std::vector<LayerRun> layer_runs() const override {
    return runs_of(layers, [&](int64_t layer) {
      return layer < double_layers ? kDoubleStream : kSingleStream;
    });
  }

  /// Gives the residual stream, and the one vector a sample from which every block modulates it.
  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the embedding");
    const auto embed = [&](const std::string& name, Feed feed, int64_t features) {
      return two_layers("time_text_embed." + name, read_all(builder, feed, 1, features),
                        Function::silu, hidden);
    };
    Node condition = embed("timestep_embedder", Feed::time_features, latents().freq_dim);
    if (guidance_embeds) {
      condition =
          condition + embed("guidance_embedder", Feed::guidance_features, latents().freq_dim);
    }
    condition = condition + embed("text_embedder", Feed::pooled_text, pooled_dim);
    const Node prompt =
        linear("context_embedder", read_own_prompt(builder), hidden, {.bias = true});
    const Node image = linear("x_embedder", read_own(builder, Feed::noised, latents().channels),
                              hidden, {.bias = true});
    return builder.give({join_tokens(prompt, image), activate(Function::silu, condition)});
  }

  [[nodiscard]] std::array<Node, 3> project(const StreamModules& modules, Node x) const {
    const auto to = [&](const char* name) {
      return column_linear(name, x, heads, head_dim, {.bias = true});
    };
    return {norm(modules.q_norm, to(modules.q), {.width = head_dim}),
            norm(modules.k_norm, to(modules.k), {.width = head_dim}), to(modules.v)};
  }

  [[nodiscard]] Node attend(const std::array<Node, 3>& qkv) const {
    Rotary rotary = grid_rotary(*qkv[0].builder);
    rotary.axes = rope_axes;
    const Node q = rotate(qkv[0], rotary);
    return self_attention(q, rotate(qkv[1], rotary), qkv[2], head_dim);
  }

  /// A stream's table has a shift, a scale and a gate, for attention and again for the MLP.
  [[nodiscard]] Node double_stream(Node x, Node condition) const {
    Builder& builder = *x.builder;
    const LinearOptions last{true, residual_gain(*this)};
    struct Half {
      const StreamModules& modules;
      Node x, table, normed;
    };
    const auto begin = [&](const StreamModules& modules, Node own) {
      const Node table = linear(modules.modulation, condition, 6 * hidden, {.bias = true});
      return Half{modules, own, table, modulate(own, table, 0, 1)};
    };
    const Half prompt = begin(kPromptModules, prompt_of(x));
    const Half image = begin(kImageModules, patches_of(x));

    const Node attended = builder.in_module(RecomputeModule::attention, [&] {
      const auto [q, k, v] = project(prompt.modules, prompt.normed);
      const auto [image_q, image_k, image_v] = project(image.modules, image.normed);
      return attend({join_tokens(q, image_q), join_tokens(k, image_k), join_tokens(v, image_v)});
    });
    const auto finish = [&](const Half& half, Node (*own_tokens_of)(Node)) {
      Node h = builder.in_module(RecomputeModule::attention, [&] {
        return row_linear(half.modules.out, own_tokens_of(attended), hidden, last);
      });
      const Node own = half.x + h * slice(half.table, 2 * hidden, hidden);
      h = modulate(own, half.table, 3, 4);
      h = builder.in_module(RecomputeModule::mlp, [&] {
        const std::string name = half.modules.mlp;
        return row_linear(name + ".net.2", gelu_linear(name + ".net.0.proj", h, ffn, /*bias=*/true),
                          hidden, last);
      });
      return own + h * slice(half.table, 5 * hidden, hidden);
    };
    const Node front = finish(prompt, prompt_of);
    return join_tokens(front, finish(image, patches_of));
  }

  /// `proj_out` reads each head and then its share of the MLP, so that `tp` cuts one range.
  [[nodiscard]] Node single_stream(Node x, Node condition) const {
    Builder& builder = *x.builder;
    const Node table = linear("norm.linear", condition, 3 * hidden, {.bias = true});
    const Node h = modulate(x, table, 0, 1);
    const Node attended = builder.in_module(RecomputeModule::attention,
                                            [&] { return attend(project(kImageModules, h)); });
    const Node active = builder.in_module(
        RecomputeModule::mlp, [&] { return gelu_linear("proj_mlp", h, ffn, /*bias=*/true); });
    const Node both = concat(attended, active, attended.features() / head_dim);
    const Node y = row_linear("proj_out", both, hidden, {true, residual_gain(*this)});
    return x + y * slice(table, 2 * hidden, hidden);
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override {
    const bool is_double = kind == kDoubleStream;
    Builder builder(*this, recipe, parallel, "a layer",
                    is_double ? "transformer_blocks.{}." : "single_transformer_blocks.{}.");
    const Node x = take_stream(builder, hidden);
    const Node condition = builder.take(builder.activation(1, hidden));
    return builder.give(
        {is_double ? double_stream(x, condition) : single_stream(x, condition), condition});
  }

  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the head");
    const Node x = take_stream(builder, hidden);
    const Node condition = builder.take(builder.activation(1, hidden));
    const Node table = linear("norm_out.linear", condition, 2 * hidden, {.bias = true});
    return diffusion_output(modulate(patches_of(x), table, /*shift=*/1, /*scale=*/0), [&](Node h) {
      return linear("proj_out", h, latents().channels, {.bias = true});
    });
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& /*workload*/) const override {
    nlohmann::ordered_json config{{"_class_name", "FluxTransformer2DModel"},
                                  {"num_single_layers", layers - double_layers}};
    config.update(write_spelled(kFluxSpellings, *this));
    return config;
  }

  /// diffusers has all heads first in `proj_out`, and numbers the single-stream layers from 0.
  void to_library(SavedTensors& tensors, TensorsOf /*kind*/) const override {
    const int64_t per_head = (1 + kFluxMlpRatio) * head_dim;
    for (int64_t layer = double_layers; layer < layers; ++layer) {
      const std::string ours = fmt::format("single_transformer_blocks.{}.", layer);
      const std::string theirs =
          fmt::format("single_transformer_blocks.{}.", layer - double_layers);
      auto& values = std::get<Floats>(tensors.at(ours + "proj_out.weight").values);
      for (auto row = values.begin(); row != values.end(); row += heads * per_head) {
        for (int64_t i = 1; i < heads; ++i) {
          std::rotate(row + i * head_dim, row + i * per_head, row + i * per_head + head_dim);
        }
      }
      rename_tensors(tensors, std::array{Renaming{ours, theirs}});
    }
  }

  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override {
    const Workload& workload = batch.workload;
    const int64_t samples = workload.global_batch;
    const auto scalars = [&](Feed feed) {
      auto values = std::get<Floats>(saved_feed(batch, feed, 1, 1).values);
      for (float& value : values) value /= kFluxTimeScale;
      return SavedTensor{{samples}, values};
    };
    Floats positions(3 * workload.seq_len);
    for (int64_t i = 0; i < workload.seq_len; ++i) {
      const int64_t row = i / workload.latent[2];
      positions[3 * i + 1] = static_cast<float>(row);
      positions[3 * i + 2] = static_cast<float>(i % workload.latent[2]);
    }
    SavedTensors tensors{
        {"hidden_states", saved_feed(batch, Feed::noised, workload.seq_len, latents().channels)},
        {"target", saved_feed(batch, Feed::target, workload.seq_len, latents().channels)},
        {"encoder_hidden_states",
         saved_feed(batch, Feed::text, workload.text_len, latents().text_dim)},
        {"pooled_projections",
         {{samples, pooled_dim}, saved_feed(batch, Feed::pooled_text, 1, pooled_dim).values}},
        {"timestep", scalars(Feed::timestep)},
        {"img_ids", {{workload.seq_len, 3}, positions}},
        {"txt_ids", {{workload.text_len, 3}, Floats(3 * workload.text_len)}}};
    if (guidance_embeds) tensors["guidance"] = scalars(Feed::guidance);
    return tensors;
  }
};

Flux read_flux(Section& config) {
  Flux model;
  read_spelled(config, kFluxSpellings, model);
  const int64_t most = limits::kLayers - model.double_layers;
  const int64_t least = model.double_layers > 0 ? 0 : 1;
  model.layers =
      model.double_layers + config["num_single_layers"].integer(least, most).value_or(least);
  model.hidden =
      model.heads * size_of(config["attention_head_dim"], limits::kHidden / limits::kHeads);
  const auto predicted = config["out_channels"].integer(1, limits::kChannels);
  if (predicted.value_or(model.latents().channels) != model.latents().channels) {
    refuse_not_modelled(config["in_channels"],
                        "input channels that are not predicted, as in inpainting");
  }
  if (config["patch_size"].integer(1, limits::kPatch) > 1) {
    refuse_not_modelled(config["patch_size"], "patches of more than one packed cell");
  }
  return model;
}

// The defaults are those of diffusers 0.35.
constexpr auto kFluxTypes = std::to_array<ConfigType>({
    {"FluxTransformer2DModel", reader<read_flux>, "FluxTransformer2DModel", R"({
       num_layers: 19, num_single_layers: 38, num_attention_heads: 24, attention_head_dim: 128})"},
});

const FamilyOf<Flux> flux_family(kFluxTypes);

}  // namespace
}  // namespace meshwright
