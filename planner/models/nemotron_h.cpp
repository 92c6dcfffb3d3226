// Nemotron-H (arXiv 2504.03624) and Nemotron 3. A layer is a norm and just one of Mamba-2,
// attention without positions, an MLP, and a mixture of experts. MLPs and experts have no gate.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <string>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/decoder.h"
#include "planner/models/hybrid.h"
#include "planner/models/library_keys.h"
#include "planner/models/transformer.h"
#include "planner/nn/ends.h"
#include "planner/nn/experts.h"

namespace meshwright {
namespace {

constexpr const char* kNemotronTokens = "model.embeddings";

/// The letters of a pattern, which are also the kinds of layer, and the library's words for them.
constexpr std::string_view kMixerLetters = "M*-E";
constexpr auto kMixerTypes = names("mamba", "attention", "mlp", "moe");

constexpr RecurrentWords kMambaWords{"mamba_heads", "mamba_groups", "state_size", "mamba_head_dim",
                                     "Mamba groups"};

/// The older name of a key wins in the library.
constexpr auto kMambaSpellings = std::to_array<Spelling>({
    {"mamba_heads", "mamba_num_heads"},
    {"mamba_head_dim", "mamba_head_dim"},
    {"state_size", "ssm_state_size"},
    {"mamba_bias", "use_bias"},
    {"mamba_groups", "mamba_n_groups", "n_groups"},
    {"conv_kernel", "mamba_d_conv", "conv_kernel"},
    {"conv_bias", "mamba_conv_bias", "use_conv_bias"},
    {"chunk_size", "mamba_chunk_size", "chunk_size"},
    {"time_step_min", "mamba_dt_min", "time_step_min"},
    {"mlp_bias", "mlp_bias"},
    {"norm_eps", "layer_norm_epsilon"},
});

void read_mixer_pattern(const Field& field, std::string& pattern) {
  const auto text = field.text();
  if (!text) return;
  if (const size_t at = text->find_first_not_of(kMixerLetters); at != text->npos) {
    field.reject("input.value",
                 fmt::format("`{}` has no kind of layer at place {}", field.key(), at + 1),
                 "write a letter for each layer: M for Mamba, * for attention, - for an MLP and E "
                 "for experts, as in \"M-M*-\"");
  } else if (std::ssize(*text) > limits::kLayers) {
    field.reject("input.limit", fmt::format("`{}` has {} layers", field.key(), text->size()),
                 fmt::format("use at most {}", limits::kLayers));
  } else {
    pattern = *text;
  }
}

struct NemotronH final : Decoder {
  NemotronH() : Decoder("nemotron_h", Mlp::plain) {
    activation = Function::squared_relu;
    experts = {.scoring = Scoring::sigmoid, .biased = true};
  }

  std::string pattern;  ///< It repeats, or is cut short, to make `layers`.
  RecurrentLayer mamba{.key_heads = 8,
                       .heads = 128,
                       .key_dim = 128,
                       .value_dim = 64,
                       .conv_bias = true,
                       .chunk = 128,
                       .least_step = 1e-3};
  int64_t shared_ffn = 0;
  int64_t expert_latent = 0;
  int64_t mtp_layers = 0;

  [[nodiscard]] bool has_mixer(char letter) const { return pattern.find(letter) != pattern.npos; }

  ModelField pattern_field() {
    const auto read = [this](const Field& field) {
      read_mixer_pattern(field, pattern);
      if (layers == 0) layers = std::ssize(pattern);
    };
    const auto keep = [this](const Twin& twin) {
      std::string kept;
      for (const int64_t layer : twin.kept_layers) kept += pattern[layer];
      pattern = kept;
    };
    return {"pattern", read, [this] { return nlohmann::ordered_json(pattern); }, keep};
  }

  ModelFields fields() override {
    ModelField width = size_field("ffn", ffn, limits::kFfn);
    width.write = [this] { return ffn > 0 ? nlohmann::ordered_json(ffn) : nullptr; };
    ModelFields of_experts{
        size_field("shared_ffn", shared_ffn, limits::kFfn),
        size_field("expert_latent", expert_latent, limits::kHidden, {.least = 0, .twin = 7})};
    for (ModelField& field : of_experts) field.needs_experts = true;
    return ModelFields{pattern_field(), width} +
           without_fields(Decoder::fields(),
                          {"ffn", "qk_norm", "qkv_bias", "out_bias", "rope_theta", "rope_scaling",
                           "rotary_fraction", "shared_experts", "dense_layers"}) +
           of_experts + recurrent_fields(kMambaWords, mamba) +
           ModelFields{switch_field("conv_bias", mamba.conv_bias),
                       switch_field("mamba_bias", mamba.bias),
                       size_field("chunk_size", mamba.chunk, limits::kHeads),
                       number_field("time_step_min", mamba.least_step, 0, 1e6),
                       size_field("mtp_layers", mtp_layers, 16, {.least = 0, .twin = 2})};
  }

  void list_dense_layers() {
    dense_layers.clear();
    for (int64_t layer = 0; layer < layers && experts.count > 0; ++layer) {
      if (pattern[layer] != 'E') dense_layers.push_back(layer);
    }
  }

