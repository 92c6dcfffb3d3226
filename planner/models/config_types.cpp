#include "planner/models/config_types.h"

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

/// Of a key's spellings, the first that has a value. The defaults use the last.
Field either(Section& config, std::string_view first, std::string_view second) {
  return config[first] ? config[first] : config[second];
}

int64_t size_of(const Field& field, int64_t most) {
  if (!field) {
    field.reject("input.missing_key", fmt::format("`{}` is null", field.key()), "give a number");
  }
  return field.integer(1, most).value_or(0);
}

bool is_on(const Field& field) { return field.boolean().value_or(false); }

/// For a part with weights of its own, without which the count would be wrong.
void refuse_part(const Field& field, std::string_view part) {
  field.reject("input.unsupported",
               fmt::format("`{}` asks for {}, which is not modelled", field.key(), part),
               "give the sizes of the nearest model by hand, with `family`");
}

/// transformers 4 writes `rope_theta` and `rope_scaling`; version 5 puts both in
/// `rope_parameters`.
Rope read_rope(Section& config) {
  Rope rope;
  assign(rope.theta, either(config, "rotary_emb_base", "rope_theta").number(1, 1e30));
  Section parameters(either(config, "rope_scaling", "rope_parameters"));
  assign(rope.theta, parameters["rope_theta"].number(1, 1e30));
  const Field type = either(parameters, "rope_type", "type");
  const std::string kind = type.text().value_or("default");
  // On text, Qwen-VL's `mrope` is the default.
  if (kind == "llama3") {
    rope.scaling = read_rope_scaling(parameters);
  } else if (kind != "default" && kind != "mrope") {
    warn_not_modelled(type, quote(kind), "unscaled rotary frequencies");
  }
  const Field share = parameters["partial_rotary_factor"]
                          ? parameters["partial_rotary_factor"]
                          : either(config, "partial_rotary_factor", "rotary_pct");
  if (const double rotated = share.number(0, 1).value_or(1); rotated < 1) {
    warn_not_modelled(share, fmt::to_string(rotated), "every feature of a head rotated");
  }
  return rope;
}

Model read_decoder(Section& config, Family family) {
  Model model = defaults_of(family);
  model.layers = size_of(config["num_hidden_layers"], limits::kLayers);
  model.hidden = size_of(config["hidden_size"], limits::kHidden);
  model.heads = size_of(config["num_attention_heads"], limits::kHeads);
  model.ffn = size_of(config["intermediate_size"], limits::kFfn);
  model.vocab = size_of(config["vocab_size"], limits::kVocab);
  model.tied_embeddings = is_on(config["tie_word_embeddings"]);
  assign(model.norm_eps, either(config, "rms_norm_eps", "layer_norm_eps").number(1e-30, 1));
  model.rope = read_rope(config);
  return model;
}

Model read_mistral(Section& config) {
  Model model = read_decoder(config, Family::llama);
  assign(model.kv_heads, config["num_key_value_heads"].integer(1, limits::kHeads));
  assign(model.head_dim, config["head_dim"].integer(1, limits::kHeads));
  return model;
}

Model with_attention_bias(Section& config, Model model) {
  model.qkv_bias = model.out_bias = is_on(config["attention_bias"]);
  return model;
}

Model read_llama(Section& config) {
  Model model = with_attention_bias(config, read_mistral(config));
  model.mlp_bias = is_on(config["mlp_bias"]);
  return model;
}

Model read_mixtral(Section& config) {
  Model model = read_mistral(config);
  model.experts.count =
      size_of(either(config, "num_experts", "num_local_experts"), limits::kExperts);
  model.experts.top_k = size_of(config["num_experts_per_tok"], limits::kExperts);
  return model;
}

Model read_qwen2(Section& config) {
  Model model = read_mistral(config);
  model.qkv_bias = true;
  return model;
}

Model read_qwen3(Section& config) {
  Model model = with_attention_bias(config, read_mistral(config));
  model.qk_norm = true;
  return model;
}

