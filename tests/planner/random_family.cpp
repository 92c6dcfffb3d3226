#include "tests/planner/random_family.h"

#include <array>
#include <cstdint>
#include <string>

namespace meshwright {
namespace {

using Keys = nlohmann::ordered_json;

void add_window(const RandomJob& job, const char* key = "sliding_window") {
  job.model[key] = 1 + job.dice.below(6);
  job.model["global_every"] = job.dice.one_of({0, 2, 3});
}

void add_further_tokens(const RandomJob& job) {
  if (!job.workload.contains("kind")) job.model["mtp_layers"] = job.dice.one_of({0, 0, 1, 2});
}

void as_long_context_llama(const RandomJob& job) {
  add_window(job);
  add_further_tokens(job);
  job.model["rope_scaling"] = {{"rope_type", job.dice.one_of({"yarn", "linear"})}, {"factor", 4}};
  job.model["rotary_fraction"] = job.dice.one_of({0.5, 1.0});
}

void as_gemma(const RandomJob& job) {
  add_window(job);
  job.model.update({{"family", "gemma"},
                    {"query_scalar", 3},
                    {"score_soft_cap", 2},
                    {"logit_soft_cap", 3},
                    {"local_rope_theta", 20}});
}

void as_gpt_oss(const RandomJob& job) {
  add_window(job);
  job.model["family"] = "gpt_oss";
  job.model.erase("dense_layers");
}

void as_llama4(const RandomJob& job) {
  add_window(job, "attention_chunk");
  job.model.update({{"family", "llama4"}, {"temperature_period", 2}});
}

void as_glm4_moe(const RandomJob& job) {
  add_further_tokens(job);
  job.model.update({{"family", "glm4_moe"}, {"qkv_bias", true}});
}

void as_minimax_m2(const RandomJob& job) {
  job.model.update({{"family", "minimax_m2"}, {"qk_norm", true}});
}

void as_hybrid(const RandomJob& job, std::string_view family) {
  job.model["family"] = family;
  job.model["conv_kernel"] = job.dice.one_of({2, 4});
  job.model.erase("qk_norm");
  if (job.model.erase("shared_experts") > 0) job.model["shared_ffn"] = 3 * job.layout.tp();
}

void as_qwen3_next(const RandomJob& job) {
  as_hybrid(job, "qwen3_next");
  const int64_t key_heads = job.layout.tp() * job.layout.sp();
  job.model.update({{"global_every", job.dice.one_of({2, 3})},
                    {"rotary_fraction", 0.5},
                    {"linear_key_heads", key_heads},
                    {"linear_value_heads", key_heads * job.dice.one_of({1, 2})},
                    {"linear_key_dim", 6},
                    {"linear_value_dim", 5}});
}

void as_nemotron_h(const RandomJob& job) {
  as_hybrid(job, "nemotron_h");
  const bool routes = job.model.erase("dense_layers") > 0;
  std::string pattern(job.model["layers"].get<size_t>(), 'M');
  for (char& letter : pattern) letter = job.dice.one_of({'M', 'M', '*', '-'});
  if (routes) pattern[job.dice.below(std::ssize(pattern))] = 'E';
  const int64_t heads = job.layout.tp() * job.layout.sp();
  job.model.update({{"pattern", pattern},
                    {"mamba_heads", 2 * heads},
                    {"mamba_groups", job.dice.one_of({job.layout.tp(), heads})},
                    {"state_size", 3},
                    {"mamba_head_dim", 2}});
}

void add_encoder(const RandomJob& job, const char* part, const char* family, const Keys& keys) {
  const int64_t tp = job.layout.tp();
  job.model[part] = {
      {"family", family}, {"layers", 2}, {"hidden", 4 * tp}, {"heads", tp}, {"ffn", 3 * tp}};
  job.model[part].update(keys);
  if (job.dice.below(3) == 0) job.workload["frozen"] = {part};
}

void with_qwen3_vl(const RandomJob& job) {
  // What it adds to the first layer must be on the first stage.
  const bool is_deep = job.layout.stage_layers.front() > 0 && job.dice.flip();
  add_encoder(job, "vision", "qwen3_vl",
              {{"patch", 2},
               {"positions", 9},
               {"rope_sections", {1, 1, 0}},
               {"deepstack_layers", is_deep ? 1 : 0}});
  job.workload["image"] = {{"height", 4}, {"width", 8}};
}

void with_voxtral(const RandomJob& job) {
  add_encoder(job, "audio", "voxtral", {{"mel_bins", 3}, {"positions", 4}, {"merge", 2}});
  job.workload["audio_seconds"] = 0.08;
}

void with_fastconformer(const RandomJob& job) {
  add_encoder(
      job, "audio", "fastconformer",
      {{"mel_bins", 8}, {"subsampling", 4}, {"subsampling_channels", 2}, {"conv_kernel", 3}});
  job.workload["audio_seconds"] = 0.07;
}

void as_wan_from_an_image(const RandomJob& job) {
  job.model.update({{"condition_channels", 3},
                    {"image_dim", job.dice.one_of({0, 7})},
                    {"image_len", 2},
                    {"expand_timesteps", job.dice.flip()}});
}

void as_joint_transformer(const RandomJob& job, std::string_view family) {
  job.model.update({{"family", family}, {"rope_axes", {2, 2, 2}}, {"channels", 4}});
  job.model.erase("ffn");
  job.model.erase("freq_dim");
  job.workload["text_len"] = job.dice.one_of<int64_t>({3, 5, job.layout.sp()});
  if (family != "qwen_image") {
    job.model["double_layers"] = job.dice.below(job.model["layers"].get<int64_t>() + 1);
    job.model["pooled_dim"] = 3;
  }
  if (family == "hunyuan_video") return;
  const auto [frames, rows, columns] = job.workload["latent"].get<std::array<int64_t, 3>>();
  job.workload["latent"] = {1, frames * rows / 2, columns / 2};
}

void as_flux(const RandomJob& job) { as_joint_transformer(job, "flux"); }
void as_qwen_image(const RandomJob& job) { as_joint_transformer(job, "qwen_image"); }
void as_hunyuan_video(const RandomJob& job) { as_joint_transformer(job, "hunyuan_video"); }

constexpr auto kRandomFamilies = std::to_array<RandomFamily>({
    {"llama", "llama", as_long_context_llama},
    {"gemma", "llama", as_gemma},
    {"gpt_oss", "llama", as_gpt_oss, true},
    {"llama4", "llama", as_llama4, true},
    {"glm4_moe", "llama", as_glm4_moe, true},
    {"minimax_m2", "llama", as_minimax_m2, true},
    {"qwen3_next", "llama", as_qwen3_next},
    {"nemotron_h", "llama", as_nemotron_h},
    {"qwen3_vl", "llama", with_qwen3_vl},
    {"voxtral", "llama", with_voxtral},
    {"fastconformer", "llama", with_fastconformer},
    {"wan", "wan", as_wan_from_an_image},
    {"flux", "wan", as_flux, false, true},
    {"qwen_image", "wan", as_qwen_image, false, true},
    {"hunyuan_video", "wan", as_hunyuan_video, false, true},
});

}  // namespace

std::span<const RandomFamily> random_families() { return kRandomFamilies; }

}  // namespace meshwright
