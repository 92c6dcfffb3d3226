#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "planner/base/limits.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

/// A list of layers, in which -1 is the last; or the number of leading ones.
std::optional<std::vector<int64_t>> read_layers(const Field& field, const Model& model) {
  const int64_t depth = model.layers > 0 ? model.layers : limits::kLayers;
  std::vector<int64_t> layers;
  if (field.is_list()) {
    for (const Field& item : field.list().value_or(std::vector<Field>{})) {
      if (const auto layer = item.integer(-depth, depth - 1)) layers.push_back(*layer);
    }
    return layers;
  }
  const auto leading = field.integer(0, depth);
  if (!leading) return std::nullopt;
  layers.resize(*leading);
  std::iota(layers.begin(), layers.end(), 0);
  return layers;
}

void read_positions(Section& section, Model& model) {
  assign(model.rotary, section["rotary"].boolean());
  assign(model.positions, section["positions"].integer(1, limits::kSeqLen));
  assign(model.rope.theta, section["rope_theta"].number(1, 1e30));
  if (const Field field = section["rope_scaling"]) {
    Section scaling(field);
    model.rope.scaling = read_rope_scaling(scaling);
    std::ignore = scaling["rope_type"].choice(names("llama3"));
    scaling.reject_unknown_keys();
  }

  if (model.family != Family::gpt) return;
  if (model.rotary) model.positions = 0;
  for (const auto key : names("positions", "rope_theta", "rope_scaling")) {
    if (!section[key] || (key == "positions") != model.rotary) continue;
    section[key].reject("input.value",
                        fmt::format("`{}` is set, but the positions are {}", section[key].key(),
                                    model.rotary ? "rotary" : "learned"),
                        fmt::format("remove it, or write `rotary: {}`", !model.rotary));
  }
}

void read_latent_attention(const Field& field, std::optional<LatentAttention>& attention) {
  if (field.is_off()) attention.reset();
  if (!field || field.is_off()) return;
  Section section(field);
  const bool has_base = attention.has_value();
  const auto size = [&](std::string_view key, std::string_view example, int64_t most) {
    return (has_base ? section[key] : section.required(key, example)).integer(1, most);
  };
  LatentAttention latent = attention.value_or(LatentAttention{});
  assign(latent.q_rank, section["q_rank"].integer(0, limits::kHidden));
  assign(latent.kv_rank, size("kv_rank", "512", limits::kHidden));
  assign(latent.rope_dim, size("rope_dim", "64", limits::kHeads));
  assign(latent.value_dim, size("value_dim", "128", limits::kHeads));
  section.reject_unknown_keys();
  attention = latent;
}

void read_experts(Section& section, Experts& experts) {
  const bool has_base = experts.count > 0;
  assign(experts.count, section["experts"].integer(0, limits::kExperts));
  const bool is_new = experts.count > 0 && !has_base;
  assign(experts.top_k,
         (is_new ? section.required("top_k", "2") : section["top_k"]).integer(1, limits::kExperts));
  assign(experts.ffn, section["expert_ffn"].integer(1, limits::kFfn));
  assign(experts.shared, section["shared_experts"].integer(0, limits::kExperts));
  assign(experts.heads, section["expert_heads"].integer(1, limits::kHeads));

  Section routing(section["routing"]);
  assign(experts.scoring, routing["scoring"].choice(kNames<Scoring>));
  assign(experts.normalize, routing["normalize"].boolean());
  assign(experts.scale, routing["scale"].number(1e-6, 1e6));
  assign(experts.biased, routing["biased"].boolean());
  assign(experts.groups, routing["groups"].integer(1, limits::kExperts));
  if (experts.groups == 1) experts.top_groups = 1;
  assign(experts.top_groups, routing["top_groups"].integer(1, limits::kExperts));
  routing.reject_unknown_keys();
}

void read_diffusion(Section& section, Diffusion& diffusion) {
  assign(diffusion.channels, section["channels"].integer(1, limits::kChannels));
  assign(diffusion.text_dim, section["text_dim"].integer(1, limits::kHidden));
  assign(diffusion.audio_dim, section["audio_dim"].integer(1, limits::kHidden));
  assign(diffusion.freq_dim, section["freq_dim"].integer(2, limits::kHidden));
  assign(diffusion.patch, read_extent(section["patch"], limits::kPatch));
  assign(diffusion.vae_stride, read_extent(section["vae_stride"], limits::kPatch));
  assign(diffusion.text_len, section["text_len"].integer(1, limits::kSeqLen));
  assign(diffusion.audio_len, section["audio_len"].integer(0, limits::kSeqLen));
  assign(diffusion.streams, section["streams"].integer(1, limits::kPatch));
}

}  // namespace

