#include "planner/models/hugging_face.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/document.h"
#include "planner/base/files.h"
#include "planner/base/spelling.h"
#include "planner/models/decoder.h"
#include "planner/models/library_keys.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

/// The library always saves these, except in a `text_config`.
constexpr auto kSizes = names("num_hidden_layers", "hidden_size", "num_attention_heads",
                              "intermediate_size", "vocab_size", "n_layer", "n_embd", "n_head",
                              "num_layers", "dim", "num_heads", "attention_head_dim", "ffn_dim");

/// diffusers names the class, and transformers the type.
Field type_key(Section& config) {
  return config["_class_name"] ? config["_class_name"] : config["model_type"];
}

void refuse_type(Section& config) {
  const Field type = type_key(config);
  if (!type) {
    type.reject("input.missing_key", "`model_type` is missing, so this is no transformers config",
                "give the base model's config.json, not a params.json or an adapter's config; or "
                "give its sizes, with `family`");
    return;
  }
  std::vector<std::string_view> known;
  for (const auto& [name, family] : families()) {
    for (const ConfigType& each : family.config_types) {
      if (!each.head.empty()) known.push_back(each.name);
    }
  }
  type.reject("input.unsupported",
              fmt::format("the architecture {} is not supported", quote(type.text().value_or(""))),
              fmt::format("these are read: {}; or give the nearest sizes, with `family`",
                          fmt::join(known, ", ")));
}

/// Adds the keys that `config` lacks. One that is there but null stays so: that turns a part off.
/// Returns the main sizes among them.
std::vector<std::string> add_defaults(const ConfigType& type, YAML::Node config) {
  std::vector<std::string> sizes;
  for (const auto& entry : YAML::Load(std::string(type.defaults))) {
    const std::string& key = entry.first.Scalar();
    if (std::as_const(config)[key]) continue;
    config[key] = entry.second.Scalar();
    if (std::ranges::count(kSizes, key) > 0) {
      sizes.push_back(fmt::format("`{}` is {}", key, entry.second.Scalar()));
    }
  }
  return sizes;
}

std::unique_ptr<Architecture> read_part(const YAML::Node& document, Findings& findings) {
  Section top({document, "", 1, findings});
  const bool nested = top["text_config"].is_mapping();
  Section text(top["text_config"]);
  const ConfigType* type = find_config_type(type_key(nested ? text : top).text().value_or(""));
  if (has_errors(findings.diagnostics)) return nullptr;
  if (type == nullptr) {
    refuse_type(top);
    return nullptr;
  }

  YAML::Node keys = nested ? document["text_config"] : document;
  const auto tied = top["tie_word_embeddings"].boolean();
  // The head belongs to the whole model, whose setting wins. LLaVA ties it if either says so.
  if (nested && tied && (*tied || top["model_type"].text() != "llava")) {
    keys["tie_word_embeddings"] = *tied;
  }
  const std::vector<std::string> sizes = add_defaults(*type, keys);
  Section config({keys, nested ? "text_config" : "", 1, findings});
  auto part = type->read(config);

  if (!part->is_diffusion()) warn_of_settings_not_modelled(config, *type, *part);
  if (const Field quantization = top["quantization_config"]) {
    warn_not_modelled(quantization, "set", "weights in `workload.dtype`");
  }
  if (nested || top["vision_config"]) {
    type_key(top).warn("shape.not_modelled",
                       "the config is multimodal, and only its text model is read",
                       "count the other parts in `workload.extra_memory`");
  } else if (!sizes.empty()) {
    type_key(top).warn("shape.default_size", fmt::format("by default, {}", fmt::join(sizes, ", ")),
                       "write the sizes into the file if they are others");
  }
  return part;
}

/// A pipeline of diffusers keeps its transformer in a folder of that name.
fs::path config_in(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  const fs::path inner = path / "transformer" / "config.json";
  return fs::exists(inner, ignored) ? inner : path / "config.json";
}

