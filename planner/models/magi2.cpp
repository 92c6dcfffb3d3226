// MAGI-2 preview: one packed sequence of video, audio and text, in several residual streams. It
// computes what vLLM-Omni 0.30's `Magi2PreviewTransformer` does, under names of its own. A norm's
// weight here is 1 + w there.

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>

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
constexpr int64_t kAudioTokensInFrame = 8;  ///< Of the latent.

/// Every MLP has the clamped SwiGLU that its authors call SwiGLU7.
constexpr Gating kSwiglu7{Function::quick_gelu, /*limit=*/7, /*offset=*/1};

/// Diffusion models' shards are one run each.
Slice own_run(const Builder& builder) {
  return own_tokens(builder.recipe(), builder.parallel()).front();
}

/// How many of this rank's tokens lie before that position.
LocalInt own_before(const Builder& builder, int64_t position) {
  const Slice own = own_run(builder);
  return own.offset.combine(own.length, [&](int64_t first, int64_t length) {
    return std::clamp<int64_t>(position - first, 0, length);
  });
}

/// A matrix for each of video, audio and text. Padding counts as text.
Stack by_modality(Builder& builder) {
  const int64_t video = video_tokens(builder.recipe());
  const LocalInt audio = own_before(builder, video);
  const LocalInt text = own_before(builder, video + builder.recipe().workload.audio_len);
  const Runs runs{{0, audio}, {audio, text - audio}, {text, own_run(builder).length - text}};
  return {kModalities, {0, kModalities}, lengths(builder, runs)};
}

/// RMSNorm of each run of `width` features, with one weight, or with one for each modality. A layer
/// applies one such norm twice.
class ModalNorm {
 public:
  /// For values that lie over the ranks as `like` does.
  ModalNorm(const std::string& name, Node like, int64_t width, bool is_modal)
      : width_(width), is_modal_(is_modal) {
    Builder& builder = *like.builder;
    const int64_t rows = is_modal ? kModalities : 1;
    weight_ = builder.parameter(
        {name + ".weight", rows, width, {0, rows}, {0, width}, 1, kVectorDeviation, !is_modal},
        {Group::tp, builder.parallel().tp, like.placement != Placement::alike}, like.placement);
  }

  Node operator()(Node x) const {
    Builder& builder = *x.builder;
    if (is_modal_) {
      x = norm("", x, {.width = width_});
      const Slice own = own_run(builder);
      Node ids = builder.emit(OpKind::feed, {}, {{own.length, 1}, DType::int64},
                              Feeding{Feed::modality, {own}});
      if (x.placement == Placement::by_token) ids = into_stream(ids);
      const Node weights = builder.emit(OpKind::embed, {ids, weight_},
                                        {{x.shape()[kTokenDim], 1, width_}, x.value().dtype},
                                        Window{{0, kModalities}});
      return x * repeat(weights, width_, x.features() / width_);
    }
    const Node y = builder.emit(OpKind::norm, {x, weight_}, x.with(kFeatureDim, x.features()),
                                Norm{builder.part().norm_eps, width_});
    builder.also(y, {x.with(kFeatureDim, x.features() / width_).shape, DType::fp32});
    return y;
  }

 private:
  int64_t width_;
  bool is_modal_;
  Node weight_{};
};

struct Branch {
  std::string name;
  RecomputeModule module;
  bool has_modal_norm;
  std::function<Node(Node)> apply;
};

