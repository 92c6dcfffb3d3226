#include "planner/models/llama_like.h"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/models/library_keys.h"
#include "planner/models/transformer.h"
#include "planner/nn/ends.h"

namespace meshwright {
namespace {

constexpr const char* kLlamaTokens = "model.embed_tokens";

/// Short enough to hide some keys of the shortest twin, and odd so that no shard ends with a chunk.
constexpr int64_t kTwinWindow = 3;

/// Each is written out in the head's block.
constexpr int64_t kMostMtpLayers = 16;

}  // namespace

ModelFields LlamaLike::fields() {
  return Decoder::fields() +
         ModelFields{size_field("sliding_window", window, limits::kSamples,
                                {.least = 0, .twin = kTwinWindow}),
                     layers_field("global_layers", global_layers, layers),
                     size_field("global_every", global_every, limits::kLayers, {.least = 0}),
                     size_field("mtp_layers", mtp_layers, kMostMtpLayers, {.least = 0, .twin = 2})};
}

void LlamaLike::complete_global_layers() {
  for (int64_t end = global_every; global_every > 0 && end <= layers; end += global_every) {
    global_layers.push_back(end - 1);
  }
  global_every = 0;
  number_layers(layers, global_layers);
}

void LlamaLike::complete(const Field& field) {
  complete_global_layers();
  complete_transformer(field, {.rotary = true}, *this);
}

void LlamaLike::narrow(const Layout& layout) {
  narrow_heads();
  narrow_transformer(layout, /*fill_hidden=*/false, *this);
}

LayerKind LlamaLike::kind_of(int64_t layer) const {
  const bool is_local = window > 0 && !std::ranges::binary_search(global_layers, layer);
  return (has_experts(layer) ? kRouted : kDense) | (is_local ? kLocal : 0);
}

std::vector<LayerRun> LlamaLike::layer_runs() const {
  if (global_layers.empty() && dense_layers.empty()) return {{kind_of(0), layers}};
  return runs_of(layers, [&](int64_t layer) { return kind_of(layer); });
}

Block LlamaLike::embedding(const Recipe& recipe, const ParallelConfig& parallel) const {
  Builder builder(*this, recipe, parallel, "the embedding");
  const Node x = token_embedding(builder, kLlamaTokens, /*head_reads_it=*/mtp_layers > 0);
  return builder.give({scales_embedding ? affine(x, std::sqrt(static_cast<double>(hidden))) : x});
}

AttentionOptions LlamaLike::attention_options(LayerKind kind) const {
  AttentionOptions options = attention_options();
  if ((kind & kLocal) != 0) options.scores.window = window;
  return options;
}

Node LlamaLike::attention(Node x, LayerKind kind) const {
  return grouped_query_attention("self_attn", x, attention_options(kind));
}

Node LlamaLike::feed_forward(Node x, LayerKind kind) const {
  if ((kind & kRouted) != 0) return mixture("mlp", x, {.gating = {activation}});
  return gated_mlp("mlp", x, ffn,
                   {.bias = mlp_bias, .gain = residual_gain(*this), .gating = {activation}});
}

Node LlamaLike::transform(Node x, LayerKind kind) const {
  Builder& builder = *x.builder;
  Node h = branch_norm("input_layernorm", x);
  h = builder.in_module(RecomputeModule::attention, [&] {
    return row_linear("self_attn.o_proj", attention(h, kind), hidden,
                      {out_bias, residual_gain(*this)});
  });
  x = x + (post_norms ? branch_norm("post_attention_layernorm", h) : h);

  h = branch_norm(post_norms ? "pre_feedforward_layernorm" : "post_attention_layernorm", x);
  h = builder.in_module(mlp_module((kind & kRouted) != 0), [&] { return feed_forward(h, kind); });
  return x + (post_norms ? branch_norm("post_feedforward_layernorm", h) : h);
}

Block LlamaLike::layer(const Recipe& recipe, const ParallelConfig& parallel, LayerKind kind) const {
  Builder builder(*this, recipe, parallel, "a layer", "model.layers.{}.");
  return builder.give({transform(take_stream(builder, hidden), kind)});
}

// The layers of multi-token prediction are like the last, and numbered on from it, as in
// DeepSeek-V3's checkpoint.
Block LlamaLike::head(const Recipe& recipe, const ParallelConfig& parallel) const {
  Builder builder(*this, recipe, parallel, "the head");
  const auto predict = [&](int64_t further, Node x, Node embedded) {
    return builder.under_name(fmt::format("model.layers.{}.", layers + further), [&] {
      embedded = norm("enorm", embedded);
      x = linear("eh_proj", concat(embedded, norm("hnorm", x)), hidden);
      return norm("shared_head.norm", transform(x, kind_of(layers - 1)));
    });
  };
  const Node x = norm("model.norm", take_stream(builder, hidden));
  return next_token_loss(text().tied_embeddings ? kLlamaTokens : "lm_head", x,
                         {logit_soft_cap, {mtp_layers, kLlamaTokens, predict}});
}

nlohmann::ordered_json LlamaLike::llama_like_config(std::string_view type,
                                                    int64_t positions) const {
  nlohmann::ordered_json config = rotary_decoder_config(type, *this, positions);
  config.update(
      {{"num_key_value_heads", kv_heads}, {"head_dim", head_dim}, {"rms_norm_eps", norm_eps}});
  return config;
}

std::vector<std::string_view> LlamaLike::layer_types(std::string_view local) const {
  std::vector<std::string_view> types(layers, window > 0 ? local : "full_attention");
  for (const int64_t layer : global_layers) types[layer] = "full_attention";
  return types;
}

void read_llama_like(Section& config, LlamaLike& model, bool turns_in_part) {
  read_decoder(config, model);
  if (!turns_in_part) model.rope.fraction = 1;
  assign(model.kv_heads, config["num_key_value_heads"].integer(1, limits::kHeads));
  assign(model.head_dim, config["head_dim"].integer(1, limits::kHeads));
}

bool read_layer_types(Section& config, LlamaLike& model, std::string_view local) {
  const Field field = config["layer_types"];
  const auto types = field.list();
  if (!types) return false;
  if (std::ssize(*types) != model.layers) {
    field.reject("input.value",
                 fmt::format("`{}` lists {}, but the model has {}", field.key(),
                             format_count(std::ssize(*types), "layer"), model.layers),
                 "give one type for each layer; to cut the model short, write `model: {from: FILE, "
                 "layers: N}`");
  }
  model.global_every = 0;
  for (int64_t layer = 0; layer < std::ssize(*types); ++layer) {
    if ((*types)[layer].choice(std::array<std::string_view, 2>{"full_attention", local}) == 0) {
      model.global_layers.push_back(layer);
    }
  }
  return true;
}

void read_deepseek_experts(Section& config, LlamaLike& model) {
  Experts& experts =
      model.experts = {.count = either(config, "num_local_experts", "n_routed_experts")
                                    .integer(0, limits::kExperts)
                                    .value_or(0),
                       .top_k = size_of(config["num_experts_per_tok"], limits::kExperts),
                       .ffn = size_of(config["moe_intermediate_size"], limits::kFfn),
                       .scoring = Scoring::sigmoid,
                       .normalize = is_on(config["norm_topk_prob"]),
                       .biased = true};
  assign(experts.shared, config["n_shared_experts"].integer(0, limits::kExperts));
  assign(experts.scale, config["routed_scaling_factor"].number(1e-6, 1e6));
  assign(experts.groups, config["n_group"].integer(1, limits::kExperts));
  assign(experts.top_groups, config["topk_group"].integer(1, limits::kExperts));
  const int64_t leading = config["first_k_dense_replace"].integer(0, limits::kLayers).value_or(0);
  for (int64_t layer = 0; layer < leading; ++layer) model.dense_layers.push_back(layer);
}

nlohmann::ordered_json deepseek_experts_config(const LlamaLike& model) {
  const Experts& experts = model.experts;
  nlohmann::ordered_json config{
      {"first_k_dense_replace", experts.count > 0 ? std::ssize(model.dense_layers) : model.layers},
      {"n_routed_experts", experts.count}};
  if (experts.count == 0) return config;
  // transformers always has a shared expert.
  config.update({{"n_shared_experts", std::max<int64_t>(experts.shared, 1)},
                 {"num_experts_per_tok", experts.top_k},
                 {"moe_intermediate_size", experts.ffn},
                 {"norm_topk_prob", experts.normalize},
                 {"routed_scaling_factor", experts.scale},
                 {"n_group", experts.groups},
                 {"topk_group", experts.top_groups}});
  return config;
}

void rename_as_mixtral(SavedTensors& tensors) {
  constexpr auto kMixtralNames = std::to_array<Renaming>({{".mlp.", ".block_sparse_moe."},
                                                          {"gate_proj", "w1"},
                                                          {"down_proj", "w2"},
                                                          {"up_proj", "w3"}});
  rename_tensors(tensors, kMixtralNames);
}

}  // namespace meshwright
