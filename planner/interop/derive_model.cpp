#include <algorithm>
#include <filesystem>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/base/presets.h"
#include "planner/base/spelling.h"
#include "planner/interop/facts.h"
#include "planner/interop/reading.h"

namespace meshwright::interop {
namespace {

namespace fs = std::filesystem;

/// In a checkpoint's name, these leave its sizes as they are.
constexpr auto kIdleWords =
    names("meta", "instruct", "thinking", "base", "diffusers", "t2v", "v0.1", "2507", "preview");

/// A checkpoint's name without them. Llama 3.1 and 3.3 have the sizes of Llama 3.
std::string essence_of(std::string_view name) {
  std::string text = lower_case(name);
  std::ranges::replace(text, '_', '-');
  std::istringstream words(text);
  std::string essence;
  for (std::string word; std::getline(words, word, '-');) {
    if (std::ranges::count(kIdleWords, word) == 0) essence += word;
    if (essence == "llama3.1" || essence == "llama3.3") essence = "llama3";
  }
  return essence;
}

/// A config on this machine, or else the preset that a name on a hub stands for.
std::optional<std::string> find_model(const std::string& name, const Facts& facts) {
  const fs::path beside = fs::path(facts.value("job.folder", "")) / name;
  std::error_code absent;
  for (const fs::path& folder : {fs::path(name), beside}) {
    if (fs::exists(folder / "config.json", absent) ||
        fs::exists(folder / "transformer" / "config.json", absent)) {
      return fs::absolute(folder).string();
    }
  }
  const std::string last = name.substr(0, name.find_last_not_of('/') + 1);
  for (const Preset& preset : model_presets()) {
    if (essence_of(preset.name) == essence_of(last.substr(last.rfind('/') + 1))) {
      return std::string(preset.name);
    }
  }
  return std::nullopt;
}

/// Wan2.2's A14B checkpoints have one transformer for the early steps and one for the late.
void refuse_two_transformers(const std::string& name, int line) {
  std::string text = lower_case(name);
  std::ranges::replace(text, '_', '-');
  if (text.find("wan2") == text.npos || text.find("-a14b") == text.npos) return;
  throw Failure(Diagnostic{
      .rule = "input.unsupported",
      .message = fmt::format("{} has a `transformer_2`, and two transformers are not modelled",
                             quote(name)),
      .help = "to cost one of them, write `--set model=wan2.1-14b`, and count the other's weights "
              "in `workload.extra_memory`",
      .line = line});
}

std::optional<Model> model_of(const Facts& facts) {
  try {
    return parse_plan(text_of({{"model", nested(facts).value("model", Facts())}})).model;
  } catch (const Failure&) {
    return std::nullopt;  // It is reported with the whole plan.
  }
}

/// Megatron takes the vocabulary from the tokenizer, which is often that of a checkpoint.
void derive_vocab(Reading& reading) {
  Facts& facts = reading.facts;
  if (facts.contains("model.vocab")) return;
  const auto checkpoint = facts.contains("job.tokenizer")
                              ? find_model(text_of(facts["job.tokenizer"]), facts)
                              : std::nullopt;
  if (const auto model = checkpoint ? model_of({{"model.from", *checkpoint}}) : std::nullopt) {
    facts["model.vocab"] = model->backbone().vocab();
  } else if (const auto usual = count_of(facts, "job.usual_vocab")) {
    facts["model.vocab"] = *usual;
    reading.warnings.push_back(import_warning(
        fmt::format("no size of the vocabulary is given, so this tokenizer's usual {} is taken",
                    *usual),
        "if yours has another, write `--set model.vocab=N`", reading.lines["job.usual_vocab"]));
  }
}

/// Megatron's defaults, and its flags that only one family has a key for.
void complete_sizes(Facts& facts) {
  const bool is_gpt = facts.value("model.family", Facts()) == "gpt";
  if (const auto hidden = count_of(facts, "model.hidden")) {
    facts.emplace("model.ffn", is_gpt ? 4 * *hidden : 4 * *hidden * 2 / 3 / 64 * 64);
  }
  if (count_of(facts, "model.experts") > 0) {
    facts.emplace("model.top_k", 2);
    if (const auto ffn = count_of(facts, "model.ffn")) facts.emplace("model.expert_ffn", *ffn);
  }
  const auto rotated = count_of(facts, "model.latent_attention.rope_dim");
  if (const auto rest = count_of(facts, "job.unrotated_dim"); rest && rotated) {
    facts["model.head_dim"] = *rest + *rotated;
  }
  const int64_t multiple = count_of(facts, "job.vocab_multiple").value_or(0);
  if (const auto vocab = count_of(facts, "model.vocab"); vocab && multiple > 0) {
    facts["model.vocab"] = ceil_div(*vocab, multiple) * multiple;
  }
  const bool has_table = is_gpt && !facts.contains("model.rotary");
  facts.erase(has_table ? "model.rope_theta" : "model.positions");
  if (!is_gpt) facts.erase("model.rotary");
}

}  // namespace

void derive_model(Reading& reading) {
  Facts& facts = reading.facts;
  if (facts.contains("job.model") && !facts.contains("model.from")) {
    std::string name = text_of(facts["job.model"]);
    if (facts.contains("job.flavor")) name += "-" + text_of(facts["job.flavor"]);
    if (const auto model = find_model(name, facts)) {
      facts["model.from"] = *model;
    } else {
      refuse_two_transformers(name, reading.lines["job.model"]);
    }
  }
  if (!facts.contains("model.from")) {
    derive_vocab(reading);
    complete_sizes(facts);
  }
  if (const auto most = count_of(facts, "job.max_positions")) {
    facts["job.exceeds_positions"] = count_of(facts, "workload.seq_len") > most;
  }
  const auto model = model_of(facts);
  if (const auto layers = model ? model->backbone().layers : count_of(facts, "model.layers")) {
    facts.emplace("job.layers", *layers);
  }
  if (const auto frames = count_of(facts, "job.latent_frames");
      frames && model && model->is_diffusion()) {
    facts["workload.video.frames"] = (*frames - 1) * model->backbone().latents().vae_stride[0] + 1;
  }
}

}  // namespace meshwright::interop
