// MAGI-2 preview: one packed sequence of video, audio and text, in several residual streams. It has
// the sizes and the mechanisms of vLLM-Omni's port, but names of its own, and modalities share
// their norms.

#include <algorithm>

#include "planner/nn/attention.h"
#include "planner/nn/blocks.h"
#include "planner/nn/ends.h"
#include "planner/nn/experts.h"

namespace meshwright {
namespace {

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
Node connect(const std::string& name, Node x, RecomputeModule part,
             const std::function<Node(Node)>& branch) {
  Builder& builder = *x.builder;
  const int64_t n = builder.recipe().model.diffusion.streams;
  const auto mix = [&](Node weights, Node streams, int64_t from, int64_t to) {
    return builder.emit(OpKind::mix, {weights, streams},
                        streams.with(kFeatureDim, streams.features() / from * to), Mix{to, from});
  };
  const Node logits = linear(name + "_streams", branch_norm("", x), n * (n + 2), {.bias = true});
  const Node in = activate(Function::sigmoid, slice(logits, 0, n));
  const Node merged = branch_norm(name + "_norm", mix(in, x, n, 1));
  const Node y = builder.in_module(part, [&] { return branch(merged); });
  const Node out = affine(activate(Function::sigmoid, slice(logits, n, n)), 2);
  Node across = slice(logits, 2 * n, n * n);
  across = builder.emit(OpKind::sinkhorn, {across}, across.value(), Count{n});
  x = mix(across, x, n, n);
  return x + mix(out, y, 1, n);
}

Node attention(Node x, const std::optional<Stack>& stack) {
  const Recipe& recipe = x.builder->recipe();
  const Model& model = recipe.model;
  const Rotary rotary{.rope = model.rope,
                      .head_dim = model.head_dim,
                      .interleaved = true,
                      .grid = patch_grid(model, recipe.workload)};
  const LinearOptions shared{.stack = stack, .may_copy = true};
  Node q = column_linear("attention.q_proj", x, model.heads, model.head_dim, {.stack = stack});
  Node k = column_linear("attention.k_proj", x, model.kv_heads, model.head_dim, shared);
  const Node v = column_linear("attention.v_proj", x, model.kv_heads, model.head_dim, shared);
  const Node gate = column_linear("attention.g_proj", x, model.heads, 1, {.stack = stack});
  q = rotate(norm("attention.q_norm", q, {.width = model.head_dim}), rotary);
  k = rotate(norm("attention.k_norm", k, {.width = model.head_dim}), rotary);
  const Node sinks = learned("attention.sinks", q, model.heads, 0, /*parallel=*/true);
  x = self_attention(q, k, v, model.head_dim, sinks);
  x = x * repeat(activate(Function::sigmoid, gate), 1, model.head_dim);
  return row_linear("attention.o_proj", x, model.hidden, {false, residual_gain(model), stack});
}

Node experts(Node x) {
  const Model& model = x.builder->recipe().model;
  const double gain = residual_gain(model);
  const int64_t width = model.experts.shared * model.experts.ffn;
  Node y = multi_head_mixture("mlp", x);
  if (width == 0) return y;
  y = y + gated_mlp("mlp.shared", x, width, {.gain = gain});
  return y + gated_mlp("mlp.modal_shared", x, width, {false, gain, by_modality(*x.builder)});
}

Block magi2_embedding(const Recipe& recipe, const ParallelConfig& parallel) {
  const Model& model = recipe.model;
  const Workload& workload = recipe.workload;
  Builder builder(recipe, parallel, "the embedding");
  Node x = linear("video_in", read_own(builder, Feed::noised, patch_width(model)), model.hidden);
  // Audio and text are short, so every rank embeds them all and keeps what falls in its shard.
  const auto add = [&](const char* name, Feed feed, int64_t first, int64_t tokens, int64_t width) {
    const Node all =
        linear(name, read_all(builder, feed, std::max<int64_t>(tokens, 1), width), model.hidden);
    const Slice own = own_run(builder);
    const Selection part{kTokenDim, {{own.offset - first, own.length}}};
    x = x + builder.emit(OpKind::select, {all}, all.with(kTokenDim, own.length), part);
  };
  const int64_t video = video_tokens(recipe);
  add("audio_in", Feed::audio, video, workload.audio_len, model.diffusion.audio_dim);
  add("text_in", Feed::text, video + workload.audio_len, workload.text_len,
      model.diffusion.text_dim);
  x = x + linear("time_in", read_all(builder, Feed::time_features, 1, model.diffusion.freq_dim),
                 model.hidden);
  return builder.give({repeat(into_stream(x), model.hidden, model.diffusion.streams)});
}

Block magi2_layer(const Recipe& recipe, const ParallelConfig& parallel, LayerKind kind) {
  const Model& model = recipe.model;
  Builder builder(recipe, parallel, "a layer", "layers.{}.");
  Node x = take_stream(builder, model.diffusion.streams * model.hidden);
  const auto stack = kind.per_modality ? std::optional(by_modality(builder)) : std::nullopt;
  x = connect("attention", x, RecomputeModule::attention,
              [&](Node h) { return attention(h, stack); });
  x = connect("mlp", x, mlp_module(kind), [&](Node h) {
    if (kind.has_experts) return experts(h);
    return gated_mlp("mlp", h, model.ffn, {false, residual_gain(model), stack});
  });
  return builder.give({x});
}

Block magi2_head(const Recipe& recipe, const ParallelConfig& parallel) {
  const Model& model = recipe.model;
  Builder builder(recipe, parallel, "the head");
  Node x = take_stream(builder, model.diffusion.streams * model.hidden);
  x = builder.emit(OpKind::sum_heads, {x}, x.with(kFeatureDim, model.hidden), Heads{model.hidden});
  return diffusion_output(norm("norm", x), [&](Node h) {
    const Node video = linear("video_out", h, patch_width(model));
    return concat(video, linear("audio_out", h, model.diffusion.audio_dim));
  });
}

}  // namespace

Architecture magi2() { return {magi2_embedding, magi2_layer, magi2_head}; }

}  // namespace meshwright