Experts read_experts(Section& config, std::string_view count) {
  return {
      .count = either(config, "num_local_experts", count).integer(0, limits::kExperts).value_or(0),
      .top_k = size_of(config["num_experts_per_tok"], limits::kExperts),
      .ffn = size_of(config["moe_intermediate_size"], limits::kFfn),
      .normalize = is_on(config["norm_topk_prob"])};
}

Model read_qwen3_moe(Section& config) {
  Model model = read_qwen3(config);
  model.experts = read_experts(config, "num_experts");
  for (const Field& item : config["mlp_only_layers"].list().value_or(std::vector<Field>{})) {
    model.dense_layers.push_back(item.integer(0, limits::kLayers).value_or(0));
  }
  const int64_t step = config["decoder_sparse_step"].integer(1, limits::kLayers).value_or(1);
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if ((layer + 1) % step != 0) model.dense_layers.push_back(layer);
  }
  return model;
}

Model read_gemma2(Section& config) {
  Model model = with_attention_bias(config, read_mistral(config));
  model.post_norms = true;
  return model;
}

Model read_deepseek_v3(Section& config) {
  Model model = read_decoder(config, Family::llama);
  // The file's `head_dim` is only the rotated part.
  const LatentAttention latent{config["q_lora_rank"].integer(0, limits::kHidden).value_or(0),
                               size_of(config["kv_lora_rank"], limits::kHidden),
                               size_of(config["qk_rope_head_dim"], limits::kHeads),
                               size_of(config["v_head_dim"], limits::kHeads)};
  model.head_dim = size_of(config["qk_nope_head_dim"], limits::kHeads) + latent.rope_dim;
  model.latent_attention = latent;
  if (is_on(config["attention_bias"])) {
    refuse_part(config["attention_bias"], "biases in latent attention");
  }

  Experts& experts = model.experts = read_experts(config, "n_routed_experts");
  experts.biased = true;
  assign(experts.scoring, config["scoring_func"].choice(kNames<Scoring>));
  assign(experts.shared, config["n_shared_experts"].integer(0, limits::kExperts));
  assign(experts.scale, config["routed_scaling_factor"].number(1e-6, 1e6));
  assign(experts.groups, config["n_group"].integer(1, limits::kExperts));
  assign(experts.top_groups, config["topk_group"].integer(1, limits::kExperts));
  const int64_t leading = config["first_k_dense_replace"].integer(0, limits::kLayers).value_or(0);
  const int64_t step = config["moe_layer_freq"].integer(1, limits::kLayers).value_or(1);
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    if (layer < leading || layer % step != 0) model.dense_layers.push_back(layer);
  }
  return model;
}

Model read_gpt2(Section& config) {
  Model model = defaults_of(Family::gpt);
  model.layers = size_of(either(config, "num_hidden_layers", "n_layer"), limits::kLayers);
  model.hidden = size_of(either(config, "hidden_size", "n_embd"), limits::kHidden);
  model.heads = size_of(either(config, "num_attention_heads", "n_head"), limits::kHeads);
  model.ffn = config["n_inner"].integer(1, limits::kFfn).value_or(4 * model.hidden);
  model.vocab = size_of(config["vocab_size"], limits::kVocab);
  model.positions =
      size_of(either(config, "max_position_embeddings", "n_positions"), limits::kSeqLen);
  assign(model.tied_embeddings, config["tie_word_embeddings"].boolean());
  assign(model.norm_eps, config["layer_norm_epsilon"].number(1e-30, 1));
  if (is_on(config["add_cross_attention"])) {
    refuse_part(config["add_cross_attention"], "attention to an encoder");
  }
  return model;
}

Model read_gpt_neox(Section& config) {
  Model model = with_attention_bias(config, read_decoder(config, Family::gpt));
  model.rotary = true;
  model.parallel_residual = is_on(config["use_parallel_residual"]);
  return model;
}

