// GPT-2, GPT-3 and GPT-NeoX, with GPT-2's names. Q, K and V are three matrices, so that `tp` splits
// each.

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/decoder.h"
#include "planner/models/library_keys.h"
#include "planner/models/transformer.h"
#include "planner/nn/attention.h"
#include "planner/nn/ends.h"
#include "planner/nn/experts.h"

namespace meshwright {
namespace {

constexpr const char* kGptTokens = "transformer.wte";

constexpr auto kNeoxNames =
    std::to_array<Renaming>({{"transformer.wte", "gpt_neox.embed_in"},
                             {"transformer.h", "gpt_neox.layers"},
                             {"transformer.ln_f", "gpt_neox.final_layer_norm"},
                             {"lm_head", "embed_out"},
                             {"ln_1", "input_layernorm"},
                             {"ln_2", "post_attention_layernorm"},
                             {"attn.c_attn", "attention.query_key_value"},
                             {"attn.c_proj", "attention.dense"},
                             {"mlp.c_fc", "mlp.dense_h_to_4h"},
                             {"mlp.c_proj", "mlp.dense_4h_to_h"}});

/// Joins Q, K and V into `c_attn`, which takes the three in turn, `turns` times.
void fuse_attention(int64_t layers, int64_t turns, SavedTensors& tensors) {
  for (int64_t layer = 0; layer < layers; ++layer) {
    for (const std::string_view kind : {"weight", "bias"}) {
      const auto name = [&](std::string_view module) {
        return fmt::format("transformer.h.{}.attn.{}.{}", layer, module, kind);
      };
      if (!tensors.contains(name("q_proj"))) continue;
      std::array parts{tensors.extract(name("q_proj")), tensors.extract(name("k_proj")),
                       tensors.extract(name("v_proj"))};
      Floats fused;
      for (int64_t turn = 0; turn < turns; ++turn) {
        for (const auto& part : parts) {
          const auto& values = std::get<Floats>(part.mapped().values);
          const int64_t size = std::ssize(values) / turns;
          fused.insert(fused.end(), values.begin() + turn * size,
                       values.begin() + (turn + 1) * size);
        }
      }
      std::vector<int64_t> shape = parts.front().mapped().shape;
      shape.front() *= std::ssize(parts);
      tensors[name("c_attn")] = {shape, fused};
    }
  }
}

/// GPT-2's `Conv1D` has its inputs first.
void transpose_layers(SavedTensors& tensors) {
  for (auto& [name, tensor] : tensors) {
    if (name.starts_with("transformer.h.") && tensor.shape.size() == 2) tensor = transposed(tensor);
  }
}

struct Gpt final : Decoder {
  Gpt() : Decoder("gpt", Mlp::plain) {
    text().tied_embeddings = qkv_bias = out_bias = mlp_bias = true;
  }

  int64_t positions = 0;  ///< Rows of the table of positions: at least `Workload::seq_len`.
  /// GPT-NeoX's two changes: rotary positions and no table, and an MLP that reads the layer's
  /// input.
  bool rotary = false;
  bool parallel_residual = false;

  ModelFields fields() override {
    using Json = nlohmann::ordered_json;
    ModelField table = size_field("positions", positions, limits::kSeqLen);
    table.write = [this] { return positions > 0 ? Json(positions) : Json(); };
    table.shrink = [this](const Twin& twin) { cap(positions, twin.seq_len); };
    ModelFields all = Decoder::fields();
    std::ranges::find(all, "rope_theta", &ModelField::name)->write = [this] {
      return rotary ? Json(rope.theta) : Json();
    };
    std::ranges::find(all, "rotary_fraction", &ModelField::name)->write = [this] {
      return rotary ? Json(rope.fraction) : Json();
    };
    return all + ModelFields{switch_field("rotary", rotary),
                             switch_field("parallel_residual", parallel_residual), table};
  }

  void check_keys(Section& section) const override {
    for (const auto key : names("positions", "rope_theta", "rope_scaling", "rotary_fraction")) {
      if (!section[key] || (key == "positions") != rotary) continue;
      section[key].reject("input.value",
                          fmt::format("`{}` is set, but the positions are {}", section[key].key(),
                                      rotary ? "rotary" : "learned"),
                          fmt::format("remove it, or write `rotary: {}`", !rotary));
    }
  }

  void complete(const Field& field) override {
    if (rotary) positions = 0;
    complete_transformer(field, {rotary}, *this);
  }

  void fit(const Field& seq_len, int64_t tokens, std::string_view model) override {
    if (rotary || positions >= tokens) return;
    if (positions > 0) {
      seq_len.warn("shape.positions",
                   fmt::format("{} has learned {} positions, so its table is lengthened to {}",
                               quote(model), positions, tokens),
                   fmt::format("give the model `positions: {}` if that is meant", tokens));
    }
    positions = tokens;
  }

  void narrow(const Layout& layout) override {
    narrow_heads();
    narrow_transformer(layout, /*fill_hidden=*/true, *this);
  }

  [[nodiscard]] Block embedding(const Recipe& recipe,
                                const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the embedding");
    const Node tokens = token_embedding(builder, kGptTokens);
    if (rotary) return builder.give({tokens});
    return builder.give({tokens + position_embedding(builder, "transformer.wpe", positions)});
  }

