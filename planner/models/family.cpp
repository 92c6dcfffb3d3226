#include "planner/models/family.h"

#include <set>
#include <utility>

#include <fmt/format.h>

namespace meshwright {
namespace {

bool applies_to(const ModelField& field, const Part& part) {
  return !field.needs_experts || part.experts.count > 0;
}

void read_own_key(Section& section, const ModelField& field, const Part& part) {
  const bool applies = applies_to(field, part);
  const bool is_required = applies && !field.example.empty() && field.write() == 0;
  const Field value =
      is_required ? section.required(field.name, field.example) : section[field.name];
  field.read(value);
  if (!value || applies) return;
  value.reject("input.value", fmt::format("`{}` is set, but the model has no experts", value.key()),
               "add their number, as in `experts: 8`, or remove this");
}

}  // namespace

std::map<std::string_view, Family>& families() {
  static std::map<std::string_view, Family> registered;
  return registered;
}

std::span<const std::string_view> family_names() {
  static const auto listed = [] {
    std::vector<std::string_view> all;
    all.reserve(families().size());
    for (const auto& [name, family] : families()) all.push_back(name);
    return all;
  }();
  return listed;
}

const ConfigType* find_config_type(std::string_view name) {
  for (const auto& [family_name, family] : families()) {
    const auto found = std::ranges::find(family.config_types, name, &ConfigType::name);
    if (found != family.config_types.end()) return &*found;
  }
  return nullptr;
}

void read_model_keys(Section& section, Architecture* part) {
  std::set<std::string_view> seen;
  if (part != nullptr) {
    for (const ModelField& field : part->fields()) {
      seen.insert(field.name);
      read_own_key(section, field, *part);
    }
    part->check_keys(section);
  }
  for (const auto& [name, family] : families()) {
    const auto other = family.make();
    for (const ModelField& field : other->fields()) {
      if (!seen.insert(field.name).second) continue;
      const Field value = section[field.name];
      if (part == nullptr) {
        field.read(value);
      } else if (value) {
        value.reject(
            "input.value",
            fmt::format("a model of the family `{}` has no `{}`", part->family, field.name),
            "remove it");
      }
    }
  }
  section.reject_unknown_keys();
}

Model complete_model(const Field& field, std::string name, std::unique_ptr<Architecture> part) {
  // A size that is still 0 has been reported.
  if (part->heads > 0 && part->hidden > 0) part->complete(field);
  for (const ModelField& each : part->fields()) {
    const nlohmann::ordered_json value = each.write();
    if (value == true || value.is_object()) part->switched_on.push_back(each.name);
  }
  return {std::move(name), {std::move(part)}};
}

Model with_backbone(Model model, const std::function<void(Architecture&)>& change) {
  auto part = families().at(model.backbone().family).copy(model.backbone());
  change(*part);
  model.parts[model.backbone_index] = std::move(part);
  return model;
}

Model shrink_model(const Model& model, const Twin& twin) {
  return with_backbone(model, [&](Architecture& part) {
    part.layers = std::ssize(twin.kept_layers);
    for (const ModelField& field : part.fields()) {
      if (field.shrink) field.shrink(twin);
    }
    part.narrow(twin.layout);
  });
}

nlohmann::ordered_json model_keys(const Model& model) {
  const auto part = families().at(model.backbone().family).copy(model.backbone());
  nlohmann::ordered_json keys{{"name", model.name}, {"family", part->family}};
  for (const ModelField& field : part->fields()) {
    nlohmann::ordered_json value = field.write();
    if (!value.is_null() && applies_to(field, *part))
      keys[std::string(field.name)] = std::move(value);
  }
  return keys;
}

}  // namespace meshwright