/// What both spellings of Wan have in common.
Model read_wan(Section& config, std::string_view inputs, std::string_view outputs) {
  Model model = defaults_of(Family::wan);
  Diffusion& diffusion = model.diffusion;
  model.layers = size_of(config["num_layers"], limits::kLayers);
  model.ffn = size_of(config["ffn_dim"], limits::kFfn);
  assign(model.norm_eps, config["eps"].number(1e-30, 1));
  assign(diffusion.channels, config[inputs].integer(1, limits::kChannels));
  assign(diffusion.text_dim, config["text_dim"].integer(1, limits::kHidden));
  assign(diffusion.text_len, config["text_len"].integer(1, limits::kSeqLen));
  assign(diffusion.freq_dim, config["freq_dim"].integer(2, limits::kHidden));
  assign(diffusion.patch, read_extent(config["patch_size"], limits::kPatch));
  // A transformer's config does not name its VAE, but only Wan2.2's has 48 channels.
  if (diffusion.channels == 48) diffusion.vae_stride = {4, 16, 16};

  const auto predicted = config[outputs].integer(1, limits::kChannels);
  if (predicted.value_or(diffusion.channels) != diffusion.channels) {
    refuse_part(config[inputs], "input channels that are not predicted, as in image-to-video");
  }
  for (const auto key : names("qk_norm", "cross_attn_norm")) {
    if (!config[key] || config[key].is_off()) refuse_part(config[key], "a Wan without that norm");
  }
  return model;
}

Model read_native_wan(Section& config) {
  Model model = read_wan(config, "in_dim", "out_dim");
  model.hidden = size_of(config["dim"], limits::kHidden);
  model.heads = size_of(config["num_heads"], limits::kHeads);
  if (const auto task = config["model_type"].text(); task && task != "t2v" && task != "ti2v") {
    refuse_part(config["model_type"], fmt::format("Wan's {} variant", quote(*task)));
  }
  return model;
}

Model read_diffusers_wan(Section& config) {
  Model model = read_wan(config, "in_channels", "out_channels");
  model.heads = size_of(config["num_attention_heads"], limits::kHeads);
  model.hidden =
      model.heads * size_of(config["attention_head_dim"], limits::kHidden / limits::kHeads);
  if (const Field image = either(config, "image_dim", "added_kv_proj_dim")) {
    refuse_part(image, "attention to an image");
  }
  return model;
}

// The defaults are those of transformers 5.9, diffusers 0.35 and Wan-Video/Wan2.1.
constexpr std::string_view kQwen2Vl = R"({
  num_hidden_layers: 80, hidden_size: 8192, num_attention_heads: 64, num_key_value_heads: 8,
  intermediate_size: 29568, vocab_size: 152064, rope_theta: 1e6, use_sliding_window: false})";

