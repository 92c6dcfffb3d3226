// Wan2.1's text-to-video transformer (arXiv 2503.20314), with the names that diffusers gives it.

#include "planner/nn/attention.h"
#include "planner/nn/blocks.h"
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
  const int64_t hidden = builder.recipe().model.hidden;
  return {take_stream(builder, hidden),
          builder.take(builder.activation(builder.recipe().workload.text_len, hidden)),
          builder.take(builder.activation(1, hidden)),
          builder.take(builder.activation(1, kModulations * hidden))};
}

Block give_state(const State& state) {
  return state.x.builder->give({state.x, state.text, state.time, state.modulation});
}

Node two_layers(const std::string& name, Node x, Function function, int64_t width) {
  x = activate(function, linear(name + ".linear_1", x, width, {.bias = true}));
  return linear(name + ".linear_2", x, width, {.bias = true});
}

/// `table` has a shift at `index`, and a scale after it.
Node modulate(Node x, Node table, int64_t index) {
  const int64_t width = x.features();
  return x.builder->in_module(RecomputeModule::norms, [&] {
    x = norm("", x, kLayerNorm);
    x = x * affine(slice(table, (index + 1) * width, width), 1, 1);
    return x + slice(table, index * width, width);
  });
}

/// Without `text` it is self-attention.
Node attention(const std::string& name, Node x, std::optional<Node> text) {
  const Recipe& recipe = x.builder->recipe();
  const Model& model = recipe.model;
  const auto project = [&](const char* to, Node from) {
    return column_linear(name + to, from, model.heads, model.head_dim, {.bias = true});
  };
  Node q = norm(name + ".norm_q", project(".to_q", x));
  const Node k = norm(name + ".norm_k", project(".to_k", text.value_or(x)));
  const Node v = project(".to_v", text.value_or(x));
  if (text) {
    x = cross_attention(q, k, v, model.head_dim);
  } else {
    const Rotary rotary{.rope = model.rope,
                        .head_dim = model.head_dim,
                        .interleaved = true,
                        .grid = patch_grid(model, recipe.workload)};
    q = rotate(q, rotary);
    x = self_attention(q, rotate(k, rotary), v, model.head_dim);
  }
  return row_linear(name + ".to_out.0", x, model.hidden, {true, residual_gain(model)});
}

Block wan_embedding(const Recipe& recipe, const ParallelConfig& parallel) {
  const Model& model = recipe.model;
  Builder builder(recipe, parallel, "the embedding");
  Node x = into_stream(read_own(builder, Feed::noised, patch_width(model)));
  x = linear("patch_embedding", x, model.hidden, {.bias = true});
  Node text = read_all(builder, Feed::text, recipe.workload.text_len, model.diffusion.text_dim);
  text = two_layers("condition_embedder.text_embedder", text, Function::gelu, model.hidden);
  Node time = read_all(builder, Feed::time_features, 1, model.diffusion.freq_dim);
  time = two_layers("condition_embedder.time_embedder", time, Function::silu, model.hidden);
  const Node modulation = linear("condition_embedder.time_proj", activate(Function::silu, time),
                                 kModulations * model.hidden, {.bias = true});
  return give_state({x, text, time, modulation});
}

Block wan_layer(const Recipe& recipe, const ParallelConfig& parallel, LayerKind /*kind*/) {
  const Model& model = recipe.model;
  Builder builder(recipe, parallel, "a layer", "blocks.{}.");
  State state = take_state(builder);
  Node& x = state.x;
  const Node table = state.modulation +
                     learned("scale_shift_table", state.modulation, kModulations * model.hidden);

  Node h = modulate(x, table, 0);
  h = builder.in_module(RecomputeModule::attention,
                        [&] { return attention("attn1", h, std::nullopt); });
  x = x + h * slice(table, 2 * model.hidden, model.hidden);

  h = branch_norm("norm2", x, kLayerNorm);
  x = x + builder.in_module(RecomputeModule::attention,
                            [&] { return attention("attn2", h, state.text); });

  h = modulate(x, table, 3);
  h = builder.in_module(RecomputeModule::mlp, [&] {
    h = column_linear("ffn.net.0.proj", h, model.ffn, 1, {.bias = true});
    h = builder.in_module(RecomputeModule::mlp_activation,
                          [&] { return activate(Function::gelu, h); });
    return row_linear("ffn.net.2", h, model.hidden, {true, residual_gain(model)});
  });
  x = x + h * slice(table, 5 * model.hidden, model.hidden);
  return give_state(state);
}

Block wan_head(const Recipe& recipe, const ParallelConfig& parallel) {
  const Model& model = recipe.model;
  Builder builder(recipe, parallel, "the head");
  const State state = take_state(builder);
  Node table = repeat(state.time, model.hidden, 2);
  table = table + learned("scale_shift_table", table, table.features());
  return diffusion_output(modulate(state.x, table, 0), [&](Node x) {
    return linear("proj_out", x, patch_width(model), {.bias = true});
  });
}

}  // namespace

Architecture wan() { return {wan_embedding, wan_layer, wan_head}; }

}  // namespace meshwright
