#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "planner/base/integers.h"
#include "planner/interop/checkpoint_name.h"
#include "planner/interop/facts.h"
#include "planner/interop/reading.h"
#include "planner/models/model_folder.h"

namespace meshwright::interop {
namespace {

namespace fs = std::filesystem;

/// The keys of `model` for a config on this machine, or else for the preset that a name on the hub
/// stands for. Empty if there is neither.
Facts find_model(const std::string& name, const Facts& facts) {
  const fs::path beside = fs::path(facts.value("job.folder", "")) / name;
  for (const fs::path& folder : {fs::path(name), beside}) {
    if (holds_model(folder)) return {{"model.from", fs::absolute(folder).string()}};
  }
  if (find_in_hub_cache(name)) return {{"model.from", name}};
  return preset_named(name);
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
  const Facts checkpoint = facts.contains("job.tokenizer")
                               ? find_model(text_of(facts["job.tokenizer"]), facts)
                               : Facts::object();
  if (const auto model = model_of(checkpoint)) {
    facts["model.vocab"] = model->backbone().vocab();
  } else if (const auto usual = count_of(facts, "job.usual_vocab")) {
    facts["model.vocab"] = *usual;
    reading.warnings.push_back(import_warning(
        fmt::format("no size of the vocabulary is given, so this tokenizer's usual {} is taken",
                    *usual),
        "if yours has another, write `--set model.vocab=N`", reading.lines["job.usual_vocab"]));
  }
}

/// Megatron's defaults, and its flags that only some families have a key for.
void complete_sizes(Facts& facts) {
  const auto family = families().find(text_of(facts.value("model.family", Facts())));
  const auto part = family != families().end() ? family->second.make() : nullptr;
  const auto has_key = [&](std::string_view key) {
    return part && std::ranges::count(part->fields(), key, &ModelField::name) > 0;
  };
  if (const auto hidden = count_of(facts, "model.hidden")) {
    const bool is_plain = part && part->mlp == Mlp::plain;
    facts.emplace("model.ffn", is_plain ? 4 * *hidden : 4 * *hidden * 2 / 3 / 64 * 64);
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
  const bool has_table = has_key("positions") && !facts.contains("model.rotary");
  facts.erase(has_table ? "model.rope_theta" : "model.positions");
  if (has_table) facts.erase("model.rotary_fraction");
  if (!has_key("positions")) facts.erase("model.rotary");
}

}  // namespace

void derive_model(Reading& reading) {
  Facts& facts = reading.facts;
  if (facts.contains("job.model") && !facts.contains("model.from")) {
    std::string name = text_of(facts["job.model"]);
    if (facts.contains("job.flavor")) name += "-" + text_of(facts["job.flavor"]);
    const Facts keys = find_model(name, facts);
    facts.insert(keys.begin(), keys.end());
  }
  derive_speech(reading);
  if (!facts.contains("model.from")) {
    derive_vocab(reading);
    complete_sizes(facts);
  }
  if (const auto most = count_of(facts, "job.max_positions")) {
    facts["job.exceeds_positions"] = count_of(facts, "workload.seq_len") > most;
  }
  const auto model = model_of(facts);
  if (model) {
    const Facts traits = model_traits(*model);
    facts.insert(traits.begin(), traits.end());
  } else if (const auto layers = count_of(facts, "model.layers")) {
    facts.emplace("job.layers", *layers);
  }
  if (const auto frames = count_of(facts, "job.latent_frames");
      frames && model && model->is_diffusion()) {
    facts["workload.video.frames"] = (*frames - 1) * model->backbone().latents().vae_stride[0] + 1;
  }
}

}  // namespace meshwright::interop