  void complete(const Field& field) override {
    if (pattern.empty()) {
      field.reject("input.missing_key", "`pattern` is missing",
                   "write a letter for each layer, as in `pattern: \"M-M*-\"`");
      return;
    }
    while (std::ssize(pattern) < layers) pattern += pattern;
    pattern.resize(layers);
    if (has_mixer('E') && experts.count == 0) {
      reject_sizes(field, "`pattern` has an E, but the model has no experts",
                   "add their number, as in `experts: 8`, or write - for an MLP");
    }
    if (!has_mixer('E')) experts.count = 0;
    if (ffn == 0 && (has_mixer('-') || (experts.count > 0 && experts.ffn == 0))) {
      field.reject("input.missing_key", "`ffn` is missing", "add it, as in `ffn: 21504`");
    }
    complete_transformer(field, {.rotary = false}, *this);
    check_recurrent_sizes(field, kMambaWords, mamba);
    if (shared_ffn == 0 || experts.count == 0) shared_ffn = experts.ffn;
    if (!has_mixer('-')) ffn = 0;  // So that `tp` need not divide it.
    list_dense_layers();
  }

  void narrow(const Layout& layout) override {
    narrow_heads();
    narrow_transformer(layout, /*fill_hidden=*/false, *this);
    cap(shared_ffn, in_parts(10, layout.tp()));
    list_dense_layers();
  }

  [[nodiscard]] std::vector<SplitCount> split_counts() const override {
    return {{has_mixer('M') ? mamba.key_heads : 0, kMambaWords.key_heads_in_messages},
            {shared_ffn, "features of the shared expert"}};
  }

  void check_layout(const Layout& layout, Diagnostics& diagnostics) const override {
    if (!has_mixer('M')) return;
    check_recurrent_split(kMambaWords, mamba, /*copies_keys=*/true, layout, diagnostics);
  }

  [[nodiscard]] std::vector<LayerRun> layer_runs() const override {
    return runs_of(layers, [&](int64_t layer) { return LayerKind{pattern[layer]}; });
  }

  [[nodiscard]] Node mixer(Node x, LayerKind letter) const {
    const double gain = residual_gain(*this);
    if (letter == 'M') return mamba2("mixer", x, mamba);
    if (letter == '-') return plain_mlp("mixer", x, ffn, activation, {mlp_bias, gain});
    if (letter == '*') {
      x = grouped_query_attention("mixer", x, {});
      return row_linear("mixer.o_proj", x, hidden, {.gain = gain});
    }
    return mixture("mixer", x,
                   {.ungated = activation,
                    .shared_ffn = shared_ffn,
                    .latent = expert_latent,
                    .dense_bias = mlp_bias});
  }

  [[nodiscard]] Node transform(Node x, LayerKind letter) const {
    const Node h = branch_norm("norm", x);
    const bool mixes_tokens = letter == 'M' || letter == '*';
    return x + x.builder->in_module(
                   mixes_tokens ? RecomputeModule::attention : mlp_module(letter == 'E'),
                   [&] { return mixer(h, letter); });
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the embedding");
    return builder.give({token_embedding(builder, kNemotronTokens, mtp_layers > 0)});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override {
    Builder builder(*this, recipe, parallel, "a layer", "model.layers.{}.");
    return builder.give({transform(take_stream(builder, hidden), kind)});
  }

  /// Each further token is predicted by a layer of attention, and one of experts or an MLP.
  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the head");
    const auto predict = [&](int64_t further, Node x, Node embedded) {
      x = builder.under_name(fmt::format("mtp.layers.{}.", 2 * further), [&] {
        embedded = norm("enorm", embedded);
        return transform(linear("eh_proj", concat(embedded, norm("hnorm", x)), hidden), '*');
      });
      return builder.under_name(fmt::format("mtp.layers.{}.", 2 * further + 1), [&] {
        if (has_mixer('E') || has_mixer('-')) x = transform(x, has_mixer('E') ? 'E' : '-');
        return norm("final_layernorm", x);
      });
    };
    const Node x = norm("model.norm_f", take_stream(builder, hidden));
    return next_token_loss(text().tied_embeddings ? kNemotronTokens : "lm_head", x,
                           {.further = {mtp_layers, kNemotronTokens, predict}});
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    auto config = decoder_config("nemotron_h", *this, workload.seq_len);
    const auto spelled = write_spelled(kMambaSpellings, *this);
    for (const Spelling& each : kMambaSpellings) {
      const std::string_view key = each.fallback.empty() ? each.key : each.fallback;
      config[std::string(key)] = spelled.at(std::string(each.key));
    }
    config.update({{"hybrid_override_pattern", pattern},
                   {"num_key_value_heads", kv_heads},
                   {"head_dim", head_dim}});
    if (ffn > 0) config["intermediate_size"] = ffn;
    if (experts.count == 0) return config;
    if (expert_latent > 0) config["moe_latent_size"] = expert_latent;
    config.update({{"n_routed_experts", experts.count},
                   {"num_experts_per_tok", experts.top_k},
                   {"moe_intermediate_size", experts.ffn},
                   {"moe_shared_expert_intermediate_size", shared_ffn},
                   {"norm_topk_prob", experts.normalize},
                   {"routed_scaling_factor", experts.scale},
                   {"n_group", experts.groups},
                   {"topk_group", experts.top_groups}});
    return config;
  }

