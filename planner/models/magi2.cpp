// MAGI-2 preview: one packed sequence of video, audio and text, in several residual streams. It has
// the sizes and the mechanisms of vLLM-Omni's port, but names of its own, and modalities share
// their norms.

#include <algorithm>
#include <functional>
#include <optional>

#include "planner/base/limits.h"
#include "planner/models/transformer.h"
#include "planner/nn/attention.h"
#include "planner/nn/ends.h"
#include "planner/nn/experts.h"

namespace meshwright {
namespace {

/// The bits of a layer's kind.
constexpr LayerKind kPerModality = 1;
constexpr LayerKind kWithExperts = 2;

constexpr int64_t kModalities = 3;

/// Diffusion models' shards are one run each.
Slice own_run(const Builder& builder) {
  return own_tokens(builder.recipe(), builder.parallel()).front();
}

/// A matrix for each of video, audio and text. Padding counts as text.
Stack by_modality(Builder& builder) {
  const Slice own = own_run(builder);
  const auto before = [&](int64_t position) {
    return own.offset.combine(own.length, [&](int64_t first, int64_t length) {
      return std::clamp<int64_t>(position - first, 0, length);
    });
  };
  const int64_t video = video_tokens(builder.recipe());
  const LocalInt audio = before(video);
  const LocalInt text = before(video + builder.recipe().workload.audio_len);
  const Runs runs{{0, audio}, {audio, text - audio}, {text, own.length - text}};
  return {kModalities, {0, kModalities}, lengths(builder, runs)};
}

/// A hyper-connection (arXiv 2512.24880). Weights that depend on the token merge the streams for
/// `branch`, spread its result over them, and remix them.
Node connect(const std::string& name, Node x, RecomputeModule module,
             const std::function<Node(Node)>& branch) {
  Builder& builder = *x.builder;
  const int64_t n = x.features() / builder.part().hidden;
  const auto mix = [&](Node weights, Node streams, int64_t from, int64_t to) {
    return builder.emit(OpKind::mix, {weights, streams},
                        streams.with(kFeatureDim, streams.features() / from * to), Mix{to, from});
  };
  const Node logits = linear(name + "_streams", branch_norm("", x), n * (n + 2), {.bias = true});
  const Node in = activate(Function::sigmoid, slice(logits, 0, n));
  const Node merged = branch_norm(name + "_norm", mix(in, x, n, 1));
  const Node y = builder.in_module(module, [&] { return branch(merged); });
  const Node out = affine(activate(Function::sigmoid, slice(logits, n, n)), 2);
  Node across = slice(logits, 2 * n, n * n);
  across = builder.emit(OpKind::sinkhorn, {across}, across.value(), Count{n});
  x = mix(across, x, n, n);
  return x + mix(out, y, 1, n);
}

Node gated_attention(Node x, const std::optional<Stack>& stack) {
  const Part& model = x.builder->part();
  const Rotary rotary = grid_rotary(*x.builder);
  const LinearOptions shared{.stack = stack, .may_copy = true};
  Node q = column_linear("attention.q_proj", x, model.heads, model.head_dim, {.stack = stack});
  Node k = column_linear("attention.k_proj", x, model.kv_heads, model.head_dim, shared);
  const Node v = column_linear("attention.v_proj", x, model.kv_heads, model.head_dim, shared);
  const Node gate = column_linear("attention.g_proj", x, model.heads, 1, {.stack = stack});
  q = rotate(norm("attention.q_norm", q, {.width = model.head_dim}), rotary);
  k = rotate(norm("attention.k_norm", k, {.width = model.head_dim}), rotary);
  const Node sinks = learned("attention.sinks", q, model.heads, 0, /*parallel=*/true);
  x = self_attention(q, k, v, model.head_dim, {.sink = sinks});
  x = x * repeat(activate(Function::sigmoid, gate), 1, model.head_dim);
  return row_linear("attention.o_proj", x, model.hidden, {false, residual_gain(model), stack});
}

Node magi2_experts(Node x) {
  const Part& model = x.builder->part();
  const double gain = residual_gain(model);
  const int64_t width = model.experts.shared * model.experts.ffn;
  Node y = multi_head_mixture("mlp", x);
  if (width == 0) return y;
  y = y + gated_mlp("mlp.shared", x, width, {.gain = gain});
  return y + gated_mlp("mlp.modal_shared", x, width, {false, gain, by_modality(*x.builder)});
}

[[noreturn]] void refuse_to_save_magi2() {
  refuse_to_save("neither transformers nor diffusers has MAGI-2", "check it without `--save`");
}

struct Magi2 final : Architecture {
  // The audio is that of a clip of ten seconds. Prompts are not padded, so their length is a guess.
  Magi2()
      : Architecture("magi2",
                     LatentStream{.prompt = Prompt::packed,
                                  .channels = 48,
                                  .text_dim = 5120,
                                  .audio_dim = 64,
                                  .freq_dim = 256,
                                  .vae_stride = {8, 16, 16},
                                  .text_len = 512,
                                  .audio_len = 250},
                     Mlp::gated) {
    norm_eps = 1e-6;
    experts = {.shared = 1, .scoring = Scoring::sigmoid, .scale = 4.9};
    experts_by_head = never_pads = true;
  }

