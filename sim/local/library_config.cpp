#include "sim/local/library_config.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "planner/models/config_types.h"
#include "planner/models/model_keys.h"

namespace meshwright {
namespace {

using Json = nlohmann::ordered_json;

[[noreturn]] void refuse(const std::string& why, std::string help) {
  throw Failure(Diagnostic{.rule = "input.nothing_to_save",
                           .message = fmt::format("the step cannot be saved: {}", why),
                           .help = std::move(help)});
}

Json wan_config(const Recipe& recipe) {
  const Model& model = recipe.model;
  return {{"_class_name", "WanTransformer3DModel"},
          {"num_layers", model.layers},
          {"num_attention_heads", model.heads},
          {"attention_head_dim", model.head_dim},
          {"ffn_dim", model.ffn},
          {"in_channels", model.diffusion.channels},
          {"out_channels", model.diffusion.channels},
          {"text_dim", model.diffusion.text_dim},
          {"freq_dim", model.diffusion.freq_dim},
          {"patch_size", model.diffusion.patch},
          {"eps", model.norm_eps},
          {"rope_max_seq_len", std::ranges::max(patch_grid(model, recipe.workload))}};
}

/// The keys that most of transformers' decoders share, for the given one.
Json decoder_config(std::string_view type, const Recipe& recipe) {
  const Model& model = recipe.model;
  Json config{{"architectures", {std::ranges::find(config_types(), type, &ConfigType::name)->head}},
              {"model_type", type},
              {"num_hidden_layers", model.layers},
              {"hidden_size", model.hidden},
              {"num_attention_heads", model.heads},
              {"vocab_size", model.vocab},
              {"tie_word_embeddings", model.tied_embeddings},
              {"max_position_embeddings", std::max(model.positions, recipe.workload.seq_len)},
              {"bos_token_id", nullptr},
              {"eos_token_id", nullptr}};
  if (type == "gpt2") return config;

  config.update({{"intermediate_size", model.ffn}, {"rope_theta", model.rope.theta}});
  config[model.family == Family::gpt ? "layer_norm_eps" : "rms_norm_eps"] = model.norm_eps;
  if (const auto& scaling = model.rope.scaling) {
    config["rope_scaling"] = rope_scaling_keys(*scaling);
    config["rope_scaling"]["rope_type"] = "llama3";
    config["max_position_embeddings"] =
        std::max(recipe.workload.seq_len, 2 * scaling->original_max_position_embeddings);
  }
  return config;
}

Json gpt_config(const Recipe& recipe) {
  const Model& model = recipe.model;
  Json config = decoder_config(model.rotary ? "gpt_neox" : "gpt2", recipe);
  if (model.rotary) {
    config.update({{"rotary_emb_base", model.rope.theta},
                   {"rotary_pct", 1.0},
                   {"hidden_act", "gelu_new"},
                   {"attention_bias", model.qkv_bias},
                   {"use_parallel_residual", model.parallel_residual}});
  } else {
    config.update({{"n_inner", model.ffn},
                   {"layer_norm_epsilon", model.norm_eps},
                   {"attn_pdrop", 0.0},
                   {"embd_pdrop", 0.0},
                   {"resid_pdrop", 0.0}});
  }
  return config;
}

Json deepseek_config(const Recipe& recipe, const LatentAttention& latent) {
  const Model& model = recipe.model;
  const Experts& experts = model.experts;
  Json config = decoder_config("deepseek_v3", recipe);
  config.update(
      {{"num_key_value_heads", model.heads},
       {"q_lora_rank", latent.q_rank > 0 ? Json(latent.q_rank) : Json()},
       {"kv_lora_rank", latent.kv_rank},
       {"qk_nope_head_dim", model.head_dim - latent.rope_dim},
       {"qk_rope_head_dim", latent.rope_dim},
       {"v_head_dim", latent.value_dim},
       {"first_k_dense_replace", experts.count > 0 ? std::ssize(model.dense_layers) : model.layers},
       {"n_routed_experts", experts.count}});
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

std::string_view nearest_llama(const Model& model) {
  if (model.post_norms) return "gemma2";
  if (model.experts.count > 0) return model.qk_norm ? "qwen3_moe" : "mixtral";
  if (model.qk_norm) return "qwen3";
  if (model.qkv_bias && !model.out_bias) return "qwen2";
  // LlamaConfig refuses a width that the heads do not divide, as a twin's is. Without a sliding
  // window, Mistral is the same model and has no such rule.
  return model.hidden % model.heads == 0 ? "llama" : "mistral";
}

Json llama_config(const Recipe& recipe) {
  const Model& model = recipe.model;
  const Experts& experts = model.experts;
  const std::string_view type = nearest_llama(model);
  Json config = decoder_config(type, recipe);
  config.update({{"num_key_value_heads", model.kv_heads}, {"head_dim", model.head_dim}});
  if (type == "mistral") config["sliding_window"] = nullptr;
  if (type == "gemma2") {
    // It scales the embedding and not the head, so equal weights of ours would not be equal there.
    config.update({{"tie_word_embeddings", false},
                   {"hidden_activation", "silu"},
                   {"query_pre_attn_scalar", model.head_dim},
                   {"sliding_window", recipe.workload.seq_len},
                   {"attn_logit_softcapping", nullptr},
                   {"final_logit_softcapping", nullptr}});
  }
  if (model.out_bias) config["attention_bias"] = true;
  if (model.mlp_bias) config["mlp_bias"] = true;
  if (experts.count > 0) {
    config.update({{"num_local_experts", experts.count}, {"num_experts_per_tok", experts.top_k}});
  }
  if (type == "mixtral") config["intermediate_size"] = experts.ffn;
  if (type == "qwen3_moe") {
    config.update({{"moe_intermediate_size", experts.ffn},
                   {"norm_topk_prob", experts.normalize},
                   {"mlp_only_layers", model.dense_layers}});
  }
  return config;
}

/// Reading the config back shows what the library's class cannot express.
void require_same_model(const Json& config, const Model& model) {
  Model read = model_of_config(config.dump());
  read.name = model.name;
  // No weight depends on these.
  read.diffusion.text_len = model.diffusion.text_len;
  read.diffusion.vae_stride = model.diffusion.vae_stride;
  if (model.experts.count > 0 && model.dense_layers.empty()) read.ffn = model.ffn;

  const Json wanted = model_keys(model);
  Json found = model_keys(read);
  std::vector<std::string> lost;
  for (const auto& entry : wanted.items()) {
    if (found[entry.key()] == entry.value()) continue;
    lost.push_back(fmt::format("`{}: {}`", entry.key(), entry.value().dump()));
  }
  if (lost.empty()) return;
  refuse(fmt::format("the library's nearest model, {}, cannot have {} with these sizes",
                     config.value("model_type", "Wan"), fmt::join(lost, ", ")),
         "keep to the parts of one architecture; a twin of GPT or Wan also needs few data ranks");
}

}  // namespace

Json library_config(const Recipe& recipe) {
  const Model& model = recipe.model;
  if (model.family == Family::magi2) {
    refuse("neither transformers nor diffusers has MAGI-2", "check it without `--save`");
  }
  if (!recipe.workload.trains()) refuse("denoising has no gradients", "use `kind: train`");
  if (recipe.workload.lora) {
    refuse("the libraries' models have no adapters", "remove `lora` to save the whole model");
  }
  const Json config = model.family == Family::wan   ? wan_config(recipe)
                      : model.family == Family::gpt ? gpt_config(recipe)
                      : model.latent_attention ? deepseek_config(recipe, *model.latent_attention)
                                               : llama_config(recipe);
  require_same_model(config, model);
  return config;
}

}  // namespace meshwright