  [[nodiscard]] Node attention(Node x) const {
    return x.builder->in_module(RecomputeModule::attention, [&] {
      AttentionOptions options = attention_options();
      if (!rotary) options.rotary.reset();
      x = grouped_query_attention("attn", x, options);
      return row_linear("attn.c_proj", x, hidden, {out_bias, residual_gain(*this)});
    });
  }

  [[nodiscard]] Node dense_mlp(Node x) const {
    x = gelu_linear("mlp.c_fc", x, ffn, mlp_bias);
    return row_linear("mlp.c_proj", x, hidden, {mlp_bias, residual_gain(*this)});
  }

  [[nodiscard]] Block layer(const Recipe& recipe, const ParallelConfig& parallel,
                            LayerKind kind) const override {
    Builder builder(*this, recipe, parallel, "a layer", "transformer.h.{}.");
    const Node input = take_stream(builder, hidden);
    const Node x = input + attention(branch_norm("ln_1", input, kLayerNorm));
    const Node h = branch_norm("ln_2", parallel_residual ? input : x, kLayerNorm);
    const Node y = builder.in_module(mlp_module(kind == kRouted), [&] {
      return kind == kRouted ? mixture("mlp", h) : dense_mlp(h);
    });
    return builder.give({x + y});
  }

  [[nodiscard]] Block head(const Recipe& recipe, const ParallelConfig& parallel) const override {
    Builder builder(*this, recipe, parallel, "the head");
    const Node x = norm("transformer.ln_f", take_stream(builder, hidden), kLayerNorm);
    return next_token_loss(text().tied_embeddings ? kGptTokens : "lm_head", x);
  }

  [[nodiscard]] nlohmann::ordered_json library_config(const Workload& workload) const override {
    auto config = rotary ? rotary_decoder_config("gpt_neox", *this, workload.seq_len)
                         : decoder_config("gpt2", *this, positions);
    if (rotary) {
      config.update({{"layer_norm_eps", norm_eps},
                     {"rotary_emb_base", rope.theta},
                     {"rotary_pct", rope.fraction},
                     {"hidden_act", "gelu_new"},
                     {"attention_bias", qkv_bias},
                     {"use_parallel_residual", parallel_residual}});
    } else {
      config.update({{"n_inner", ffn},
                     {"layer_norm_epsilon", norm_eps},
                     {"attn_pdrop", 0.0},
                     {"embd_pdrop", 0.0},
                     {"resid_pdrop", 0.0}});
    }
    return config;
  }

  void to_library(SavedTensors& tensors, TensorsOf /*kind*/) const override {
    fuse_attention(layers, rotary ? heads : 1, tensors);
    if (rotary) {
      rename_tensors(tensors, kNeoxNames);
    } else {
      transpose_layers(tensors);
    }
  }

  [[nodiscard]] std::map<std::string, std::vector<std::string>> module_aliases() const override {
    const std::vector<std::string> qkv{"q_proj", "k_proj", "v_proj"};
    return {{"c_attn", qkv},
            {"query_key_value", qkv},
            {"dense", {"attn.c_proj"}},
            {"dense_h_to_4h", {"mlp.c_fc"}},
            {"dense_4h_to_h", {"mlp.c_proj"}}};
  }
};

constexpr auto kGpt2Spellings = std::to_array<Spelling>({
    {"layers", "num_hidden_layers", "n_layer"},
    {"hidden", "hidden_size", "n_embd"},
    {"heads", "num_attention_heads", "n_head"},
    {"vocab", "vocab_size"},
    {"tied_embeddings", "tie_word_embeddings"},
    {"norm_eps", "layer_norm_epsilon"},
});

Gpt read_gpt2(Section& config) {
  Gpt model;
  read_spelled(config, kGpt2Spellings, model);
  model.ffn = config["n_inner"].integer(1, limits::kFfn).value_or(4 * model.hidden);
  model.positions =
      size_of(either(config, "max_position_embeddings", "n_positions"), limits::kSeqLen);
  if (is_on(config["add_cross_attention"])) {
    refuse_not_modelled(config["add_cross_attention"], "attention to an encoder");
  }
  return model;
}

Gpt read_gpt_neox(Section& config) {
  Gpt model;
  read_decoder(config, model);
  model.qkv_bias = model.out_bias = is_on(config["attention_bias"]);
  model.rotary = true;
  model.parallel_residual = is_on(config["use_parallel_residual"]);
  return model;
}

// The defaults are those of transformers 5.9.
constexpr auto kGptTypes = std::to_array<ConfigType>({
    {"gpt2", reader<read_gpt2>, "GPT2LMHeadModel", R"({
       n_layer: 12, n_embd: 768, n_head: 12, vocab_size: 50257, n_positions: 1024, attn_pdrop: 0.1,
       resid_pdrop: 0.1, embd_pdrop: 0.1})"},
    {"gpt_neox", reader<read_gpt_neox>, "GPTNeoXForCausalLM", R"({
       num_hidden_layers: 44, hidden_size: 6144, num_attention_heads: 64, intermediate_size: 24576,
       vocab_size: 50432, attention_bias: true, use_parallel_residual: true, rotary_pct: 0.25,
       hidden_act: gelu})"},
});

const FamilyOf<Gpt> gpt_family(kGptTypes);

}  // namespace
}  // namespace meshwright
