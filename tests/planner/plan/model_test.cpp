#include "planner/nn/model.h"

#include <catch2/catch_test_macros.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/presets.h"
#include "planner/models/family.h"
#include "planner/plan/divisibility.h"
#include "planner/plan/plan.h"
#include "tests/planner/fixtures.h"

namespace meshwright {
namespace {

using Layers = std::vector<int64_t>;

Plan plan_with(std::string_view model, std::string_view workload = "") {
  return parse_plan(fmt::format("model: {}\nworkload: {{{}}}", model, workload));
}

Model model_of(std::string_view model) { return plan_with(model).model.value(); }
nlohmann::ordered_json keys_of(std::string_view model) { return model_keys(model_of(model)); }

TEST_CASE("a written model reads back as the same model") {
  Strings models{"{from: gpt3-175b, rotary: true, rope_theta: 77, parallel_residual: true}",
                 "{from: gpt3-175b, qkv_bias: false, tied_embeddings: false, experts: 4, top_k: 1}",
                 "{from: llama3-8b, post_norms: true, out_bias: true, rope_scaling: {factor: 8}}",
                 "{from: deepseek-v3, latent_attention: {q_rank: 0}, routing: {normalize: off}}",
                 "{from: magi2, experts: 0}"};
  for (const Preset& preset : model_presets()) models.emplace_back(preset.name);
  for (const std::string& text : models) {
    CAPTURE(text);
    CHECK(keys_of(keys_of(text).dump()) == keys_of(text));
  }
}

TEST_CASE("a model's sizes and kinds of layer follow an override") {
  CHECK(model_of("magi2").backbone().dense_layers == Layers{0, 1, 38, 39});
  CHECK(keys_of("{from: magi2, layers: 6}")["modal_layers"].get<Layers>() == Layers{0, 1, 4, 5});
  CHECK(model_of("{from: magi2, layers: 1}").backbone().dense_layers == Layers{0});
  CHECK(model_of("{from: deepseek-v3, layers: 2}").backbone().dense_layers == Layers{0, 1});
  CHECK(model_of("{from: deepseek-v3, experts: 0}").backbone().experts == Experts{});
  CHECK(model_of("{from: mixtral-8x7b, ffn: 64}").backbone().experts.ffn == 64);
}

TEST_CASE("a diffusion model's tokens come from its video, its latent or their number") {
  const auto tokens = [](std::string_view model, std::string_view keys) {
    return plan_with(model, keys).workload.seq_len;
  };
  CHECK(tokens("wan2.1-14b", "video: {frames: 81, height: 480, width: 832}") == 32'760);
  CHECK(tokens("wan2.1-14b", "video: {frames: 81, height: 720, width: 1280}") == 75'600);
  CHECK(tokens("wan-tiny", "latent: [4, 8, 8], seq_len: 64") == 64);
  CHECK(tokens("magi2-tiny", "latent: [2, 1, 3], audio_len: 5, text_len: 3") == 14);
  CHECK(plan_with("wan-tiny", "seq_len: 24").workload.latent == Extent{2, 6, 8});
  CHECK(plan_with("wan-tiny", "seq_len: 7").workload.latent == Extent{1, 2, 14});
  CHECK(rules_of(plan_with("wan-tiny", "video: {frames: 8, height: 16, width: 16}").warnings) ==
        Strings{"shape.frames"});
}

TEST_CASE("a joint prompt of any length goes with sp, and is never split over tp") {
  const auto keys_at_fault = [](std::string_view workload, int64_t ulysses, int64_t tp) {
    const Plan plan = plan_with("flux.1-dev", workload);
    Layout layout;
    layout.degrees[Axis::ulysses] = ulysses;
    layout.degrees[Axis::tp] = tp;
    layout.tp_sequence_parallel = true;
    layout.sp_mode = SpMode::pad;
    Diagnostics faults;
    check_tokens_divide(plan.model, plan.workload, layout, faults);
    Strings keys;
    for (const Diagnostic& fault : faults) keys.push_back(fault.key);
    return keys;
  };
  CHECK(keys_at_fault("seq_len: 63", 4, 1).empty());
  CHECK(keys_at_fault("seq_len: 64, text_len: 6", 4, 1).empty());
  CHECK(keys_at_fault("seq_len: 64", 4, 2) == Strings{"layout.tp_sequence_parallel"});
  CHECK(keys_at_fault("seq_len: 5", 4, 1).empty());
}

TEST_CASE("a model's adapters are named as its checkpoint names the modules") {
  const auto targets = [](std::string_view model, std::string_view written) {
    const Plan plan = plan_with(model, fmt::format("lora: {{rank: 8, targets: {}}}", written));
    return plan.workload.lora.value().targets;
  };
  CHECK(targets("llama3-8b", "[self_attn.q_proj]") == Strings{"self_attn.q_proj"});
  CHECK(targets("llama3-8b", "all-linear").empty());
  CHECK(targets("gpt3-175b", "attn.c_attn") == Strings{"q_proj", "k_proj", "v_proj"});
  CHECK(targets("mixtral-8x7b", "w2") == Strings{"experts.down_proj"});
}

TEST_CASE("a model's table of positions covers the sequence") {
  CHECK(model_keys(plan_with("gpt3-175b", "seq_len: 512").model.value())["positions"] == 2048);
  const Plan longer = plan_with("gpt3-175b", "seq_len: 4096");
  CHECK(model_keys(longer.model.value())["positions"] == 4096);
  CHECK(rules_of(longer.warnings) == Strings{"shape.positions"});
}

}  // namespace
}  // namespace meshwright
