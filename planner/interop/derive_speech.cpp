// A recipe of NeMo's SALM names a language model, an encoder, and what it freezes of both.

#include <algorithm>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "planner/interop/facts.h"
#include "planner/interop/reading.h"

namespace meshwright::interop {
namespace {

/// A recipe's data are utterances of any length.
constexpr int kUsualAudioSeconds = 30;

void object_to(Reading& reading, const char* setting, int line, std::string message,
               std::string help) {
  reading.unsupported.push_back({{.rule = "input.unsupported",
                                  .message = std::move(message),
                                  .help = std::move(help),
                                  .line = line},
                                 {},
                                 setting});
}

void derive_encoder(Reading& reading) {
  Facts& facts = reading.facts;
  const auto widen = [&](const char* width, const char* factor, const char* hidden) {
    const std::vector<std::string> factors{factor, hidden};
    if (const auto product = product_of(facts, factors)) facts[width] = *product;
  };
  widen("job.audio.ffn", "job.audio_expansion", "job.audio.hidden");
  widen("job.audio.adapter_ffn", "job.adapter_expansion", "job.audio.adapter_hidden");
  if (facts.value("job.audio.subsampling_channels", Facts()) == -1) {
    facts["job.audio.subsampling_channels"] = facts.value("job.audio.hidden", Facts());
  }
  const Facts all = facts;
  for (const auto& fact : all.items()) {
    if (!fact.key().starts_with("job.audio.")) continue;
    facts.emplace("model" + fact.key().substr(fact.key().find('.')), Facts(fact.value()));
  }
  if (facts.contains("model.audio.layers") && facts.contains("model.audio.hidden")) return;
  object_to(reading, "model.pretrained_asr", reading.lines["job.audio.family"],
            "the sizes of the encoder are in its checkpoint, which is not read",
            "give them as in `--set model.audio.layers=32 --set model.audio.hidden=1024`");
}

/// With LoRA only the language model is frozen by itself. SALM takes the table of tokens out of it,
/// unless that is NeMo Automodel's.
void derive_frozen(Reading& reading) {
  Facts& facts = reading.facts;
  std::vector<std::string> frozen;
  for (const Facts& each : facts.value("job.frozen", Facts::array()))
    frozen.push_back(text_of(each));
  std::erase(frozen, "preprocessor");  // It has no weights.
  if (count_of(facts, "model.audio.adapter_layers").value_or(0) == 0) {
    std::erase(frozen, "modality_adapter");
  }
  const bool trains_table =
      facts.contains("job.embedding_is_apart") && std::ranges::count(frozen, "embed_tokens") == 0;
  const bool freezes_language = std::ranges::count(frozen, "language") > 0;
  if (facts.contains("workload.lora.rank")) {
    std::erase(frozen, "language");
    std::erase(frozen, "embed_tokens");
    const auto line = reading.lines.find("workload.lora.targets");
    const bool is_given = line != reading.lines.end() && line->second == 0;
    if (facts.contains("job.lora_targets") && !is_given) {
      facts["workload.lora.targets"] = facts["job.lora_targets"];
    }
    facts.emplace("workload.lora.also_train",
                  trains_table ? Facts::array({"audio", "embed_tokens"}) : Facts::array({"audio"}));
  } else if (freezes_language && trains_table) {
    object_to(reading, "model.freeze_params", reading.lines["job.frozen"],
              "`freeze_params` freezes the language model but not its table of tokens",
              "add `^embed_tokens\\..+$`, or name the modules with `--set workload.frozen=[...]`");
  } else if (freezes_language) {
    std::erase(frozen, "embed_tokens");
  }
  if (!frozen.empty()) facts.emplace("workload.frozen", frozen);
}

}  // namespace

void derive_speech(Reading& reading) {
  Facts& facts = reading.facts;
  if (!facts.contains("job.audio.family")) return;
  derive_encoder(reading);
  derive_frozen(reading);
  if (facts.emplace("workload.audio_seconds", kUsualAudioSeconds).second) {
    reading.warnings.push_back(import_warning(
        fmt::format("a recipe does not say how long its audio is, so {} s are taken",
                    kUsualAudioSeconds),
        "give the length of your longest batches with `--set workload.audio_seconds=N`",
        reading.lines["job.audio.family"]));
  }
}

}  // namespace meshwright::interop