constexpr auto kTypes = std::to_array<ConfigType>({
    {"llama", read_llama, "LlamaForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, intermediate_size: 11008,
       vocab_size: 32000, rms_norm_eps: 1e-6})"},
    {"mistral", read_mistral, "MistralForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8,
       intermediate_size: 14336, vocab_size: 32000, rms_norm_eps: 1e-6, sliding_window: 4096})"},
    {"mixtral", read_mixtral, "MixtralForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 8,
       intermediate_size: 14336, vocab_size: 32000, rope_theta: 1e6, num_local_experts: 8,
       num_experts_per_tok: 2})"},
    {"qwen2", read_qwen2, "Qwen2ForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32,
       intermediate_size: 22016, vocab_size: 151936, rms_norm_eps: 1e-6, sliding_window: 4096,
       use_sliding_window: false})"},
    {"qwen3", read_qwen3, "Qwen3ForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32,
       head_dim: 128, intermediate_size: 22016, vocab_size: 151936, rms_norm_eps: 1e-6,
       sliding_window: 4096, use_sliding_window: false})"},
    {"qwen3_moe", read_qwen3_moe, "Qwen3MoeForCausalLM", R"({
       num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 32, num_key_value_heads: 4,
       intermediate_size: 6144, vocab_size: 151936, rms_norm_eps: 1e-6, sliding_window: 4096,
       use_sliding_window: false, num_experts: 128, num_experts_per_tok: 8,
       moe_intermediate_size: 768})"},
    {"gemma2", read_gemma2, "Gemma2ForCausalLM", R"({
       num_hidden_layers: 26, hidden_size: 2304, num_attention_heads: 8, num_key_value_heads: 4,
       head_dim: 256, intermediate_size: 9216, vocab_size: 256000, rms_norm_eps: 1e-6,
       tie_word_embeddings: true, hidden_activation: gelu_pytorch_tanh, sliding_window: 4096,
       query_pre_attn_scalar: 256, attn_logit_softcapping: 50, final_logit_softcapping: 30})"},
    // Its fused matrices are Mistral's, stacked.
    {"phi3", read_mistral, "Phi3ForCausalLM", R"({
       num_hidden_layers: 32, hidden_size: 3072, num_attention_heads: 32, intermediate_size: 8192,
       vocab_size: 32064})"},
    {"deepseek_v3", read_deepseek_v3, "DeepseekV3ForCausalLM", R"({
       num_hidden_layers: 61, hidden_size: 7168, num_attention_heads: 128, intermediate_size: 18432,
       vocab_size: 129280, rms_norm_eps: 1e-6, q_lora_rank: 1536, kv_lora_rank: 512,
       qk_nope_head_dim: 128, qk_rope_head_dim: 64, v_head_dim: 128, n_routed_experts: 256,
       num_experts_per_tok: 8, moe_intermediate_size: 2048, n_shared_experts: 1, n_group: 8,
       topk_group: 4, norm_topk_prob: true, routed_scaling_factor: 2.5, scoring_func: sigmoid,
       first_k_dense_replace: 3})"},
    {"gpt2", read_gpt2, "GPT2LMHeadModel", R"({
       n_layer: 12, n_embd: 768, n_head: 12, vocab_size: 50257, n_positions: 1024, attn_pdrop: 0.1,
       resid_pdrop: 0.1, embd_pdrop: 0.1})"},
    {"gpt_neox", read_gpt_neox, "GPTNeoXForCausalLM", R"({
       num_hidden_layers: 44, hidden_size: 6144, num_attention_heads: 64, intermediate_size: 24576,
       vocab_size: 50432, attention_bias: true, use_parallel_residual: true, rotary_pct: 0.25,
       hidden_act: gelu})"},

    // The text models of Qwen-VL. Older files have no `text_config`, but these keys at the top.
    {"qwen2_vl", read_qwen2, "", kQwen2Vl},
    {"qwen2_vl_text", read_qwen2, "", kQwen2Vl},
    {"qwen2_5_vl", read_qwen2, "", kQwen2Vl},
    {"qwen2_5_vl_text", read_qwen2, "", kQwen2Vl},
    {"qwen3_vl_text", read_qwen3, "", R"({
       num_hidden_layers: 32, hidden_size: 4096, num_attention_heads: 32, num_key_value_heads: 32,
       head_dim: 128, intermediate_size: 22016, vocab_size: 151936, rms_norm_eps: 1e-6,
       rope_theta: 5e5})"},
    {"qwen3_vl_moe_text", read_qwen3_moe, "", R"({
       num_hidden_layers: 24, hidden_size: 2048, num_attention_heads: 16, num_key_value_heads: 16,
       intermediate_size: 5632, vocab_size: 151936, rms_norm_eps: 1e-6, rope_theta: 5e5,
       num_experts: 60, num_experts_per_tok: 4, moe_intermediate_size: 1408, norm_topk_prob: true})"},

    {"WanModel", read_native_wan, "", R"({
       num_layers: 32, dim: 2048, num_heads: 16, ffn_dim: 8192, out_dim: 16, qk_norm: true,
       cross_attn_norm: true})"},
    {"WanTransformer3DModel", read_diffusers_wan, "", R"({
       num_layers: 40, num_attention_heads: 40, attention_head_dim: 128, ffn_dim: 13824,
       out_channels: 16, qk_norm: true, cross_attn_norm: true})"},
});

}  // namespace

std::span<const ConfigType> config_types() { return kTypes; }

}  // namespace meshwright
