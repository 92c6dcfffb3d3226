#include <fmt/format.h>

#include "planner/base/document.h"
#include "planner/base/presets.h"
#include "planner/base/spelling.h"
#include "planner/models/model_keys.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

std::optional<Model> read_family(Section& section) {
  const auto family = section.required("family", "llama").choice(kNames<Family>);
  if (!family) return std::nullopt;
  return defaults_of(static_cast<Family>(*family));
}

Model read_preset(const Preset& preset) {
  Findings findings;
  Section section({parse_document(std::string(preset.text)), "", 0, findings});
  Model model = read_family(section).value();
  model.name = preset.name;
  read_model_keys(section, false, model);
  throw_if_errors(findings.diagnostics);
  return model;
}

std::string_view help_for_missing_path(std::string_view written) {
  if (written.starts_with('~') || written.find('$') != std::string_view::npos) {
    return "write the path out; `~` and variables are not expanded";
  }
  if (written.find('\\') != std::string_view::npos) return "separate folders with `/`";
  return "a path is relative to the plan; for a model on a hub, download its config.json first";
}

/// A preset, or else the path of a config.json or of its folder.
std::optional<Model> read_named(const Field& field, const fs::path& folder, Plan& plan) {
  const auto name = field.text();
  if (!name) return std::nullopt;
  std::vector<std::string_view> known;
  for (const Preset& preset : model_presets()) {
    if (preset.name == lower_case(*name)) return read_preset(preset);
    known.push_back(preset.name);
  }

  const fs::path path = folder / *name;
  std::error_code ignored;
  if (fs::exists(path, ignored)) {
    plan.model_from_file = true;
    return read_hugging_face_config(field, path);
  }
  if (name->find_first_of("/\\") != std::string::npos || name->ends_with(".json")) {
    field.reject("input.file", fmt::format("there is no file or folder `{}`", path.string()),
                 std::string(help_for_missing_path(*name)));
  } else {
    field.reject("input.value", fmt::format("{} is neither a preset nor a file", quote(*name)),
                 suggest(*name, known));
  }
  return std::nullopt;
}

void require_same_family(const Field& field, const Model& base) {
  const auto family = field.choice(kNames<Family>);
  if (!family || static_cast<Family>(*family) == base.family) return;
  field.reject("input.value",
               fmt::format("{} is of the family `{}`, which cannot be changed", quote(base.name),
                           name_of(base.family)),
               "remove `family`, or remove `from` and give the sizes");
}

void reject_keys_that_do_not_apply(Section& section, const Model& model) {
  for (const ModelKey& key : optional_model_keys()) {
    const Field field = section[key.name];
    if (!field || key.applies_to(model)) continue;
    if (key.families[model.family]) {
      field.reject("input.value",
                   fmt::format("`{}` is set, but the model has no experts", field.key()),
                   "add their number, as in `experts: 8`, or remove this");
    } else {
      field.reject(
          "input.value",
          fmt::format("a model of the family `{}` has no `{}`", name_of(model.family), key.name),
          "remove it");
    }
  }
}

std::optional<Model> read_mapping(const Field& field, const fs::path& folder, Plan& plan) {
  Section section(field);
  const Field base = section["from"];
  std::optional<Model> model = base ? read_named(base, folder, plan) : read_family(section);
  if (const Field family = section["family"]; base && model) require_same_family(family, *model);
  if (model) {
    read_model_keys(section, static_cast<bool>(base), *model);
    reject_keys_that_do_not_apply(section, *model);
  } else {
    Model unused;  // The other keys' own faults are still worth reporting.
    read_model_keys(section, true, unused);
  }
  return model;
}

}  // namespace

void read_model(const Field& field, const fs::path& folder, Plan& plan) {
  plan.model =
      field.is_mapping() ? read_mapping(field, folder, plan) : read_named(field, folder, plan);
  if (plan.model) complete_model(field, *plan.model);
}

}  // namespace meshwright
