#include <algorithm>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/models/config_types.h"

namespace meshwright {
namespace {

/// A switch or an amount that is only modelled at one setting.
struct Part {
  std::string_view key;
  bool usual;  ///< For an amount, false is 0.
  std::string_view instead;
};

constexpr auto kParts = std::to_array<Part>({
    {"attention_dropout", false, "no dropout"},
    {"hidden_dropout", false, "no dropout"},
    {"attn_pdrop", false, "no dropout"},
    {"embd_pdrop", false, "no dropout"},
    {"resid_pdrop", false, "no dropout"},
    {"attn_logit_softcapping", false, "no soft cap"},
    {"final_logit_softcapping", false, "no soft cap"},
    {"scale_attn_weights", true, "scores divided by the root of the head size"},
    {"scale_attn_by_inverse_layer_idx", false, "the same scale in every layer"},
    {"use_bidirectional_attention", false, "causal attention"},
    {"rope_interleave", true, "neighbouring features rotated together"},
    {"output_router_logits", false, "no auxiliary loss"},
    {"router_jitter_noise", false, "no noise in the router"},
    {"num_nextn_predict_layers", false, "no layer for multi-token prediction"},
});

void warn_of_activation(Section& config, const Model& model) {
  // These three differ only in rounding.
  constexpr auto kGelu = names("gelu_new", "gelu_pytorch_tanh", "gelu_fast");
  const bool is_gpt = model.family == Family::gpt;
  for (const auto key : names("hidden_activation", "activation_function", "hidden_act")) {
    const auto name = config[key].text();
    if (!name) continue;
    if (is_gpt ? std::ranges::count(kGelu, *name) == 0 : name != "silu" && name != "swish") {
      warn_not_modelled(config[key], quote(*name), is_gpt ? "GELU's tanh approximation" : "SiLU");
    }
    return;
  }
}

void warn_of_window(Section& config) {
  const auto window = config["sliding_window"].integer(0, limits::kSamples);
  const auto longest = config["max_position_embeddings"].integer(0, limits::kSamples);
  if (!window || config["use_sliding_window"].is_off() || (longest && window > longest)) return;
  warn_not_modelled(config["sliding_window"], fmt::to_string(*window),
                    "attention over the whole sequence");
}

void warn_of_gemma_scales(Section& config, const Model& model) {
  config["model_type"].warn("shape.not_modelled",
                            "Gemma 2 scales its embeddings and adds 1 to the weights of its norms, "
                            "which is not modelled",
                            "the layout is still checked, with Llama's embeddings and norms");
  const auto scalar = config["query_pre_attn_scalar"].number(0, 1e30);
  if (scalar && scalar != static_cast<double>(model.head_dim)) {
    warn_not_modelled(config["query_pre_attn_scalar"], fmt::to_string(*scalar),
                      "scores divided by the root of the head size");
  }
}

}  // namespace

void warn_not_modelled(const Field& field, std::string_view value, std::string_view instead) {
  field.warn("shape.not_modelled",
             fmt::format("`{}` is {}, which is not modelled", field.key(), value),
             fmt::format("the layout is still checked, with {}", instead));
}

void warn_of_parts_not_modelled(Section& config, const ConfigType& type, const Model& model) {
  for (const Field& item : config["architectures"].list().value_or(std::vector<Field>{})) {
    // The first conversions of Llama spell it `LLaMAForCausalLM`.
    const auto name = item.text();
    if (name && !type.head.empty() && lower_case(*name) != lower_case(type.head)) {
      warn_not_modelled(item, quote(*name),
                        fmt::format("the layers and the head of {}", type.head));
    }
  }
  for (const auto& [key, usual, instead] : kParts) {
    const auto value = config[key].text();
    if (value && usual == (config[key].is_off() || parse_number(*value) == 0)) {
      warn_not_modelled(config[key], quote(*value), instead);
    }
  }
  warn_of_activation(config, model);
  warn_of_window(config);
  if (model.post_norms) warn_of_gemma_scales(config, model);
}

}  // namespace meshwright
