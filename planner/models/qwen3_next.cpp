// Qwen3-Next and Qwen3.5. Most layers have a gated delta net in place of attention; the others, the
// `global_layers`, gate what attention returns. The shared expert has a gate too.

#include <algorithm>
#include <array>

#include "planner/base/limits.h"
#include "planner/models/hybrid.h"
#include "planner/models/library_keys.h"
#include "planner/models/llama_like.h"
#include "planner/models/transformer.h"

namespace meshwright {
namespace {

constexpr RecurrentWords kDeltaNetWords{"linear_value_heads", "linear_key_heads", "linear_key_dim",
                                        "linear_value_dim", "key heads of a gated delta net"};

constexpr auto kDeltaNetSpellings = std::to_array<Spelling>({
    {"linear_value_heads", "linear_num_value_heads"},
    {"linear_key_heads", "linear_num_key_heads"},
    {"linear_key_dim", "linear_key_head_dim"},
    {"linear_value_dim", "linear_value_head_dim"},
    {"conv_kernel", "linear_conv_kernel_dim"},
});

struct Qwen3Next final : LlamaLike {
  Qwen3Next() : LlamaLike("qwen3_next") {
    norm_eps = 1e-6;
    qk_norm = true;
    rope.fraction = 0.25;
  }

  RecurrentLayer delta_net{.key_heads = 16, .heads = 32, .key_dim = 128, .value_dim = 128};
  int64_t shared_ffn = 0;
  /// Qwen3-Next's files have a delta net's projections by key head, and Qwen3.5's one by one.
  bool packed_by_head = true;

  ModelFields fields() override {
    ModelField shared = size_field("shared_ffn", shared_ffn, limits::kFfn);
    shared.needs_experts = true;
    return without_fields(LlamaLike::fields(),
                          {"sliding_window", "qk_norm", "mlp_bias", "shared_experts"}) +
           recurrent_fields(kDeltaNetWords, delta_net) +
           ModelFields{shared, switch_field("packed_by_head", packed_by_head)};
  }

  void complete(const Field& field) override {
    LlamaLike::complete(field);
    check_recurrent_sizes(field, kDeltaNetWords, delta_net);
    if (shared_ffn == 0 || experts.count == 0) shared_ffn = experts.ffn;
  }

  void narrow(const Layout& layout) override {
    LlamaLike::narrow(layout);
    delta_net.chunk = 3;  // So that a state passes from chunk to chunk.
    cap(shared_ffn, in_parts(10, layout.tp()));
  }

  [[nodiscard]] bool has_delta_net() const { return std::ssize(global_layers) < layers; }

  [[nodiscard]] std::vector<SplitCount> split_counts() const override {
    return {{has_delta_net() ? delta_net.key_heads : 0, kDeltaNetWords.key_heads_in_messages},
            {shared_ffn, "features of the shared expert"}};
  }

  void check_layout(const Layout& layout, Diagnostics& diagnostics) const override {
    if (!has_delta_net()) return;
    check_recurrent_split(kDeltaNetWords, delta_net, /*copies_keys=*/false, layout, diagnostics);
  }

  /// `kLocal` stands for the delta net.
  [[nodiscard]] std::vector<LayerRun> layer_runs() const override {
    return runs_of(layers, [&](int64_t layer) {
      return kind_of(layer) | (std::ranges::binary_search(global_layers, layer) ? 0 : kLocal);
    });
  }

  /// Each head of `q_proj` has its query, and then its gate.
  [[nodiscard]] Node attention(Node x, LayerKind /*kind*/) const override {
    const LinearOptions shared{.bias = qkv_bias, .may_copy = true};
    const Node both = column_linear("self_attn.q_proj", x, heads, 2 * head_dim, {qkv_bias});
    Node k = column_linear("self_attn.k_proj", x, kv_heads, head_dim, shared);
    const Node v = column_linear("self_attn.v_proj", x, kv_heads, head_dim, shared);
    const int64_t own_heads = both.features() / (2 * head_dim);
    Node q = norm("self_attn.q_norm", slice(both, 0, head_dim, own_heads), {.width = head_dim});
    k = norm("self_attn.k_norm", k, {.width = head_dim});
    q = rotate(q, {rope, head_dim});
    k = rotate(k, {rope, head_dim});
    const Node gate = activate(Function::sigmoid, slice(both, head_dim, head_dim, own_heads));
    return self_attention(q, k, v, head_dim) * gate;
  }

