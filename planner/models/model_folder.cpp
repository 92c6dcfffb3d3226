#include "planner/models/model_folder.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "planner/base/files.h"
#include "planner/base/spelling.h"
#include "planner/models/config_file.h"
#include "planner/models/hugging_face.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPipelineIndex = "model_index.json";

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_pipeline(const fs::path& folder) {
  return is_there(folder / kPipelineIndex) || is_there(folder / "transformer" / "config.json");
}

/// The cache has a model in `models--owner--name/snapshots/commit`.
std::string name_of_folder(const fs::path& given) {
  fs::path folder = (fs::absolute(given) / "").lexically_normal().parent_path();
  if (folder.filename() == "transformer") folder = folder.parent_path();
  const std::string repository = folder.parent_path().parent_path().filename().string();
  if (folder.parent_path().filename() == "snapshots" && repository.starts_with("models--")) {
    return repository.substr(repository.rfind("--") + 2);
  }
  return folder.filename().string();
}

/// The class of each part that has weights, by its name. diffusers lists one that a pipeline lacks
/// too, as `[null, null]`.
std::map<std::string, std::string> classes_in_index(const YAML::Node& index) {
  constexpr auto kWeightless = names("scheduler", "tokenizer", "processor", "feature_extractor");
  std::map<std::string, std::string> classes;
  for (const auto& entry : index) {
    const std::string& name = entry.first.Scalar();
    const YAML::Node& value = entry.second;
    const auto is_in_name = [&](std::string_view word) { return name.find(word) != name.npos; };
    if (!value.IsSequence() || value.size() != 2 || !value[1].IsScalar()) continue;
    if (std::ranges::none_of(kWeightless, is_in_name)) classes[name] = value[1].Scalar();
  }
  return classes;
}

std::unique_ptr<CostedArchitecture> read_costed_config(Section& config, std::string_view name,
                                                       std::string wanted) {
  if (wanted.empty()) wanted = config["_class_name"].text().value_or(class_named_in(config));
  std::vector<std::string_view> known;
  for (const auto& [family_name, family] : costed_families()) {
    if (!family.can_be(name)) continue;
    for (const CostedClass& each : family.classes) {
      known.push_back(each.name);
      if (each.name != wanted) continue;
      auto part = each.read(config);
      part->name = name;
      return part;
    }
  }
  refuse_architecture(config, known, fmt::format("leave `{}` out of `model.parts`", name), wanted);
  return nullptr;
}

/// `wanted` is the class that the pipeline loads it with, if its index says.
void read_pipeline_part(const Field& field, const fs::path& file, std::string_view name,
                        const std::string& wanted, ModelDraft& draft) {
  if (name == kSecondTransformer) {
    auto part = read_hugging_face_config(field, file, {}).backbone;
    if (!part) return;
    if (!part->is_diffusion()) {
      field.reject("input.value", fmt::format("{} is no diffusion model", file.string()),
                   "give the folder as diffusers saved it");
      return;
    }
    part->name = name;
    draft.others[name] = std::move(part);
    return;
  }
  std::unique_ptr<CostedArchitecture> part;
  const auto read = [&](const YAML::Node& document, Findings& findings) {
    Section config({document, "", 1, findings});
    part = read_costed_config(config, name, wanted);
  };
  if (read_config_file(field, file, read)) draft.costed[name] = std::move(part);
}

/// An editing pipeline appends the tokens of the image that it is given.
void refuse_editing(Section& index) {
  const Field type = index["_class_name"];
  const std::string name = type.text().value_or("");
  if (name.find("Edit") == name.npos && name.find("Kontext") == name.npos) return;
  type.reject("input.unsupported",
              fmt::format("{} attends to an input image too, which is not modelled", quote(name)),
              "name its `transformer/config.json`, with a `seq_len` for both images");
}

/// The index has settings of the transformers, such as a timestep for each token.
void pass_on_switches(const YAML::Node& index, Findings& findings, Architecture& transformer) {
  Section keys({index, "", 1, findings});
  for (const ModelField& field : transformer.fields()) {
    if (field.write().is_boolean()) field.read(keys[field.name]);
  }
}