/// A hyper-connection (arXiv 2512.24880). Weights that depend on the token merge the streams for
/// the branch, spread its result over them, and remix them.
Node connect(Node x, const ModalNorm& stream_norm, const Branch& branch) {
  Builder& builder = *x.builder;
  const int64_t hidden = builder.part().hidden;
  const int64_t n = x.features() / hidden;
  const auto mix = [&](Node weights, Node streams, int64_t from, int64_t to) {
    return builder.emit(OpKind::mix, {weights, streams},
                        streams.with(kFeatureDim, streams.features() / from * to), Mix{to, from});
  };
  const auto normed = [&](const ModalNorm& by, Node h) {
    return builder.in_module(RecomputeModule::norms, [&] { return by(h); });
  };
  const std::string name = branch.name + "_streams";
  const double scale = unit_gain(x.features());
  Node all = linear(name, normed(stream_norm, x), n * (n + 2), {.gain = 1 / scale});
  all = affine(all, scale);
  const auto logits = [&](const std::string& which, int64_t first, int64_t count) {
    Node part = slice(all, first, count);
    part = part * learned(name + ".alpha_" + which, part, 1, /*mean=*/1);
    return part + learned(name + ".bias_" + which, part, count);
  };

  const Node merged = mix(activate(Function::sigmoid, logits("pre", 0, n)), x, n, 1);
  const Node h = normed({branch.name + "_norm", merged, hidden, branch.has_modal_norm}, merged);
  const Node y = builder.in_module(branch.module, [&] { return branch.apply(h); });
  const Node out = affine(activate(Function::sigmoid, logits("post", n, n)), 2);
  Node across = logits("res", 2 * n, n * n);
  across = builder.emit(OpKind::sinkhorn, {across}, across.value(), Count{n});
  x = mix(across, x, n, n);
  return x + mix(out, y, 1, n);
}

/// Three quarters of a head turn, a quarter with each axis. Rows and columns count from a frame's
/// centre, audio is spread over as many steps in time as the video of its length, and text does not
/// turn, unless it is one token.
Node with_packed_positions(Node x) {
  const Builder& builder = *x.builder;
  const Workload& workload = builder.recipe().workload;
  const int64_t per_axis = builder.part().head_dim / 8 * 2;
  if (per_axis == 0) return x;
  const auto real = [](int64_t count) { return static_cast<double>(count); };
  const Extent grid = patch_grid(builder.part().latents(), workload);
  const int64_t audio = video_tokens(builder.recipe());
  const int64_t audio_steps = std::max<int64_t>(workload.audio_len - 1, 1);
  const double audio_step = real(audio_steps / kAudioTokensInFrame) / real(audio_steps);
  return rotate(
      x, {.head_dim = builder.part().head_dim,
          .spans = {{.origin = {0, real(1 - grid[1]) / 2, real(1 - grid[2]) / 2}, .grid = grid},
                    {.first = audio, .step = {audio_step, 0, 0}},
                    {.first = audio + workload.audio_len,
                     .origin = {workload.text_len == 1 ? -1.0 : 0.0, 0, 0},
                     .step = {}}},
          .axes = {per_axis, per_axis, per_axis}});
}

Node gated_attention(Node x, const std::optional<Stack>& stack) {
  const Part& model = x.builder->part();
  const LinearOptions shared{.stack = stack, .may_copy = true};
  Node q = column_linear("attention.q_proj", x, model.heads, model.head_dim, {.stack = stack});
  Node k = column_linear("attention.k_proj", x, model.kv_heads, model.head_dim, shared);
  const Node v = column_linear("attention.v_proj", x, model.kv_heads, model.head_dim, shared);
  const Node gate = column_linear("attention.g_proj", x, model.heads, 1, {.stack = stack});
  q = with_packed_positions(ModalNorm("attention.q_norm", q, model.head_dim, stack.has_value())(q));
  k = with_packed_positions(ModalNorm("attention.k_norm", k, model.head_dim, stack.has_value())(k));
  const Node sinks = learned("attention.sinks", q, model.heads, 0, /*parallel=*/true);
  x = self_attention(q, k, v, model.head_dim, {.sink = sinks});
  x = x * repeat(activate(Function::sigmoid, gate), 1, model.head_dim);
  return row_linear("attention.o_proj", x, model.hidden, {false, residual_gain(model), stack});
}

Node magi2_mlp(const std::string& name, Node x, int64_t width, const std::optional<Stack>& stack) {
  return gated_mlp(name, x, width,
                   {.gain = residual_gain(x.builder->part()), .stack = stack, .gating = kSwiglu7});
}

Node magi2_experts(Node x) {
  const Experts& experts = x.builder->part().experts;
  const int64_t width = experts.shared * experts.ffn;
  Node y = multi_head_mixture("mlp", x, kSwiglu7);
  if (width == 0) return y;
  y = y + magi2_mlp("mlp.shared", x, width, std::nullopt);
  return y + magi2_mlp("mlp.modal_shared", x, width, by_modality(*x.builder));
}