  void to_library(SavedTensors& tensors, TensorsOf /*kind*/) const override {
    pack_modules(tensors, "in_proj", "in_proj_", {"z", "x", "B", "C", "dt"});
    pack_convolutions(tensors, {"x", "B", "C"}, mamba);
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    return {{"in_proj", {"in_proj_z", "in_proj_x", "in_proj_B", "in_proj_C", "in_proj_dt"}}};
  }
};

/// The library counts these, whatever `num_hidden_layers` says.
std::string read_mixers(Section& config) {
  std::string pattern;
  const Field listed = either(config, "layer_types", "layers_block_type");
  if (!listed) read_mixer_pattern(config["hybrid_override_pattern"], pattern);
  for (const Field& item : listed.list().value_or(std::vector<Field>{})) {
    pattern += kMixerLetters[item.choice(kMixerTypes).value_or(0)];
  }
  if (listed && (pattern.empty() || std::ssize(pattern) > limits::kLayers)) {
    listed.reject("input.value", fmt::format("`{}` lists {} layers", listed.key(), pattern.size()),
                  fmt::format("give from 1 to {}", limits::kLayers));
  }
  return pattern;
}

/// On a GPU the library clamps a time step to `time_step_limit`, and not at `time_step_min`.
void warn_of_mamba_settings(Section& config) {
  const Field limit = either(config, "mamba_dt_limit", "time_step_limit");
  const std::vector<Field> ends = limit.list().value_or(std::vector<Field>{});
  const auto number = [](const Field& end) { return parse_number(end.scalar().value_or("")); };
  // JSON has no infinity, so some configs write 1e308.
  const auto is_endless = [&](const Field& end) {
    return end.scalar() == "Infinity" || number(end) >= std::numeric_limits<float>::max();
  };
  if (ends.size() == 2 && (number(ends[0]) != 0 || !is_endless(ends[1]))) {
    warn_not_modelled(limit, "set", "time steps from `time_step_min` up");
  }
  const std::string function = config["mamba_hidden_act"].text().value_or("silu");
  if (function != "silu" && function != "swish") {
    warn_not_modelled(config["mamba_hidden_act"], quote(function), "`silu`");
  }
}

/// The library gives attention no biases and ties no weights, whatever the config says.
NemotronH read_nemotron_h(Section& config) {
  NemotronH model;
  model.pattern = read_mixers(config);
  model.layers = std::ssize(model.pattern);
  model.hidden = size_of(config["hidden_size"], limits::kHidden);
  model.heads = size_of(config["num_attention_heads"], limits::kHeads);
  model.head_dim = size_of(config["head_dim"], limits::kHeads);
  assign(model.kv_heads, config["num_key_value_heads"].integer(1, limits::kHeads));
  model.ffn = size_of(config["intermediate_size"], limits::kFfn);
  model.text().vocab = size_of(config["vocab_size"], limits::kVocab);
  read_spelled(config, kMambaSpellings, model);
  warn_of_mamba_settings(config);
  if (!model.has_mixer('E')) return model;

  Experts& experts = model.experts;
  experts.count = size_of(config["n_routed_experts"], limits::kExperts);
  experts.top_k = size_of(config["num_experts_per_tok"], limits::kExperts);
  experts.ffn = size_of(config["moe_intermediate_size"], limits::kFfn);
  assign(experts.normalize, config["norm_topk_prob"].boolean());
  assign(experts.scale, config["routed_scaling_factor"].number(1e-6, 1e6));
  assign(experts.groups, config["n_group"].integer(1, limits::kExperts));
  assign(experts.top_groups, config["topk_group"].integer(1, limits::kExperts));
  const int64_t shared =
      config["moe_shared_expert_intermediate_size"].integer(0, limits::kFfn).value_or(0);
  model.shared_ffn = shared > 0 ? shared : model.ffn;
  assign(model.expert_latent, config["moe_latent_size"].integer(1, limits::kHidden));
  return model;
}

// The defaults are those of transformers 5.9.
constexpr auto kNemotronHTypes = std::to_array<ConfigType>({
    {"nemotron_h", reader<read_nemotron_h>, "NemotronHForCausalLM", R"({
       hybrid_override_pattern: ME*-, hidden_size: 4096, num_attention_heads: 32,
       num_key_value_heads: 8, head_dim: 128, intermediate_size: 21504, vocab_size: 131072,
       n_routed_experts: 8, num_experts_per_tok: 2, moe_intermediate_size: 7688,
       moe_shared_expert_intermediate_size: 7688})"},
});

const FamilyOf<NemotronH> nemotron_h_family(kNemotronHTypes);

}  // namespace
}  // namespace meshwright
