#include "planner/models/hugging_face.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/document.h"
#include "planner/models/config_file.h"
#include "planner/models/decoder.h"
#include "planner/models/encoder.h"
#include "planner/models/library_keys.h"
#include "planner/models/quantization.h"

namespace meshwright {
namespace {

/// The library always saves these, except in a `text_config`.
constexpr auto kSizes = names("num_hidden_layers", "hidden_size", "num_attention_heads",
                              "intermediate_size", "vocab_size", "n_layer", "n_embd", "n_head",
                              "num_layers", "dim", "num_heads", "attention_head_dim", "ffn_dim");

void refuse_type(Section& config) {
  if (!type_key(config) && class_named_in(config).empty()) {
    type_key(config).reject(
        "input.missing_key", "`model_type` is missing, so this is no transformers config",
        "give the base model's config.json, not a params.json or an adapter's config; or "
        "give its sizes, with `family`");
    return;
  }
  std::vector<std::string_view> known;
  for (const auto& [name, family] : families()) {
    for (const ConfigType& each : family.config_types) {
      if (!each.head.empty()) known.push_back(each.name);
    }
    for (const EncoderType& each : family.encoder_types) known.push_back(each.name);
  }
  refuse_architecture(config, known, "give the nearest sizes, with `family`");
}

/// Adds the keys that `config` lacks. One that is there but null stays so: that turns a part off.
/// Returns the main sizes among them.
std::vector<std::string> add_defaults(std::string_view defaults, YAML::Node config) {
  std::vector<std::string> sizes;
  for (const auto& entry : YAML::Load(std::string(defaults))) {
    const std::string& key = entry.first.Scalar();
    if (std::as_const(config)[key]) continue;
    config[key] = YAML::Clone(entry.second);
    if (std::ranges::count(kSizes, key) > 0) {
      sizes.push_back(fmt::format("`{}` is {}", key, entry.second.Scalar()));
    }
  }
  return sizes;
}

/// A vendor may give a known architecture a `model_type` of its own. A `text_config` that names
/// neither is the text model of the whole.
const ConfigType* find_type(Section& config, const std::string& whole_type) {
  const auto name = type_key(config).text();
  const ConfigType* type = find_config_type(name.value_or(whole_type + "_text"));
  return type != nullptr ? type : find_config_class(class_named_in(config));
}

std::vector<const EncoderType*> encoders_of(std::string_view whole_type) {
  std::vector<const EncoderType*> found;
  for (const auto& [name, family] : families()) {
    for (const EncoderType& each : family.encoder_types) {
      if (each.name == whole_type) found.push_back(&each);
    }
  }
  return found;
}

/// The mapping under `key`, which is added if the config leaves it out.
YAML::Node nested_config(YAML::Node document, std::string_view key) {
  YAML::Node nested = document[std::string(key)];
  if (!nested || nested.IsNull()) nested = YAML::Node(YAML::NodeType::Map);
  return nested;
}

void read_encoder(const EncoderType& type, const YAML::Node& document, const PartChoice& choice,
                  Findings& findings, ModelDraft& draft) {
  if (!choice.keeps(type.key.substr(0, type.key.find('_')))) return;
  const YAML::Node keys = nested_config(document, type.key);
  if (keys.IsMap()) add_defaults(type.defaults, keys);
  Section own({keys, std::string(type.key), 1, findings});
  Section whole({document, "", 1, findings});
  auto part = type.read(own, whole);
  const std::string_view name = part->name;
  draft.others[name] = std::move(part);
}

ModelDraft read_draft(const YAML::Node& document, const PartChoice& choice, Findings& findings) {
  Section top({document, "", 1, findings});
  const std::string whole_type = type_key(top).text().value_or("");
  const auto encoders = encoders_of(whole_type);
  const bool nested = top["text_config"].is_mapping() || (!encoders.empty() && !top["text_config"]);
  YAML::Node keys = nested ? nested_config(document, "text_config") : document;
  for (const EncoderType* encoder : encoders) add_defaults(encoder->text_defaults, keys);
  if (has_errors(findings.diagnostics)) return {};
  Section named({keys, nested ? "text_config" : "", 1, findings});
  const ConfigType* type = find_type(named, whole_type);
  if (has_errors(findings.diagnostics)) return {};
  if (type == nullptr) {
    refuse_type(top);
    return {};
  }

  const auto tied = top["tie_word_embeddings"].boolean();
  // The head belongs to the whole model, whose setting wins. LLaVA ties it if either says so.
  if (nested && tied && (*tied || whole_type != "llava")) keys["tie_word_embeddings"] = *tied;
  const std::vector<std::string> sizes = add_defaults(type->defaults, keys);
  Section config({keys, nested ? "text_config" : "", 1, findings});
  ModelDraft draft{.backbone = type->read(config)};
  Architecture& backbone = *draft.backbone;
  if (!backbone.is_diffusion()) warn_of_settings_not_modelled(config, *type, backbone);
  read_quantization(
      top["quantization_config"] ? top["quantization_config"] : config["quantization_config"],
      backbone);
  for (const EncoderType* encoder : encoders) {
    read_encoder(*encoder, document, choice, findings, draft);
  }

  const bool is_multimodal = nested || top["vision_config"] || top["audio_config"];
  if (is_multimodal && encoders.empty() && !choice.written) {
    type_key(top).warn("shape.not_modelled",
                       "the config is multimodal, and only its text model is read",
                       "count the other parts in `workload.extra_memory`, or say that they are "
                       "not used, with `parts: [language]` beside `from`");
  } else if (!is_multimodal && !sizes.empty()) {
    type_key(top).warn("shape.default_size", fmt::format("by default, {}", fmt::join(sizes, ", ")),
                       "write the sizes into the file if they are others");
  }
  return draft;
}

/// Reading the config back shows what the library's class cannot express.
void require_same_model(const nlohmann::ordered_json& config, const Model& model) {
  Findings findings;
  const YAML::Node document = parse_document(config.dump());
  ModelDraft draft = read_draft(document, {}, findings);
  if (!draft.backbone) throw Failure(findings.diagnostics);
  draft.name = model.name;
  const Model read = complete_model({document, "", 1, findings}, std::move(draft));

  nlohmann::ordered_json wanted = model_keys({model.name, model.parts, model.backbone_index});
  nlohmann::ordered_json found = model_keys(read);
  // No weight depends on these.
  for (const char* key :
       {"text_len", "vae_stride", "image_len", "expand_timesteps", "quantization"})
    wanted.erase(key);
  if (model.backbone().experts.count > 0 && model.backbone().dense_layers.empty())
    wanted.erase("ffn");
  // Another family has no key for what it always does, as Gemma has none for its four norms.
  if (found["family"] != wanted["family"]) wanted.erase("family");
  std::vector<std::string> lost;
  for (const auto& entry : wanted.items()) {
    if (!wanted.contains("family") && !found.contains(entry.key())) continue;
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
  if (recipe.model.parts.size() > 1) config = multimodal_config(recipe, std::move(config));
  if (recipe.workload.kind == StepKind::denoise) {
    refuse_to_save("denoising has no gradients", "use `kind: train`");
  }
  if (recipe.workload.lora) {
    refuse_to_save("the libraries' models have no adapters",
                   "remove `lora` to save the whole model");
  }
  if (const Workload& workload = recipe.workload;
      workload.document_len > 0 && workload.document_len < workload.seq_len) {
    refuse_to_save("the libraries' models would attend across the packed documents",
                   "remove `document_len`");
  }
  require_same_model(config, recipe.model);
  return config;
}

ModelDraft read_hugging_face_config(const Field& field, const std::filesystem::path& path,
                                    const PartChoice& choice) {
  ModelDraft draft;
  const auto read = [&](const YAML::Node& document, Findings& findings) {
    draft = read_draft(document, choice, findings);
  };
  if (!read_config_file(field, path, read)) return {};
  return draft;
}

}  // namespace meshwright