[[noreturn]] void refuse_to_save_magi2() {
  refuse_to_save("neither transformers nor diffusers has MAGI-2", "check it without `--save`");
}

struct Magi2 final : Architecture {
  // The audio is that of a clip of ten seconds. Prompts are not padded, so their length is a guess.
  // The pipeline doubles a request's frames and then takes them 8 at a time, which is a stride
  // of 4.
  Magi2()
      : Architecture("magi2",
                     LatentStream{.prompt = Prompt::packed,
                                  .channels = 48,
                                  .text_dim = 5120,
                                  .audio_dim = 64,
                                  .freq_dim = 64,
                                  .vae_stride = {4, 16, 16},
                                  .text_len = 512,
                                  .audio_len = 250},
                     Mlp::gated) {
    norm_eps = 1e-6;
    experts = {.shared = 1, .scoring = Scoring::sigmoid, .scale = 4.9, .biased = true};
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
    if (int64_t& features = latents().freq_dim; features >= streams * hidden) {
      const int64_t fitting = streams * hidden / 4 * 2;
      field.warn("shape.not_modelled",
                 fmt::format("{} features of the timestep would replace all {} of a token, so it "
                             "gets {}",
                             features, streams * hidden, fitting),
                 "write a `freq_dim` below `streams` × `hidden`");
      features = std::max<int64_t>(fitting, 2);
    }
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

  /// The timestep's features replace the first of each token's. Text has those of a timestep of 0.
  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    const Workload& workload = recipe.workload;
    Builder builder(*this, recipe, parallel, "the embedding");
    const Slice own = own_run(builder);
    const int64_t width = streams * hidden;
    const auto embed = [&](const char* name, Node tokens, const Runs& kept) {
      const Node all = linear(name, tokens, width, {.bias = true});
      return builder.emit(OpKind::select, {all}, all.with(kTokenDim, own.length),
                          Selection{kTokenDim, kept});
    };
    const int64_t video = video_tokens(recipe);
    const LocalInt own_video = own_before(builder, video);
    Node x = embed("video_in", read_own(builder, Feed::noised, patch_width(latents())),
                   {{0, own_video}, {own.length, own.length - own_video}});
    // Audio and text are short, so every rank embeds them all and keeps what falls in its shard.
    // Without audio, a token that falls in none keeps the weights in the model.
    const Node audio = read_all(builder, Feed::audio, std::max<int64_t>(workload.audio_len, 1),
                                latents().audio_dim);
    const int64_t first_audio = workload.audio_len > 0 ? video : -1;
    x = x + embed("audio_in", audio, {{own.offset - first_audio, own.length}});
    const Node text = read_all(builder, Feed::text, workload.text_len, latents().text_dim);
    x = x + embed("text_in", text, {{own.offset - (video + workload.audio_len), own.length}});

    const int64_t replaced = std::min(latents().freq_dim, width - 1);
    const Node time = read_own(builder, Feed::time_features, replaced);
    return builder.give({into_stream(concat(time, slice(x, replaced, width - replaced)))});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override {
    Builder builder(*this, recipe, parallel, "a layer", "layers.{}.");
    Node x = take_stream(builder, streams * hidden);
    const bool is_modal = (kind & kPerModality) != 0;
    const bool routes = (kind & kWithExperts) != 0;
    const auto stack = is_modal ? std::optional(by_modality(builder)) : std::nullopt;
    const ModalNorm stream_norm("streams_norm", x, streams * hidden, is_modal);
    const auto attention = [&](Node h) { return gated_attention(h, stack); };
    const auto mlp = [&](Node h) {
      return routes ? magi2_experts(h) : magi2_mlp("mlp", h, ffn, stack);
    };
    x = connect(x, stream_norm, {"attention", RecomputeModule::attention, is_modal, attention});
    x = connect(x, stream_norm, {"mlp", mlp_module(routes), is_modal || routes, mlp});
    return builder.give({x});
  }

  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the head");
    return diffusion_output(take_stream(builder, streams * hidden), [&](Node x) {
      const Node video = linear("video_out", norm("video_norm", x), patch_width(latents()));
      return concat(video, linear("audio_out", norm("audio_norm", x), latents().audio_dim));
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
