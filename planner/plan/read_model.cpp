#include <fmt/format.h>

#include "planner/base/document.h"
#include "planner/base/presets.h"
#include "planner/base/spelling.h"
#include "planner/models/hugging_face.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

NamedPart read_family(Section& section) {
  const auto index = section.required("family", "llama").choice(family_names());
  if (!index) return {};
  const std::string_view name = family_names()[*index];
  return {std::string(name), families().at(name).make()};
}

NamedPart read_preset(const Preset& preset) {
  Findings findings;
  Section section({parse_document(std::string(preset.text)), "", 0, findings});
  auto part = read_family(section).part;
  read_model_keys(section, part.get());
  throw_if_errors(findings.diagnostics);
  return {std::string(preset.name), std::move(part)};
}

std::string_view help_for_missing_path(std::string_view written) {
  if (written.starts_with('~') || written.find('$') != std::string_view::npos) {
    return "write the path out; `~` and variables are not expanded";
  }
  if (written.find('\\') != std::string_view::npos) return "separate folders with `/`";
  return "a path is relative to the plan; for a model on a hub, download its config.json first";
}

/// A preset, or else the path of a config.json or of its folder.
NamedPart read_named(const Field& field, const fs::path& folder, Plan& plan) {
  const auto name = field.text();
  if (!name) return {};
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
  return {};
}

void require_same_family(const Field& field, const NamedPart& base) {
  const auto index = field.choice(family_names());
  if (!index || family_names()[*index] == base.part->family) return;
  field.reject("input.value",
               fmt::format("{} is of the family `{}`, which cannot be changed", quote(base.name),
                           base.part->family),
               "remove `family`, or remove `from` and give the sizes");
}

NamedPart read_mapping(const Field& field, const fs::path& folder, Plan& plan) {
  Section section(field);
  const Field base = section["from"];
  NamedPart read = base ? read_named(base, folder, plan) : read_family(section);
  if (const Field family = section["family"]; base && read.part) require_same_family(family, read);
  assign(read.name, section["name"].text());
  read_model_keys(section, read.part.get());
  return read;
}

}  // namespace

void read_model(const Field& field, const fs::path& folder, Plan& plan) {
  auto [name, part] =
      field.is_mapping() ? read_mapping(field, folder, plan) : read_named(field, folder, plan);
  if (part) plan.model = complete_model(field, std::move(name), std::move(part));
}

}  // namespace meshwright