Model defaults_of(Family family) {
  Model model{.name = std::string(name_of(family)), .family = family};
  if (family == Family::gpt) {
    model.tied_embeddings = model.qkv_bias = model.out_bias = model.mlp_bias = true;
  } else if (family == Family::wan) {
    // Wan2.1, whose two sizes share these.
    model.norm_eps = 1e-6;
    model.diffusion = {.channels = 16,
                       .text_dim = 4096,
                       .freq_dim = 256,
                       .patch = {1, 2, 2},
                       .vae_stride = {4, 8, 8},
                       .text_len = 512};
  } else if (family == Family::magi2) {
    // The audio is that of a clip of ten seconds. Prompts are not padded, so their length is a
    // guess.
    model.norm_eps = 1e-6;
    model.experts = {.shared = 1, .scoring = Scoring::sigmoid, .scale = 4.9};
    model.diffusion = {.channels = 48,
                       .text_dim = 5120,
                       .audio_dim = 64,
                       .freq_dim = 256,
                       .vae_stride = {8, 16, 16},
                       .text_len = 512,
                       .audio_len = 250,
                       .streams = 4};
  }
  return model;
}

void read_model_keys(Section& section, bool has_base, Model& model) {
  const auto size = [&](std::string_view key, std::string_view example, int64_t most) {
    const bool optional = has_base || (key == "vocab" && model.is_diffusion());
    return (optional ? section[key] : section.required(key, example)).integer(1, most);
  };
  assign(model.name, section["name"].text());
  assign(model.layers, size("layers", "32", limits::kLayers));
  assign(model.hidden, size("hidden", "4096", limits::kHidden));
  assign(model.heads, size("heads", "32", limits::kHeads));
  assign(model.kv_heads, section["kv_heads"].integer(1, limits::kHeads));
  assign(model.head_dim, section["head_dim"].integer(1, limits::kHeads));
  assign(model.ffn, size("ffn", "14336", limits::kFfn));
  assign(model.vocab, size("vocab", "128256", limits::kVocab));
  assign(model.tied_embeddings, section["tied_embeddings"].boolean());
  assign(model.qk_norm, section["qk_norm"].boolean());
  assign(model.qkv_bias, section["qkv_bias"].boolean());
  assign(model.out_bias, section["out_bias"].boolean());
  assign(model.mlp_bias, section["mlp_bias"].boolean());
  assign(model.post_norms, section["post_norms"].boolean());
  assign(model.parallel_residual, section["parallel_residual"].boolean());
  assign(model.norm_eps, section["norm_eps"].number(1e-30, 1));
  assign(model.dense_layers, read_layers(section["dense_layers"], model));
  assign(model.modal_layers, read_layers(section["modal_layers"], model));
  read_positions(section, model);
  read_latent_attention(section["latent_attention"], model.latent_attention);
  read_experts(section, model.experts);
  read_diffusion(section, model.diffusion);
  section.reject_unknown_keys();
}

std::optional<Extent> read_extent(const Field& field, int64_t most) {
  const auto items = field.list();
  if (!items) return std::nullopt;
  Extent extent{};
  if (items->size() != extent.size()) {
    field.reject(
        "input.value",
        fmt::format("`{}` has {}, not 3", field.key(), format_count(std::ssize(*items), "number")),
        "write `[frames, height, width]`");
    return std::nullopt;
  }
  for (size_t i = 0; i < extent.size(); ++i) assign(extent[i], (*items)[i].integer(1, most));
  if (std::ranges::min(extent) == 0) return std::nullopt;
  return extent;
}

RopeScaling read_rope_scaling(Section& section) {
  RopeScaling scaling;
  assign(scaling.factor, section.required("factor", "8").number(1e-3, 1e9));
  assign(scaling.low_freq_factor, section["low_freq_factor"].number(1e-3, 1e9));
  assign(scaling.high_freq_factor, section["high_freq_factor"].number(1e-3, 1e9));
  assign(scaling.original_max_position_embeddings,
         section["original_max_position_embeddings"].integer(1, limits::kSeqLen));
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    const Field high = section["high_freq_factor"];
    high.reject("input.value",
                fmt::format("`{}` is {:g}, which leaves no band of frequencies to blend",
                            high.key(), scaling.high_freq_factor),
                fmt::format("make it larger than `low_freq_factor`, which is {:g}",
                            scaling.low_freq_factor));
  }
  return scaling;
}

}  // namespace meshwright
