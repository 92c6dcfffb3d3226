// The transformer of Wan2.1 and Wan2.2 (arXiv 2503.20314), from text or from an image, with the
// names that diffusers gives it.

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/latent_input.h"
#include "planner/models/library_keys.h"
#include "planner/models/transformer.h"
#include "planner/nn/attention.h"
#include "planner/nn/ends.h"

namespace meshwright {
namespace {

/// A shift, a scale and a gate, for self-attention and again for the MLP.
constexpr int64_t kModulations = 6;

/// diffusers takes so many last tokens of the context for text, and the others for the image.
constexpr int64_t kTextBesideImage = 512;

/// What each block hands to the next.
struct State {
  Node x, text, time, modulation;
  std::optional<Node> image;
};

Block give_state(const State& state) {
  std::vector values{state.x, state.text, state.time, state.modulation};
  if (state.image) values.push_back(*state.image);
  return state.x.builder->give(values);
}

Node wan_projection(const std::string& name, Node x) {
  const Part& model = x.builder->part();
  return column_linear(name, x, model.heads, model.head_dim, {.bias = true});
}

Node wan_self_attention(Node x) {
  const Part& model = x.builder->part();
  const Rotary rotary = grid_rotary(*x.builder);
  Node q = norm("attn1.norm_q", wan_projection("attn1.to_q", x));
  const Node k = norm("attn1.norm_k", wan_projection("attn1.to_k", x));
  const Node v = wan_projection("attn1.to_v", x);
  q = rotate(q, rotary);
  x = self_attention(q, rotate(k, rotary), v, model.head_dim);
  return row_linear("attn1.to_out.0", x, model.hidden, {true, residual_gain(model)});
}

/// The same queries attend to the text and, apart from it, to the image.
Node wan_cross_attention(Node x, const State& state) {
  const Part& model = x.builder->part();
  const Node q = norm("attn2.norm_q", wan_projection("attn2.to_q", x));
  const auto attend_to = [&](Node tokens, const char* to_k, const char* norm_k, const char* to_v) {
    const Node k = norm(norm_k, wan_projection(to_k, tokens));
    return cross_attention(q, k, wan_projection(to_v, tokens), model.head_dim);
  };
  x = attend_to(state.text, "attn2.to_k", "attn2.norm_k", "attn2.to_v");
  if (state.image) {
    x = x + attend_to(*state.image, "attn2.add_k_proj", "attn2.norm_added_k", "attn2.add_v_proj");
  }
  return row_linear("attn2.to_out.0", x, model.hidden, {true, residual_gain(model)});
}

/// Its norms keep PyTorch's default `eps`.
Node embed_clip_tokens(Node x) {
  const std::string name = "condition_embedder.image_embedder";
  const NormOptions layer_norm{.centered = true, .eps = 1e-5};
  x = norm(name + ".norm1", x, layer_norm);
  x = activate(Function::exact_gelu,
               linear(name + ".ff.net.0.proj", x, x.features(), {.bias = true}));
  x = linear(name + ".ff.net.2", x, x.builder->part().hidden, {.bias = true});
  return norm(name + ".norm2", x, layer_norm);
}

/// In diffusers, and then in Wan's own code where that differs.
constexpr auto kWanSpellings = std::to_array<Spelling>({
    {"layers", "num_layers"},
    {"ffn", "ffn_dim"},
    {"norm_eps", "eps"},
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

  int64_t image_dim = 0;    ///< Of CLIP's tokens of the first frame. 0: it attends to none.
  int64_t image_len = 257;  ///< ViT-H/14 at 224 pixels, with its class token.
  /// Each token has a timestep, and so modulations, of its own. Wan2.2-5B gives a first frame that
  /// way, as tokens without noise, and its pipeline does so even where there is none.
  bool expand_timesteps = false;

  ModelFields fields() override {
    return transformer_fields(*this) + video_fields(latents()) +
           ModelFields{condition_field(latents()),
                       size_field("image_dim", image_dim, limits::kHidden, {.least = 0, .twin = 9}),
                       size_field("image_len", image_len, limits::kSeqLen, {.twin = 5}),
                       switch_field("expand_timesteps", expand_timesteps)};
  }

  void complete(const Field& field) override {
    complete_transformer(field, {.rotary = true, .ungrouped = "Wan", .fill_hidden = true}, *this);
  }

  void narrow(const Layout& layout) override {
    cap(head_dim, kTwinGridHeadDim);
    narrow_transformer(layout, /*fill_hidden=*/true, *this);
  }

  [[nodiscard]] std::vector<LayerRun> layer_runs() const override { return {{0, layers}}; }

  [[nodiscard]] State take_state(Builder& builder) const {
    const auto take_times = [&](int64_t width) {
      return expand_timesteps ? take_stream(builder, width)
                              : builder.take(builder.activation(1, width));
    };
    State state{take_stream(builder, hidden),
                builder.take(builder.activation(builder.recipe().workload.text_len, hidden)),
                take_times(hidden), take_times(kModulations * hidden), std::nullopt};
    if (image_dim > 0) state.image = builder.take(builder.activation(image_len, hidden));
    return state;
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the embedding");
    Node x = into_stream(read_patches(builder));
    x = linear("patch_embedding", x, hidden, {.bias = true});
    Node text = read_all(builder, Feed::text, recipe.workload.text_len, latents().text_dim);
    text = two_layers("condition_embedder.text_embedder", text, Function::gelu, hidden);
    Node time = expand_timesteps
                    ? into_stream(read_own(builder, Feed::time_features, latents().freq_dim))
                    : read_all(builder, Feed::time_features, 1, latents().freq_dim);
    time = two_layers("condition_embedder.time_embedder", time, Function::silu, hidden);
    const Node modulation = linear("condition_embedder.time_proj", activate(Function::silu, time),
                                   kModulations * hidden, {.bias = true});
    State state{x, text, time, modulation, std::nullopt};
    if (image_dim > 0) {
      state.image = embed_clip_tokens(read_all(builder, Feed::image_tokens, image_len, image_dim));
    }
    return give_state(state);
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind /*kind*/) const override {
    Builder builder(*this, recipe, parallel, "a layer", "blocks.{}.");
    State state = take_state(builder);
    Node& x = state.x;
    const Node table =
        state.modulation + learned("scale_shift_table", state.modulation, kModulations * hidden);

    Node h = modulate(x, table, 0, 1);
    h = builder.in_module(RecomputeModule::attention, [&] { return wan_self_attention(h); });
    x = x + h * slice(table, 2 * hidden, hidden);

    h = branch_norm("norm2", x, kLayerNorm);
    x = x + builder.in_module(RecomputeModule::attention,
                              [&] { return wan_cross_attention(h, state); });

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
        {"in_channels", input_channels(latents())},
        {"out_channels", latents().channels},
        {"rope_max_seq_len", std::ranges::max(patch_grid(latents(), workload))}};
    config.update(write_spelled(kWanSpellings, *this));
    if (image_dim == 0) return config;
    if (workload.text_len != kTextBesideImage) {
      refuse_to_save(fmt::format("beside an image, diffusers takes {} tokens of text, not {}",
                                 kTextBesideImage, workload.text_len),
                     fmt::format("use `text_len: {}`, and a model that is small enough to be "
                                 "checked without a twin",
                                 kTextBesideImage));
    }
    config.update({{"image_dim", image_dim}, {"added_kv_proj_dim", hidden}});
    return config;
  }

  void to_library(SavedTensors& tensors, TensorsOf /*kind*/) const override {
    to_convolution(latents(), tensors.at("patch_embedding.weight"));
    for (auto& [name, tensor] : tensors) {
      if (!name.ends_with("scale_shift_table")) continue;
      tensor.shape = {1, tensor.shape.back() / hidden, hidden};
    }
  }

  [[nodiscard]] SavedTensors library_batch(const TestBatch& batch) const override {
    const Workload& workload = batch.workload;
    SavedTensors tensors = saved_videos(latents(), batch, ChannelOrder::last);
    tensors["encoder_hidden_states"] =
        saved_feed(batch, Feed::text, workload.text_len, latents().text_dim);
    tensors["timestep"] =
        expand_timesteps
            ? SavedTensor{{workload.global_batch, workload.seq_len},
                          saved_feed(batch, Feed::timestep, workload.seq_len, 1).values}
            : saved_scalars(batch, Feed::timestep);
    if (image_dim > 0) {
      tensors["encoder_hidden_states_image"] =
          saved_feed(batch, Feed::image_tokens, image_len, image_dim);
    }
    return tensors;
  }
};

/// What both spellings of Wan have in common.
Wan read_wan(Section& config, std::string_view inputs, std::string_view outputs) {
  Wan model;
  read_spelled(config, kWanSpellings, model);
  LatentStream& latents = model.latents();
  assign(latents.text_len, config["text_len"].integer(1, limits::kSeqLen));
  read_channels(config[inputs], config[outputs].integer(1, limits::kChannels).value_or(0), latents);
  // A transformer's config does not name its VAE, but only Wan2.2's has 48 channels.
  if (latents.channels == 48) latents.vae_stride = {4, 16, 16};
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
  const Field key = config["model_type"];
  if (const auto task = key.text(); task == "i2v") {
    key.reject("input.unsupported",
               "`model_type` is `i2v`, which attends to CLIP's tokens in Wan2.1 but not in Wan2.2, "
               "and the file does not say which it is",
               "give the config for diffusers, or the preset `wan2.1-i2v-14b`; for Wan2.2, "
               "`{from: wan2.2-a14b, condition_channels: 20}`");
  } else if (task && task != "t2v" && task != "ti2v") {
    refuse_not_modelled(key, fmt::format("Wan's {} variant", quote(*task)));
  }
  return model;
}

Wan read_diffusers_wan(Section& config) {
  Wan model = read_wan(config, "in_channels", "out_channels");
  model.heads = size_of(config["num_attention_heads"], limits::kHeads);
  model.hidden =
      model.heads * size_of(config["attention_head_dim"], limits::kHidden / limits::kHeads);
  assign(model.image_dim, config["image_dim"].integer(1, limits::kHidden));
  const int64_t added = config["added_kv_proj_dim"].integer(1, limits::kHidden).value_or(0);
  if (added != (model.image_dim > 0 ? model.hidden : 0)) {
    refuse_not_modelled(either(config, "added_kv_proj_dim", "image_dim"),
                        "keys of an image that are not those of `image_dim`'s embedding");
  }
  if (const Field positions = config["pos_embed_seq_len"]; positions && model.image_dim > 0) {
    refuse_not_modelled(positions, "attention to a first and a last frame");
  }
  return model;
}

// The defaults are those of Wan-Video/Wan2.1 and diffusers 0.35.
constexpr auto kWanTypes = std::to_array<ConfigType>({
    {"WanModel", reader<read_native_wan>, "WanModel", R"({
       num_layers: 32, dim: 2048, num_heads: 16, ffn_dim: 8192, in_dim: 16, out_dim: 16,
       qk_norm: true,
       cross_attn_norm: true})"},
    {"WanTransformer3DModel", reader<read_diffusers_wan>, "WanTransformer3DModel", R"({
       num_layers: 40, num_attention_heads: 40, attention_head_dim: 128, ffn_dim: 13824,
       in_channels: 16, out_channels: 16, qk_norm: true, cross_attn_norm: true})"},
});

const FamilyOf<Wan> wan_family(kWanTypes);

}  // namespace
}  // namespace meshwright