  int64_t streams = 4;  ///< Parallel residual streams.
  /// Sorted: the layers whose attention and dense MLP have weights for each modality.
  std::vector<int64_t> modal_layers;

  ModelFields fields() override {
    return transformer_fields(*this) + expert_fields(*this) + video_fields(latents()) +
           ModelFields{size_field("audio_dim", latents().audio_dim, limits::kHidden, {.twin = 5}),
                       size_field("audio_len", latents().audio_len, limits::kSeqLen, {.least = 0}),
                       size_field("streams", streams, limits::kPatch),
                       layers_field("modal_layers", modal_layers, layers)};
  }

  void complete(const Field& field) override {
    number_layers(layers, modal_layers);
    complete_transformer(field, {.rotary = true}, *this);
  }

  void narrow(const Layout& layout) override {
    cap(head_dim, kTwinGridHeadDim);
    narrow_transformer(layout, /*fill_hidden=*/false, *this);
  }

  [[nodiscard]] std::vector<LayerRun> layer_runs() const override {
    return runs_of(layers, [&](int64_t layer) {
      return (has_experts(layer) ? kWithExperts : 0) |
             (std::ranges::binary_search(modal_layers, layer) ? kPerModality : 0);
    });
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    const Workload& workload = recipe.workload;
    Builder builder(*this, recipe, parallel, "the embedding");
    Node x = linear("video_in", read_own(builder, Feed::noised, patch_width(latents())), hidden);
    // Audio and text are short, so every rank embeds them all and keeps what falls in its shard.
    const auto add = [&](const char* name, Feed feed, int64_t first, int64_t tokens,
                         int64_t width) {
      const Node all =
          linear(name, read_all(builder, feed, std::max<int64_t>(tokens, 1), width), hidden);
      const Slice own = own_run(builder);
      const Selection part{kTokenDim, {{own.offset - first, own.length}}};
      x = x + builder.emit(OpKind::select, {all}, all.with(kTokenDim, own.length), part);
    };
    const int64_t video = video_tokens(recipe);
    add("audio_in", Feed::audio, video, workload.audio_len, latents().audio_dim);
    add("text_in", Feed::text, video + workload.audio_len, workload.text_len, latents().text_dim);
    x = x +
        linear("time_in", read_all(builder, Feed::time_features, 1, latents().freq_dim), hidden);
    return builder.give({repeat(into_stream(x), hidden, streams)});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override {
    Builder builder(*this, recipe, parallel, "a layer", "layers.{}.");
    Node x = take_stream(builder, streams * hidden);
    const auto stack =
        (kind & kPerModality) != 0 ? std::optional(by_modality(builder)) : std::nullopt;
    x = connect("attention", x, RecomputeModule::attention,
                [&](Node h) { return gated_attention(h, stack); });
    const bool routes = (kind & kWithExperts) != 0;
    x = connect("mlp", x, mlp_module(routes), [&](Node h) {
      if (routes) return magi2_experts(h);
      return gated_mlp("mlp", h, ffn, {false, residual_gain(*this), stack});
    });
    return builder.give({x});
  }

  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the head");
    Node x = take_stream(builder, streams * hidden);
    x = builder.emit(OpKind::sum_heads, {x}, x.with(kFeatureDim, hidden), Heads{hidden});
    return diffusion_output(norm("norm", x), [&](Node h) {
      const Node video = linear("video_out", h, patch_width(latents()));
      return concat(video, linear("audio_out", h, latents().audio_dim));
    });
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& /*workload*/) const override {
    refuse_to_save_magi2();
  }
  void to_library(SavedTensors& /*tensors*/, TensorsOf /*kind*/) const override {
    refuse_to_save_magi2();
  }
  [[nodiscard]] SavedTensors library_batch(const TestBatch& /*batch*/) const override {
    refuse_to_save_magi2();
  }
};

const FamilyOf<Magi2> magi2_family(std::span<const ConfigType>{});

}  // namespace
}  // namespace meshwright