ModelDraft read_pipeline(const Field& field, const fs::path& folder, const PartChoice& choice) {
  std::map<std::string, std::string> classes;
  const bool has_index = is_there(folder / kPipelineIndex);
  const auto read_index = [&](const YAML::Node& index, Findings& findings) {
    classes = classes_in_index(index);
    Section config({index, "", 1, findings});
    refuse_editing(config);
    if (classes.contains("transformer") || is_there(folder / "transformer")) return;
    refuse_architecture(config, names("pipelines that have a `transformer`"),
                        "give the nearest sizes, with `family`");
  };
  if (has_index && !read_config_file(field, folder / kPipelineIndex, read_index)) return {};
  ModelDraft draft = read_hugging_face_config(field, folder / "transformer" / "config.json", {});
  if (!draft.backbone || !draft.backbone->is_diffusion()) return draft;
  classes.erase("transformer");

  std::vector<std::string_view> others(kCostedNames.begin(), kCostedNames.end());
  others.push_back(kSecondTransformer);
  for (const std::string_view name : others) {
    const fs::path file = folder / name / "config.json";
    const auto listed = classes.extract(std::string(name));
    // The VAE gives the latent's size even where it is left out.
    Findings unreported;
    if (is_there(file) && (listed || !has_index)) {
      read_pipeline_part(choice.keeps(name) ? field : field.reporting_to(unreported), file, name,
                         listed ? listed.mapped() : "", draft);
    } else if (listed && choice.keeps(name) && !choice.written) {
      field.warn("shape.not_modelled",
                 fmt::format("there is no {}, so that part is not counted", file.string()),
                 "download that file too, or name the parts to count in `model.parts`");
    }
  }
  take_vae_stride(draft);
  const auto read_switches = [&](const YAML::Node& index, Findings& findings) {
    pass_on_switches(index, findings, *draft.backbone);
    for (const auto& [name, part] : draft.others) pass_on_switches(index, findings, *part);
  };
  if (has_index) read_config_file(field, folder / kPipelineIndex, read_switches);
  if (!classes.empty() && !choice.written && !choice.trains) {
    const auto& [name, type] = *classes.begin();
    field.reject(
        "input.unsupported",
        fmt::format("the pipeline's part {} ({}) is not supported", quote(name), quote(type)),
        "`meshwright explain PLAN -- SCRIPT` costs any model from the script that runs "
        "it; or name the other parts in `model.parts`");
  }
  return draft;
}

/// huggingface_hub expands a leading `~` in each of its variables.
std::optional<fs::path> folder_in_variable(const char* name) {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets these variables.
  const char* value = std::getenv(name);
  const char* home = std::getenv("HOME");
  // NOLINTEND(concurrency-mt-unsafe)
  if (value == nullptr || *value == '\0') return std::nullopt;
  const std::string_view text = value;
  if (home == nullptr || (text != "~" && !text.starts_with("~/"))) return text;
  return fmt::format("{}{}", home, text.substr(1));
}

}  // namespace

ModelDraft read_model_files(const Field& field, const fs::path& path, const PartChoice& choice) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  const fs::path folder = is_folder ? path : (path.parent_path() / ".");
  const bool is_index = path.filename() == kPipelineIndex;
  ModelDraft draft =
      is_index || (is_folder && is_pipeline(folder))
          ? read_pipeline(field, is_folder ? path : path.parent_path(), choice)
          : read_hugging_face_config(field, is_folder ? path / "config.json" : path, choice);
  const bool is_usual = is_folder || is_index || path.filename() == "config.json";
  draft.name = is_usual ? name_of_folder(folder) : path.stem().string();
  return draft;
}

bool holds_model(const fs::path& folder) {
  return is_there(folder / "config.json") || is_pipeline(folder);
}

fs::path hub_cache_folder() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const auto folder = folder_in_variable(name)) return *folder;
  }
  if (const auto home = folder_in_variable("HF_HOME")) return *home / "hub";
  const fs::path usual = folder_in_variable("HOME").value_or("/") / ".cache";
  return folder_in_variable("XDG_CACHE_HOME").value_or(usual) / "huggingface" / "hub";
}

bool is_hub_name(std::string_view name) {
  const auto is_allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == '/';
  };
  return !name.empty() && std::ranges::all_of(name, is_allowed) &&
         std::ranges::count(name, '/') <= 1 && name.front() != '/' && name.front() != '.' &&
         name.back() != '/' && name.find("..") == name.npos && !name.ends_with(".json");
}

std::optional<fs::path> find_in_hub_cache(std::string_view name) {
  if (!is_hub_name(name)) return std::nullopt;
  std::string repository = fmt::format("models--{}", name);
  if (const size_t slash = repository.find('/'); slash != repository.npos) {
    repository.replace(slash, 1, "--");
  }
  const fs::path folder = hub_cache_folder() / repository;
  constexpr int64_t kLongestCommit = 256;
  std::string commit = head_of_file(folder / "refs" / "main", kLongestCommit);
  commit.erase(commit.find_last_not_of(" \r\n") + 1);
  fs::path snapshot = folder / "snapshots" / commit;
  if (commit.empty() || !holds_model(snapshot)) return std::nullopt;
  return snapshot;
}

}  // namespace meshwright