/// diffusers lists a part that a pipeline lacks too, as `[null, null]`.
void require_one_transformer(const fs::path& pipeline) {
  std::error_code ignored;
  const fs::path index = pipeline / "model_index.json";
  bool has_second = fs::exists(pipeline / "transformer_2" / "config.json", ignored);
  if (!has_second && fs::exists(index, ignored)) {
    const YAML::Node parts = parse_document(read_file(index));
    const YAML::Node second = parts.IsMap() ? parts["transformer_2"] : YAML::Node();
    has_second = second && second.IsSequence() && second.size() > 0 && !second[0].IsNull();
  }
  if (!has_second) return;
  throw Failure(
      Diagnostic{"input.unsupported", "model",
                 "its pipeline has a `transformer_2`, and two transformers are not modelled",
                 "to cost one of them, name `transformer/config.json`, and count the "
                 "other's weights in `workload.extra_memory`"});
}

std::string name_from(const fs::path& path) {
  if (path.filename() != "config.json") return path.stem().string();
  const fs::path folder = fs::absolute(path).lexically_normal().parent_path();
  return (folder.filename() == "transformer" ? folder.parent_path() : folder).filename().string();
}

/// Reading the config back shows what the library's class cannot express.
void require_same_model(const nlohmann::ordered_json& config, const Model& model) {
  Findings findings;
  const YAML::Node document = parse_document(config.dump());
  auto part = read_part(document, findings);
  if (!part) throw Failure(findings.diagnostics);
  const Model read = complete_model({document, "", 1, findings}, model.name, std::move(part));

  nlohmann::ordered_json wanted = model_keys(model);
  nlohmann::ordered_json found = model_keys(read);
  // No weight depends on these.
  for (const char* key : {"text_len", "vae_stride"}) wanted.erase(key);
  if (model.backbone().experts.count > 0 && model.backbone().dense_layers.empty())
    wanted.erase("ffn");
  std::vector<std::string> lost;
  for (const auto& entry : wanted.items()) {
    if (found[entry.key()] == entry.value()) continue;
    lost.push_back(fmt::format("`{}: {}`", entry.key(), entry.value().dump()));
  }
  if (lost.empty()) return;
  refuse_to_save(fmt::format("the library's nearest model, {}, cannot have {} with these sizes",
                             config.value("model_type", config.value("_class_name", "")),
                             fmt::join(lost, ", ")),
                 "keep to the parts of one architecture; a twin that must be as wide as its heads "
                 "also needs few data ranks");
}

}  // namespace

nlohmann::ordered_json hugging_face_config(const Recipe& recipe) {
  auto config = architecture_of(recipe.model.backbone()).library_config(recipe.workload);
  if (!recipe.workload.trains()) refuse_to_save("denoising has no gradients", "use `kind: train`");
  if (recipe.workload.lora) {
    refuse_to_save("the libraries' models have no adapters",
                   "remove `lora` to save the whole model");
  }
  require_same_model(config, recipe.model);
  return config;
}

NamedPart read_hugging_face_config(const Field& field, const fs::path& given) {
  const fs::path path = config_in(given);
  Findings findings;
  std::unique_ptr<Architecture> part;
  try {
    require_one_transformer(given);
    // JSON is YAML, and this way a config's faults get the same messages and lines as a plan's.
    part = read_part(parse_document(read_file(path)), findings);
  } catch (const Failure& failure) {
    findings.diagnostics = failure.diagnostics();
  }

  for (const Diagnostic& found : findings.diagnostics) {
    std::string message = found.message;
    if (found.line > 0) {
      message = fmt::format("{}, line {}: {}", path.string(), found.line, message);
    } else if (found.rule != "input.file") {
      message = fmt::format("{}: {}", path.string(), message);
    }
    const auto report = found.severity == Severity::error ? &Field::reject : &Field::warn;
    const bool unreadable = found.key.empty() && found.rule != "input.file";
    (field.*report)(found.rule, message,
                    unreadable ? "give the config.json as transformers saved it" : found.help);
  }
  if (has_errors(findings.diagnostics)) return {};
  return {name_from(path), std::move(part)};
}

}  // namespace meshwright
