// Wan2.1's text-to-video transformer (arXiv 2503.20314), with the names that diffusers gives it.

#include <algorithm>
#include <array>
#include <optional>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/library_keys.h"
#include "planner/models/transformer.h"
#include "planner/nn/attention.h"
#include "planner/nn/ends.h"

namespace meshwright {
namespace {

/// A shift, a scale and a gate, for self-attention and again for the MLP.
constexpr int64_t kModulations = 6;

/// What each block hands to the next.
struct State {
  Node x, text, time, modulation;
};

State take_state(Builder& builder) {
  const int64_t hidden = builder.part().hidden;
  return {take_stream(builder, hidden),
          builder.take(builder.activation(builder.recipe().workload.text_len, hidden)),
          builder.take(builder.activation(1, hidden)),
          builder.take(builder.activation(1, kModulations * hidden))};
}

Block give_state(const State& state) {
  return state.x.builder->give({state.x, state.text, state.time, state.modulation});
}

/// Without `text` it is self-attention.
Node wan_attention(const std::string& name, Node x, std::optional<Node> text) {
  const Part& model = x.builder->part();
  const auto project = [&](const char* to, Node from) {
    return column_linear(name + to, from, model.heads, model.head_dim, {.bias = true});
  };
  Node q = norm(name + ".norm_q", project(".to_q", x));
  const Node k = norm(name + ".norm_k", project(".to_k", text.value_or(x)));
  const Node v = project(".to_v", text.value_or(x));
  if (text) {
    x = cross_attention(q, k, v, model.head_dim);
  } else {
    const Rotary rotary = grid_rotary(*x.builder);
    q = rotate(q, rotary);
    x = self_attention(q, rotate(k, rotary), v, model.head_dim);
  }
  return row_linear(name + ".to_out.0", x, model.hidden, {true, residual_gain(model)});
}

/// Puts the samples' patches back together, as [sample, channel, frame, row, column].
SavedTensor saved_video(const LatentStream& latents, const TestBatch& batch, Feed feed) {
  const Extent& latent = batch.workload.latent;
  const Extent grid = patch_grid(latents, batch.workload);
  const int64_t patch_cells = patch_width(latents) / latents.channels;
  const int64_t cells = latent[0] * latent[1] * latent[2];
  Floats values(batch.workload.global_batch * latents.channels * cells);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t channel = i / cells % latents.channels;
    const int64_t cell = i % cells;
    const Extent at{cell / latent[2] / latent[1], cell / latent[2] % latent[1], cell % latent[2]};
    int64_t position = 0;
    int64_t in_patch = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      position = position * grid[axis] + at[axis] / latents.patch[axis];
      in_patch = in_patch * latents.patch[axis] + at[axis] % latents.patch[axis];
    }
    const int64_t feature = feed == Feed::noised ? channel * patch_cells + in_patch
                                                 : in_patch * latents.channels + channel;
    values[i] = batch.real(feed, i / cells / latents.channels, position, feature);
  }
  return {{batch.workload.global_batch, latents.channels, latent[0], latent[1], latent[2]}, values};
}

/// In diffusers, and then in Wan's own code where that differs.
constexpr auto kWanSpellings = std::to_array<Spelling>({
    {"layers", "num_layers"},
    {"ffn", "ffn_dim"},
    {"norm_eps", "eps"},
    {"channels", "in_channels", "in_dim"},
    {"text_dim", "text_dim"},
    {"freq_dim", "freq_dim"},
    {"patch", "patch_size"},
});

struct Wan final : Architecture {
  // Both sizes of Wan2.1 share these.
  Wan()
      : Architecture("wan",
                     LatentStream{.prompt = Prompt::apart,
                                  .channels = 16,
                                  .text_dim = 4096,
                                  .freq_dim = 256,
                                  .patch = {1, 2, 2},
                                  .vae_stride = {4, 8, 8},
                                  .text_len = 512},
                     Mlp::plain) {
    norm_eps = 1e-6;
  }

  ModelFields fields() override { return transformer_fields(*this) + video_fields(latents()); }

  void complete(const Field& field) override {
    complete_transformer(field, {.rotary = true, .ungrouped = "Wan", .fill_hidden = true}, *this);
  }

  void narrow(const Layout& layout) override {
    cap(head_dim, kTwinGridHeadDim);
    narrow_transformer(layout, /*fill_hidden=*/true, *this);
  }

