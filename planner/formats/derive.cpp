#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "planner/formats/facts.h"
#include "planner/formats/reading.h"
#include "planner/spec/limits.h"
#include "planner/spec/presets.h"
#include "planner/spec/spelling.h"

namespace meshwright::formats {
namespace {

namespace fs = std::filesystem;

/// In a checkpoint's name, these leave its sizes as they are.
constexpr auto kIdleWords =
    names("meta", "instruct", "thinking", "base", "diffusers", "t2v", "v0.1", "2507");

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
std::optional<std::string> find_model(const std::string& name) {
  std::error_code absent;
  for (const fs::path& folder : {fs::path(name), fs::path(name) / "transformer"}) {
    if (fs::exists(folder / "config.json", absent)) return fs::absolute(folder).string();
  }
  const std::string last = name.substr(0, name.find_last_not_of('/') + 1);
  for (const Preset& preset : model_presets()) {
    if (essence_of(preset.name) == essence_of(last.substr(last.rfind('/') + 1))) {
      return std::string(preset.name);
    }
  }
  return std::nullopt;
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
  const auto checkpoint =
      facts.contains("job.tokenizer") ? find_model(text_of(facts["job.tokenizer"])) : std::nullopt;
  if (const auto model = checkpoint ? model_of({{"model.from", *checkpoint}}) : std::nullopt) {
    facts["model.vocab"] = model->vocab;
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
  const bool has_table = is_gpt && !facts.contains("model.rotary");
  facts.erase(has_table ? "model.rope_theta" : "model.positions");
  if (!is_gpt) facts.erase("model.rotary");
}

/// Megatron gives the layers of the first and the last rank, and splits the others evenly.
std::vector<int64_t> split_by_ends(const Facts& facts, int64_t layers, int64_t pp, int64_t chunks) {
  const auto first = count_of(facts, "job.first_stage_layers");
  const auto last = count_of(facts, "job.last_stage_layers");
  const int64_t middle = pp - (first ? 1 : 0) - (last ? 1 : 0);
  const int64_t rest = layers - first.value_or(0) - last.value_or(0);
  std::vector<int64_t> counts(pp * chunks, rest / std::max<int64_t>(1, middle) / chunks);
  for (int64_t chunk = 0; chunk < chunks; ++chunk) {
    if (first) counts[chunk * pp] = *first / chunks;
    if (last) counts[chunk * pp + pp - 1] = *last / chunks;
  }
  return counts;
}

/// The embedding counts as `ends[0]` layers, and the head as `ends[1]`.
std::vector<int64_t> split_evenly(Spare spare, int64_t layers, int64_t stages,
                                  std::array<int64_t, 2> ends) {
  const int64_t total = layers + ends[0] + ends[1];
  std::vector<int64_t> counts(stages, total / stages);
  for (int64_t i = 0; i < total % stages; ++i) ++counts[spare == Spare::first ? i : stages - 2 - i];
  counts.front() -= ends[0];
  counts.back() -= ends[1];
  return counts;
}

void derive_virtual_stages(Reading& reading, int64_t pp, std::optional<int64_t> weight) {
  Facts& facts = reading.facts;
  const Facts schedule = facts.value("layout.schedule", Facts());
  const int64_t each = count_of(facts, "job.layers_per_stage").value_or(0);
  if (const auto listed = facts.find("layout.stage_layers"); listed != facts.end()) {
    facts.emplace("layout.virtual_stages", ceil_div(std::ssize(*listed), pp));
  } else if (each > 0 && weight) {
    const int64_t stages = ceil_div(*weight, each);
    facts.emplace("layout.virtual_stages",
                  facts.contains("job.rounds_down") ? stages / pp : ceil_div(stages, pp));
  } else if (each > 0 && (schedule.is_null() || schedule == "interleaved")) {
    reading.open.insert("layout.virtual_stages");
  } else if (schedule == "interleaved") {
    facts.emplace("layout.virtual_stages", 2);
  }
}

}  // namespace

void derive_model(Reading& reading) {
  Facts& facts = reading.facts;
  if (facts.contains("job.model") && !facts.contains("model.from")) {
    std::string name = text_of(facts["job.model"]);
    if (facts.contains("job.flavor")) name += "-" + text_of(facts["job.flavor"]);
    if (const auto model = find_model(name)) facts["model.from"] = *model;
  }
  if (!facts.contains("model.from")) {
    derive_vocab(reading);
    complete_sizes(facts);
  }
  const auto model = model_of(facts);
  if (const auto layers = model ? model->layers : count_of(facts, "model.layers")) {
    facts.emplace("job.layers", *layers);
  }
  if (const auto frames = count_of(facts, "job.latent_frames"); frames && model) {
    facts["workload.video.frames"] = (*frames - 1) * model->diffusion.vae_stride[0] + 1;
  }
}

void derive_batch(Reading& reading) {
  Facts& facts = reading.facts;
  const auto local = count_of(facts, "job.local_batch");
  if (!local) return;
  const int64_t size = count_of(facts, "layout.pp") > 1
                           ? count_of(facts, "job.pipeline_batch_size").value_or(1)
                           : *local;
  facts.emplace("layout.micro_batch_size", size);
  if (!facts.contains("workload.global_batch") && size > 0) {
    facts.emplace("layout.num_micro_batches", *local / size);
  }
}

void derive_stages(Spare spare_layers, Reading& reading) {
  Facts& facts = reading.facts;
  const int64_t pp = count_of(facts, "layout.pp").value_or(0);
  if (pp == 1) {
    for (const char* key : {"layout.schedule", "layout.virtual_stages", "layout.stage_layers"}) {
      facts.erase(key);
    }
  }
  if (pp < 2) return;
  const auto layers = count_of(facts, "job.layers");
  const std::array ends{count_of(facts, "job.first_stage_less").value_or(0),
                        count_of(facts, "job.last_stage_less").value_or(0)};
  derive_virtual_stages(reading, pp,
                        layers ? std::optional(*layers + ends[0] + ends[1]) : std::nullopt);

  const int64_t chunks = count_of(facts, "layout.virtual_stages").value_or(1);
  if (!layers || chunks < 1 || chunks > limits::kLayers / pp) return;
  const bool has_ends =
      facts.contains("job.first_stage_layers") || facts.contains("job.last_stage_layers");
  if (!has_ends && spare_layers == Spare::middle) return;
  const auto counts = has_ends ? split_by_ends(facts, *layers, pp, chunks)
                               : split_evenly(spare_layers, *layers, pp * chunks, ends);
  if (std::ranges::adjacent_find(counts, std::not_equal_to{}) != counts.end()) {
    facts.emplace("layout.stage_layers", counts);
  }
}

}  // namespace meshwright::formats