  [[nodiscard]] Node feed_forward(Node x, LayerKind kind) const override {
    if ((kind & kRouted) == 0) return LlamaLike::feed_forward(x, kind);
    return mixture("mlp", x,
                   {.shared = "shared_expert", .shared_ffn = shared_ffn, .shared_gate = true});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override {
    if ((kind & kLocal) == 0) return LlamaLike::layer(recipe, parallel, kind);
    Builder builder(*this, recipe, parallel, "a layer", "model.layers.{}.");
    Node x = take_stream(builder, hidden);
    Node h = branch_norm("input_layernorm", x);
    x = x + builder.in_module(RecomputeModule::attention,
                              [&] { return gated_delta_net("linear_attn", h, delta_net); });
    h = branch_norm("post_attention_layernorm", x);
    h = builder.in_module(mlp_module((kind & kRouted) != 0), [&] { return feed_forward(h, kind); });
    return builder.give({x + h});
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    const std::string_view type = packed_by_head      ? "qwen3_next"
                                  : experts.count > 0 ? "qwen3_5_moe_text"
                                                      : "qwen3_5_text";
    auto config = llama_like_config(type, workload.seq_len);
    std::vector<std::string_view> types(layers, "linear_attention");
    for (const int64_t layer : global_layers) types[layer] = "full_attention";
    config.update(write_spelled(kDeltaNetSpellings, *this));
    config.update({{"layer_types", types},
                   {"partial_rotary_factor", rope.fraction},
                   {"attention_bias", qkv_bias},
                   {"num_experts", experts.count}});
    if (experts.count == 0) return config;
    config.update({{"num_experts_per_tok", experts.top_k},
                   {"moe_intermediate_size", experts.ffn},
                   {"shared_expert_intermediate_size", shared_ffn},
                   {"norm_topk_prob", experts.normalize},
                   {"mlp_only_layers", dense_layers}});
    return config;
  }

  /// All norms but the delta net's have weights of 1 + w.
  void to_library(SavedTensors& tensors, TensorsOf kind) const override {
    for (const auto ending : names("layernorm.weight", "_norm.weight", "model.norm.weight")) {
      subtract_one(tensors, kind, ending);
    }
    pack_convolutions(tensors, {"q", "k", "v"}, delta_net);
    if (packed_by_head) {
      pack_modules(tensors, "in_proj_qkvz", "in_proj_", {"q", "k", "v", "z"}, delta_net.key_heads);
      pack_modules(tensors, "in_proj_ba", "in_proj_", {"b", "a"}, delta_net.key_heads);
    } else {
      pack_modules(tensors, "in_proj_qkv", "in_proj_", {"q", "k", "v"});
    }
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    return {{"in_proj_qkvz", {"in_proj_q", "in_proj_k", "in_proj_v", "in_proj_z"}},
            {"in_proj_qkv", {"in_proj_q", "in_proj_k", "in_proj_v"}},
            {"in_proj_ba", {"in_proj_b", "in_proj_a"}},
            {"gate_up_proj", {"gate_proj", "up_proj"}}};
  }
};

Qwen3Next read_qwen3_5(Section& config) {
  Qwen3Next model;
  model.packed_by_head = false;
  read_llama_like(config, model, /*turns_in_part=*/true);
  read_spelled(config, kDeltaNetSpellings, model);
  model.qkv_bias = model.out_bias = is_on(config["attention_bias"]);
  if (!read_layer_types(config, model, "linear_attention")) {
    model.global_every = size_of(config["full_attention_interval"], limits::kLayers);
  }
  // vLLM reads this key, and transformers does not.
  if (config["attn_output_gate"].is_off()) {
    warn_not_modelled(config["attn_output_gate"], "off", "the gate, as transformers has it");
  }
  return model;
}

Qwen3Next read_qwen3_5_moe(Section& config) {
  Qwen3Next model = read_qwen3_5(config);
  model.experts = {.count = config["num_experts"].integer(0, limits::kExperts).value_or(0),
                   .top_k = size_of(config["num_experts_per_tok"], limits::kExperts),
                   .ffn = size_of(config["moe_intermediate_size"], limits::kFfn)};
  model.shared_ffn = size_of(config["shared_expert_intermediate_size"], limits::kFfn);
  return model;
}

Qwen3Next read_qwen3_next(Section& config) {
  Qwen3Next model = read_qwen3_5_moe(config);
  model.packed_by_head = true;
  model.experts.normalize = is_on(config["norm_topk_prob"]);
  for (const Field& item : config["mlp_only_layers"].list().value_or(std::vector<Field>{})) {
    model.dense_layers.push_back(item.integer(0, limits::kLayers).value_or(0));
  }
  const int64_t step = config["decoder_sparse_step"].integer(1, limits::kLayers).value_or(1);
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if ((layer + 1) % step != 0) model.dense_layers.push_back(layer);
  }
  return model;
}

// The defaults are those of transformers 5.9. Qwen3.5 with experts has no dense MLP, so nothing
// reads the width that it is given here.
constexpr auto kQwen3NextTypes = std::to_array<ConfigType>({
    {"qwen3_next", reader<read_qwen3_next>, "Qwen3NextForCausalLM", R"({
       num_hidden_layers: 48, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 2,
       head_dim: 256, intermediate_size: 5632, vocab_size: 151936, partial_rotary_factor: 0.25,
       full_attention_interval: 4, num_experts: 512, num_experts_per_tok: 10,
       moe_intermediate_size: 512, shared_expert_intermediate_size: 512, norm_topk_prob: true})"},
    {"qwen3_5_text", reader<read_qwen3_5>, "Qwen3_5ForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 16, num_key_value_heads: 4,
       head_dim: 256, intermediate_size: 12288, vocab_size: 248320, partial_rotary_factor: 0.25,
       full_attention_interval: 4})"},
    {"qwen3_5_moe_text", reader<read_qwen3_5_moe>, "Qwen3_5MoeForCausalLM", R"({
       num_hidden_layers: 40, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 2,
       head_dim: 256, intermediate_size: 512, vocab_size: 248320, partial_rotary_factor: 0.25,
       full_attention_interval: 4, num_experts: 256, num_experts_per_tok: 8,
       moe_intermediate_size: 512, shared_expert_intermediate_size: 512})"},
});

const FamilyOf<Qwen3Next> qwen3_next_family(kQwen3NextTypes);

}  // namespace
}  // namespace meshwright