  [[nodiscard]] std::vector<LayerRun> layer_runs() const override { return {{0, layers}}; }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the embedding");
    Node x = into_stream(read_own(builder, Feed::noised, patch_width(latents())));
    x = linear("patch_embedding", x, hidden, {.bias = true});
    Node text = read_all(builder, Feed::text, recipe.workload.text_len, latents().text_dim);
    text = two_layers("condition_embedder.text_embedder", text, Function::gelu, hidden);
    Node time = read_all(builder, Feed::time_features, 1, latents().freq_dim);
    time = two_layers("condition_embedder.time_embedder", time, Function::silu, hidden);
    const Node modulation = linear("condition_embedder.time_proj", activate(Function::silu, time),
                                   kModulations * hidden, {.bias = true});
    return give_state({x, text, time, modulation});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind /*kind*/) const override {
    Builder builder(*this, recipe, parallel, "a layer", "blocks.{}.");
    State state = take_state(builder);
    Node& x = state.x;
    const Node table =
        state.modulation + learned("scale_shift_table", state.modulation, kModulations * hidden);

    Node h = modulate(x, table, 0, 1);
    h = builder.in_module(RecomputeModule::attention,
                          [&] { return wan_attention("attn1", h, std::nullopt); });
    x = x + h * slice(table, 2 * hidden, hidden);

    h = branch_norm("norm2", x, kLayerNorm);
    x = x + builder.in_module(RecomputeModule::attention,
                              [&] { return wan_attention("attn2", h, state.text); });

    h = modulate(x, table, 3, 4);
    h = builder.in_module(RecomputeModule::mlp, [&] {
      h = gelu_linear("ffn.net.0.proj", h, ffn, /*bias=*/true);
      return row_linear("ffn.net.2", h, hidden, {true, residual_gain(*this)});
    });
    x = x + h * slice(table, 5 * hidden, hidden);
    return give_state(state);
  }

  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the head");
    const State state = take_state(builder);
    Node table = repeat(state.time, hidden, 2);
    table = table + learned("scale_shift_table", table, table.features());
    return diffusion_output(modulate(state.x, table, 0, 1), [&](Node x) {
      return linear("proj_out", x, patch_width(latents()), {.bias = true});
    });
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    nlohmann::ordered_json config{
        {"_class_name", "WanTransformer3DModel"},
        {"num_attention_heads", heads},
        {"attention_head_dim", head_dim},
        {"out_channels", latents().channels},
        {"rope_max_seq_len", std::ranges::max(patch_grid(latents(), workload))}};
    config.update(write_spelled(kWanSpellings, *this));
    return config;
  }

  void to_library(SavedTensors& tensors, TensorsOf /*kind*/) const override {
    const auto [frames, rows, columns] = latents().patch;
    tensors.at("patch_embedding.weight").shape = {hidden, latents().channels, frames, rows,
                                                  columns};
    for (auto& [name, tensor] : tensors) {
      if (!name.ends_with("scale_shift_table")) continue;
      tensor.shape = {1, tensor.shape.back() / hidden, hidden};
    }
  }

  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override {
    return {{"hidden_states", saved_video(latents(), batch, Feed::noised)},
            {"target", saved_video(latents(), batch, Feed::target)},
            {"encoder_hidden_states",
             saved_feed(batch, Feed::text, batch.workload.text_len, latents().text_dim)},
            {"timestep",
             {{batch.workload.global_batch}, saved_feed(batch, Feed::timestep, 1, 1).values}}};
  }
};

/// What both spellings of Wan have in common.
Wan read_wan(Section& config, std::string_view inputs, std::string_view outputs) {
  Wan model;
  read_spelled(config, kWanSpellings, model);
  LatentStream& latents = model.latents();
  assign(latents.text_len, config["text_len"].integer(1, limits::kSeqLen));
  // A transformer's config does not name its VAE, but only Wan2.2's has 48 channels.
  if (latents.channels == 48) latents.vae_stride = {4, 16, 16};

  const auto predicted = config[outputs].integer(1, limits::kChannels);
  if (predicted.value_or(latents.channels) != latents.channels) {
    refuse_not_modelled(config[inputs],
                        "input channels that are not predicted, as in image-to-video");
  }
  for (const auto key : names("qk_norm", "cross_attn_norm")) {
    if (!config[key] || config[key].is_off())
      refuse_not_modelled(config[key], "a Wan without that norm");
  }
  return model;
}

Wan read_native_wan(Section& config) {
  Wan model = read_wan(config, "in_dim", "out_dim");
  model.hidden = size_of(config["dim"], limits::kHidden);
  model.heads = size_of(config["num_heads"], limits::kHeads);
  if (const auto task = config["model_type"].text(); task && task != "t2v" && task != "ti2v") {
    refuse_not_modelled(config["model_type"], fmt::format("Wan's {} variant", quote(*task)));
  }
  return model;
}

Wan read_diffusers_wan(Section& config) {
  Wan model = read_wan(config, "in_channels", "out_channels");
  model.heads = size_of(config["num_attention_heads"], limits::kHeads);
  model.hidden =
      model.heads * size_of(config["attention_head_dim"], limits::kHidden / limits::kHeads);
  if (const Field image = either(config, "image_dim", "added_kv_proj_dim")) {
    refuse_not_modelled(image, "attention to an image");
  }
  return model;
}

// The defaults are those of Wan-Video/Wan2.1 and diffusers 0.35.
constexpr auto kWanTypes = std::to_array<ConfigType>({
    {"WanModel", reader<read_native_wan>, "WanModel", R"({
       num_layers: 32, dim: 2048, num_heads: 16, ffn_dim: 8192, out_dim: 16, qk_norm: true,
       cross_attn_norm: true})"},
    {"WanTransformer3DModel", reader<read_diffusers_wan>, "WanTransformer3DModel", R"({
       num_layers: 40, num_attention_heads: 40, attention_head_dim: 128, ffn_dim: 13824,
       out_channels: 16, qk_norm: true, cross_attn_norm: true})"},
});

const FamilyOf<Wan> wan_family(kWanTypes);

}  // namespace
}  // namespace meshwright
