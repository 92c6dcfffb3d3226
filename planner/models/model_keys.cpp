#include "planner/models/model_keys.h"

#include <nlohmann/json.hpp>

namespace meshwright {
namespace {

using Json = nlohmann::ordered_json;
using Families = EnumTable<Family, bool>;

constexpr Families kLlama{{true, false, false, false}};
constexpr Families kGpt{{false, true, false, false}};
constexpr Families kMagi2{{false, false, false, true}};
constexpr Families kLanguage{{true, true, false, false}};
constexpr Families kDiffusion{{false, false, true, true}};
constexpr Families kAllButWan{{true, true, false, true}};

constexpr auto kOptionalKeys = std::to_array<ModelKey>({
    {"vocab", kLanguage},
    {"tied_embeddings", kLanguage},
    {"qk_norm", kLanguage},
    {"qkv_bias", kLanguage},
    {"out_bias", kLanguage},
    {"mlp_bias", kLanguage},
    {"rope_theta", kLanguage},
    {"rope_scaling", kLanguage},
    {"post_norms", kLlama},
    {"latent_attention", kLlama},
    {"positions", kGpt},
    {"rotary", kGpt},
    {"parallel_residual", kGpt},
    {"experts", kAllButWan},
    {"top_k", kAllButWan, true},
    {"expert_ffn", kAllButWan, true},
    {"shared_experts", kAllButWan, true},
    {"routing", kAllButWan, true},
    {"dense_layers", kAllButWan, true},
    {"expert_heads", kMagi2, true},
    {"channels", kDiffusion},
    {"text_dim", kDiffusion},
    {"text_len", kDiffusion},
    {"patch", kDiffusion},
    {"vae_stride", kDiffusion},
    {"freq_dim", kDiffusion},
    {"audio_dim", kMagi2},
    {"audio_len", kMagi2},
    {"streams", kMagi2},
    {"modal_layers", kMagi2},
});

Json expert_keys(const Experts& experts) {
  return {{"experts", experts.count},
          {"top_k", experts.top_k},
          {"expert_ffn", experts.ffn},
          {"shared_experts", experts.shared},
          {"expert_heads", experts.heads},
          {"routing",
           {{"scoring", name_of(experts.scoring)},
            {"normalize", experts.normalize},
            {"scale", experts.scale},
            {"biased", experts.biased},
            {"groups", experts.groups},
            {"top_groups", experts.top_groups}}}};
}

Json diffusion_keys(const Diffusion& diffusion) {
  return {{"channels", diffusion.channels},   {"text_dim", diffusion.text_dim},
          {"audio_dim", diffusion.audio_dim}, {"freq_dim", diffusion.freq_dim},
          {"patch", diffusion.patch},         {"vae_stride", diffusion.vae_stride},
          {"text_len", diffusion.text_len},   {"audio_len", diffusion.audio_len},
          {"streams", diffusion.streams}};
}

}  // namespace

std::span<const ModelKey> optional_model_keys() { return kOptionalKeys; }

Json model_keys(const Model& model) {
  Json keys{{"name", model.name},
            {"family", name_of(model.family)},
            {"layers", model.layers},
            {"hidden", model.hidden},
            {"heads", model.heads},
            {"kv_heads", model.kv_heads},
            {"head_dim", model.head_dim},
            {"ffn", model.ffn},
            {"vocab", model.vocab},
            {"tied_embeddings", model.tied_embeddings},
            {"qk_norm", model.qk_norm},
            {"qkv_bias", model.qkv_bias},
            {"out_bias", model.out_bias},
            {"mlp_bias", model.mlp_bias},
            {"post_norms", model.post_norms},
            {"rotary", model.rotary},
            {"parallel_residual", model.parallel_residual},
            {"norm_eps", model.norm_eps},
            {"dense_layers", model.dense_layers},
            {"modal_layers", model.modal_layers}};
  if (model.positions > 0) keys["positions"] = model.positions;
  if (model.family == Family::llama || model.rotary) keys["rope_theta"] = model.rope.theta;
  if (model.rope.scaling) keys["rope_scaling"] = rope_scaling_keys(*model.rope.scaling);
  if (const auto& latent = model.latent_attention) {
    keys["latent_attention"] = {{"q_rank", latent->q_rank},
                                {"kv_rank", latent->kv_rank},
                                {"rope_dim", latent->rope_dim},
                                {"value_dim", latent->value_dim}};
  }
  keys.update(expert_keys(model.experts));
  keys.update(diffusion_keys(model.diffusion));
  for (const ModelKey& key : kOptionalKeys) {
    if (!key.applies_to(model)) keys.erase(std::string(key.name));
  }
  return keys;
}

Json rope_scaling_keys(const RopeScaling& scaling) {
  return {{"factor", scaling.factor},
          {"low_freq_factor", scaling.low_freq_factor},
          {"high_freq_factor", scaling.high_freq_factor},
          {"original_max_position_embeddings", scaling.original_max_position_embeddings}};
}

}  // namespace meshwright
