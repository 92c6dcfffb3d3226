#include <fmt/format.h>

#include "planner/base/document.h"
#include "planner/base/presets.h"
#include "planner/base/spelling.h"
#include "planner/models/model_folder.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

ModelDraft read_family(Section& section) {
  const auto index = section.required("family", kUsualFamily).choice(family_names());
  if (!index) return {};
  const std::string_view name = family_names()[*index];
  return {std::string(name), families().at(name).make()};
}

ModelDraft read_preset(const Preset& preset) {
  Findings findings;
  const Field field(parse_document(std::string(preset.text)), "", 0, findings);
  Section section(field);
  ModelDraft draft = read_family(section);
  read_draft_keys(field, section, draft);
  throw_if_errors(findings.diagnostics);
  draft.name = preset.name;
  return draft;
}

std::string help_for_missing_path(std::string_view written) {
  if (written.starts_with('~') || written.find('$') != std::string_view::npos) {
    return "write the path out; `~` and variables are not expanded";
  }
  if (written.find('\\') != std::string_view::npos) return "separate folders with `/`";
  if (!is_hub_name(written)) return "a path is relative to the plan";
  return fmt::format(
      "a path is relative to the plan; for a model on the hub, download its configs first: "
      "`hf download {} --include '*.json'`",
      written);
}

/// A preset, or else the path of a config or of its folder, or else a name on the hub.
ModelDraft read_named(const Field& field, const fs::path& folder, const PartChoice& choice,
                      Plan& plan) {
  const auto name = field.text();
  if (!name) return {};
  std::vector<std::string_view> known;
  for (const Preset& preset : model_presets()) {
    if (preset.name == lower_case(*name)) return read_preset(preset);
    known.push_back(preset.name);
  }

  const fs::path path = folder / *name;
  std::error_code ignored;
  if (const auto found = fs::exists(path, ignored) ? path : find_in_hub_cache(*name)) {
    plan.model_from_file = true;
    return read_model_files(field, *found, choice);
  }
  if (name->find_first_of("/\\") != std::string::npos || name->ends_with(".json")) {
    const std::string cache =
        is_hub_name(*name)
            ? fmt::format(", and no config of that name in the Hugging Face cache, `{}`",
                          hub_cache_folder().string())
            : "";
    field.reject("input.file",
                 fmt::format("there is no file or folder `{}`{}", path.string(), cache),
                 help_for_missing_path(*name));
  } else {
    field.reject("input.value", fmt::format("{} is neither a preset nor a file", quote(*name)),
                 suggest(*name, known));
  }
  return {};
}

void require_same_family(const Field& field, const ModelDraft& base) {
  const auto index = field.choice(family_names());
  if (!index || family_names()[*index] == base.backbone->family) return;
  field.reject("input.value",
               fmt::format("{} is of the family `{}`, which cannot be changed", quote(base.name),
                           base.backbone->family),
               "remove `family`, or remove `from` and give the sizes");
}

ModelDraft read_mapping(const Field& field, const fs::path& folder, bool trains, Plan& plan) {
  Section section(field);
  const Field base = section["from"];
  const PartChoice choice = read_part_choice(section["parts"], trains);
  ModelDraft draft = base ? read_named(base, folder, choice, plan) : read_family(section);
  if (const Field family = section["family"]; base && draft.backbone) {
    require_same_family(family, draft);
  }
  assign(draft.name, section["name"].text());
  read_draft_keys(field, section, draft);
  if (draft.backbone) keep_parts(section["parts"], choice, draft);
  return draft;
}

ModelDraft read_whole(const Field& field, const fs::path& folder, bool trains, Plan& plan) {
  const PartChoice choice{.trains = trains};
  ModelDraft draft = read_named(field, folder, choice, plan);
  if (draft.backbone) keep_parts(field, choice, draft);
  return draft;
}

/// The workload's own reader needs the model, and reports its faults.
bool is_training(const Field& workload) {
  Findings reported;
  const auto kind = Section(workload.reporting_to(reported))["kind"].choice(kNames<StepKind>);
  return !kind || static_cast<StepKind>(*kind) == StepKind::train;
}

}  // namespace

void read_model(const Field& field, const Field& workload, const fs::path& folder, Plan& plan) {
  const auto read = field.is_mapping() ? read_mapping : read_whole;
  ModelDraft draft = read(field, folder, is_training(workload), plan);
  if (draft.backbone) plan.model = complete_model(field, std::move(draft));
}

}  // namespace meshwright
