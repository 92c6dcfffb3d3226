#include "planner/models/joint_transformer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/limits.h"
#include "planner/models/latent_input.h"
#include "planner/models/library_keys.h"
#include "planner/models/transformer.h"
#include "planner/nn/attention.h"
#include "planner/nn/ends.h"
#include "planner/nn/joint_attention.h"

namespace meshwright {
namespace {

constexpr LayerKind kDoubleStream = 0;
constexpr LayerKind kSingleStream = 1;

struct ProjectionNames {
  const char *q, *k, *v, *q_norm, *k_norm, *out;
};

constexpr ProjectionNames kLatentProjections{"attn.to_q",   "attn.to_k",   "attn.to_v",
                                             "attn.norm_q", "attn.norm_k", "attn.to_out.0"};
constexpr ProjectionNames kPromptProjections{"attn.add_q_proj",   "attn.add_k_proj",
                                             "attn.add_v_proj",   "attn.norm_added_q",
                                             "attn.norm_added_k", "attn.to_add_out"};

int64_t joint_mlp_width(const JointTransformer& model) {
  return static_cast<int64_t>(model.mlp_ratio * static_cast<double>(model.heads * model.head_dim));
}

/// A single-stream layer's `proj_out` reads some heads and then their share of the MLP, so many
/// times over, and so `tp` cuts one range of it.
int64_t proj_out_groups(const Part& model) { return std::gcd(model.heads, model.ffn); }

std::array<Node, 3> project_stream(const ProjectionNames& names, Node x) {
  const Part& model = x.builder->part();
  const auto to = [&](const char* name) {
    return column_linear(name, x, model.heads, model.head_dim, {.bias = true});
  };
  return {norm(names.q_norm, to(names.q), {.width = model.head_dim}),
          norm(names.k_norm, to(names.k), {.width = model.head_dim}), to(names.v)};
}

Node attend_jointly(const JointTransformer& model, const std::array<Node, 3>& qkv) {
  const Node q = model.with_positions(qkv[0]);
  return joint_attention(q, model.with_positions(qkv[1]), qkv[2], model.head_dim);
}

/// A stream's table has a shift, a scale and a gate, for attention and again for the MLP.
Node double_stream(const JointTransformer& model, Node x, Node condition) {
  Builder& builder = *x.builder;
  const int64_t hidden = model.hidden;
  const LinearOptions last{.bias = true, .gain = residual_gain(model)};
  struct Half {
    const char* mlp;
    Node x, table, normed;
  };
  const auto begin = [&](const StreamNames& names, Node own) {
    const Node table = linear(names.modulation, condition, 6 * hidden, {.bias = true});
    return Half{names.mlp, own, table, modulate(own, table, 0, 1)};
  };
  const Half prompt = begin(model.prompt_names, prompt_of(x));
  const Half latent = begin(model.latent_names, patches_of(x));

  const Node attended = builder.in_module(RecomputeModule::attention, [&] {
    const auto [q, k, v] = project_stream(kPromptProjections, prompt.normed);
    const auto [latent_q, latent_k, latent_v] = project_stream(kLatentProjections, latent.normed);
    return attend_jointly(
        model, {join_tokens(q, latent_q), join_tokens(k, latent_k), join_tokens(v, latent_v)});
  });
  const auto finish = [&](const Half& half, const char* out, Node (*own_tokens_of)(Node)) {
    Node h = builder.in_module(RecomputeModule::attention, [&] {
      return row_linear(out, own_tokens_of(attended), hidden, last);
    });
    const Node own = half.x + h * slice(half.table, 2 * hidden, hidden);
    h = modulate(own, half.table, 3, 4);
    h = builder.in_module(RecomputeModule::mlp, [&] {
      const std::string name = half.mlp;
      const Node active = gelu_linear(name + ".net.0.proj", h, model.ffn, /*bias=*/true);
      return row_linear(name + ".net.2", active, hidden, last);
    });
    return own + h * slice(half.table, 5 * hidden, hidden);
  };
  const Node front = finish(prompt, kPromptProjections.out, prompt_of);
  return join_tokens(front, finish(latent, kLatentProjections.out, patches_of));
}

Node single_stream(const JointTransformer& model, Node x, Node condition) {
  Builder& builder = *x.builder;
  const int64_t hidden = model.hidden;
  const Node table = linear("norm.linear", condition, 3 * hidden, {.bias = true});
  const Node h = modulate(x, table, 0, 1);
  const Node attended = builder.in_module(RecomputeModule::attention, [&] {
    return attend_jointly(model, project_stream(kLatentProjections, h));
  });
  const Node active = builder.in_module(
      RecomputeModule::mlp, [&] { return gelu_linear("proj_mlp", h, model.ffn, /*bias=*/true); });
  const Node both = concat(attended, active, proj_out_groups(model) / builder.parallel().tp);
  const Node y = row_linear("proj_out", both, hidden, {.bias = true, .gain = residual_gain(model)});
  return x + y * slice(table, 2 * hidden, hidden);
}

}  // namespace

JointTransformer::JointTransformer(std::string_view family, const LatentStream& latents,
                                   int64_t double_layers)
    : Architecture(family, latents, Mlp::plain), double_layers(double_layers) {
  norm_eps = 1e-6;
  this->latents().freq_dim = kTimeFeatures;
}

ModelFields JointTransformer::joint_fields() {
  ModelFields shared = transformer_fields(*this) + video_fields(latents());
  // An image's pipeline packs the cells of a patch into one before the transformer sees them.
  std::erase_if(shared, [&](const ModelField& field) {
    return field.name == "ffn" || field.name == "freq_dim" ||
           (field.name == "patch" && latents().is_image);
  });
  return shared + ModelFields{condition_field(latents()),
                              extent_field("rope_axes", rope_axes, limits::kHeads)};
}

ModelFields JointTransformer::single_stream_fields() {
  ModelField doubles = size_field("double_layers", double_layers, limits::kLayers, {.least = 0});
  doubles.read = [this](const Field& field) {
    assign(double_layers, field.integer(0, limits::kLayers));
    if (!field || layers == 0 || double_layers <= layers) return;
    reject_sizes(field,
                 fmt::format("{} of {} cannot have two streams", double_layers,
                             format_count(layers, "layer")),
                 "`layers` counts both kinds: make `double_layers` at most that");
    double_layers = layers;
  };
  doubles.shrink = [this](const Twin& twin) {
    double_layers =
        std::ranges::lower_bound(twin.kept_layers, double_layers) - twin.kept_layers.begin();
  };
  return {doubles, size_field("pooled_dim", pooled_dim, limits::kHidden, {.twin = 5}),
          switch_field("guidance_embeds", guidance_embeds)};
}

void JointTransformer::complete(const Field& field) {
  if (layers > 0 && double_layers > layers) {
    field.warn("shape.default_size",
               fmt::format("`double_layers` is {} unless it is written, so no layer of the {} has "
                           "a single stream",
                           double_layers, layers),
               fmt::format("write `double_layers`, from 0 to {}", layers));
    double_layers = layers;
  }
  complete_transformer(field, {.rotary = true, .ungrouped = "joint attention", .fill_hidden = true},
                       *this);
  ffn = joint_mlp_width(*this);
  if (ffn > limits::kFfn) {
    field.reject("input.limit", fmt::format("an MLP has a width of {}", format_count(ffn)),
                 fmt::format("keep it at {} or less", format_count(limits::kFfn)));
  }
  const bool in_pairs = std::ranges::all_of(rope_axes, [](int64_t n) { return n % 2 == 0; });
  if (head_dim == 0 || (in_pairs && rope_axes[0] + rope_axes[1] + rope_axes[2] == head_dim)) return;
  reject_sizes(field,
               fmt::format("the {} features of a head cannot turn with axes of {}", head_dim,
                           fmt::join(rope_axes, ", ")),
               "give three even `rope_axes` that add up to `head_dim`");
}

void JointTransformer::narrow(const Layout& layout) {
  if (head_dim > kTwinGridHeadDim) {
    head_dim = kTwinGridHeadDim;
    rope_axes = {2, 2, kTwinGridHeadDim - 4};
  }
  narrow_transformer(layout, /*fill_hidden=*/true, *this);
  // `tp` divides the heads, and so any whole multiple of them.
  if (joint_mlp_width(*this) % layout.tp() != 0) mlp_ratio = std::ceil(mlp_ratio);
  ffn = joint_mlp_width(*this);
}

Node JointTransformer::with_positions(Node x) const {
  Rotary rotary = grid_rotary(*x.builder);
  rotary.rope.theta = rope_theta;
  rotary.axes = rope_axes;
  return rotate(x, rotary);
}

Node JointTransformer::embed_condition(Builder& builder) const {
  const auto embed = [&](const std::string& name, Feed feed, int64_t features) {
    return two_layers("time_text_embed." + name, read_all(builder, feed, 1, features),
                      Function::silu, hidden);
  };
  Node sum = embed("timestep_embedder", Feed::time_features, kTimeFeatures);
  if (guidance_embeds) {
    sum = sum + embed("guidance_embedder", Feed::guidance_features, kTimeFeatures);
  }
  if (pooled_dim > 0) sum = sum + embed("text_embedder", Feed::pooled_text, pooled_dim);
  return activate(Function::silu, sum);
}

std::vector<LayerRun> JointTransformer::layer_runs() const {
  return runs_of(
      layers, [&](int64_t layer) { return layer < double_layers ? kDoubleStream : kSingleStream; });
}

Block JointTransformer::layer(const Recipe& recipe, const ParallelConfig& parallel,
                              LayerKind kind) const {
  const bool is_double = kind == kDoubleStream;
  Builder builder(*this, recipe, parallel, "a layer",
                  is_double ? "transformer_blocks.{}." : "single_transformer_blocks.{}.");
  const Node x = take_stream(builder, hidden);
  const Node condition = builder.take(builder.activation(1, hidden));
  return builder.give(
      {(is_double ? double_stream : single_stream)(*this, x, condition), condition});
}

Block JointTransformer::head(const Recipe& recipe, const ParallelConfig& parallel) const {
  Builder builder(*this, recipe, parallel, "the head");
  const Node x = take_stream(builder, hidden);
  const Node condition = builder.take(builder.activation(1, hidden));
  const Node table = linear("norm_out.linear", condition, 2 * hidden, {.bias = true});
  return diffusion_output(modulate(patches_of(x), table, /*shift=*/1, /*scale=*/0), [&](Node h) {
    return linear("proj_out", h, patch_width(latents()), {.bias = true});
  });
}

// diffusers has all heads first in `proj_out`, and numbers the single-stream layers from 0.
void JointTransformer::to_library(SavedTensors& tensors, TensorsOf /*kind*/) const {
  const int64_t groups = proj_out_groups(*this);
  const int64_t of_heads = heads * head_dim / groups;
  const int64_t of_group = of_heads + ffn / groups;
  for (int64_t layer = double_layers; layer < layers; ++layer) {
    const std::string ours = fmt::format("single_transformer_blocks.{}.", layer);
    const std::string theirs = fmt::format("single_transformer_blocks.{}.", layer - double_layers);
    auto& values = std::get<Floats>(tensors.at(ours + "proj_out.weight").values);
    for (auto row = values.begin(); row != values.end(); row += groups * of_group) {
      for (int64_t i = 1; i < groups; ++i) {
        std::rotate(row + i * of_heads, row + i * of_group, row + i * of_group + of_heads);
      }
    }
    rename_tensors(tensors, std::array{Renaming{ours, theirs}});
  }
}

SavedTensors JointTransformer::saved_conditions(const TestBatch& batch, float time_unit) const {
  const Workload& workload = batch.workload;
  SavedTensors tensors{{"encoder_hidden_states",
                        saved_feed(batch, Feed::text, workload.text_len, latents().text_dim)},
                       {"timestep", saved_scalars(batch, Feed::timestep, time_unit)}};
  if (guidance_embeds) tensors["guidance"] = saved_scalars(batch, Feed::guidance, time_unit);
  if (pooled_dim > 0) {
    tensors["pooled_projections"] = {{workload.global_batch, pooled_dim},
                                     saved_feed(batch, Feed::pooled_text, 1, pooled_dim).values};
  }
  return tensors;
}

void read_joint_sizes(Section& config, JointTransformer& model) {
  const int64_t most = limits::kLayers - model.double_layers;
  const int64_t least = model.double_layers > 0 ? 0 : 1;
  model.layers =
      model.double_layers + config["num_single_layers"].integer(least, most).value_or(least);
  model.hidden =
      model.heads * size_of(config["attention_head_dim"], limits::kHidden / limits::kHeads);
}

}  // namespace meshwright
