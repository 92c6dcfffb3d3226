#include "planner/models/family.h"

#include <set>
#include <utility>

#include <fmt/format.h>

#include "planner/models/costed_family.h"
#include "planner/models/quantization.h"

namespace meshwright {
namespace {

bool applies_to(const ModelField& field, const Part& part) {
  return !field.needs_experts || part.experts.count > 0;
}

/// A family's own, and what any backbone has.
ModelFields plan_fields(Architecture& part) {
  if (part.name != "language" && !part.is_diffusion()) return part.fields();
  return part.fields() + ModelFields{quantization_field(part)};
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

const ConfigType* find_type_by(std::string_view ConfigType::* member, std::string_view value) {
  for (const auto& [name, family] : families()) {
    const auto found = std::ranges::find(family.config_types, value, member);
    if (found != family.config_types.end()) return &*found;
  }
  return nullptr;
}

}  // namespace

std::map<std::string_view, Family>& families() {
  static std::map<std::string_view, Family> registered;
  return registered;
}

std::span<const std::string_view> family_names() {
  static const auto listed = [] {
    std::vector<std::string_view> all;
    for (const auto& [name, family] : families()) {
      if (family.part_name == "language" || family.part_name == "transformer") all.push_back(name);
    }
    return all;
  }();
  return listed;
}

std::vector<std::string_view> family_names(std::string_view part_name) {
  std::vector<std::string_view> all;
  for (const auto& [name, family] : families()) {
    if (family.part_name == part_name) all.push_back(name);
  }
  return all;
}

const ConfigType* find_config_type(std::string_view name) {
  return find_type_by(&ConfigType::name, name);
}

const ConfigType* find_config_class(std::string_view head) {
  return head.empty() ? nullptr : find_type_by(&ConfigType::head, head);
}

std::unique_ptr<Architecture> copy_of_part(const Part& part) {
  return families().at(part.family).copy(part);
}

void read_own_keys(Section& section, Architecture& part) {
  for (const ModelField& field : plan_fields(part)) read_own_key(section, field, part);
  part.check_keys(section);
}

void read_model_keys(Section& section, Architecture* part,
                     std::span<const std::string_view> among) {
  std::set<std::string_view> seen;
  if (part != nullptr) {
    read_own_keys(section, *part);
    for (const ModelField& field : plan_fields(*part)) seen.insert(field.name);
  }
  for (const std::string_view name : among) {
    const auto other = families().at(name).make();
    for (const ModelField& field : plan_fields(*other)) {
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

Model with_backbone(Model model, const std::function<void(Architecture&)>& change) {
  auto part = copy_of_part(model.backbone());
  change(*part);
  model.parts[model.backbone_index] = std::move(part);
  return model;
}

Model shrink_model(const Model& model, const Twin& twin) {
  Model small = with_backbone(model, [&](Architecture& part) {
    part.layers = std::ssize(twin.kept_layers);
    for (const ModelField& field : part.fields()) {
      if (field.shrink) field.shrink(twin);
    }
    if (twin.heads > 0) {
      part.heads = twin.heads;
      cap(part.kv_heads, twin.heads);
    }
    part.narrow(twin.layout);
  });
  small.costed_parts.clear();
  small.second_transformer = nullptr;
  return small;
}

nlohmann::ordered_json part_keys(const Part& part) {
  const auto copy = copy_of_part(part);
  nlohmann::ordered_json keys{{"family", part.family}};
  for (const ModelField& field : plan_fields(*copy)) {
    nlohmann::ordered_json value = field.write();
    if (!value.is_null() && applies_to(field, part))
      keys[std::string(field.name)] = std::move(value);
  }
  return keys;
}

nlohmann::ordered_json model_keys(const Model& model) {
  const Part& backbone = model.backbone();
  nlohmann::ordered_json keys{{"name", model.name}};
  keys.update(part_keys(backbone));
  std::vector<std::string_view> kept{backbone.name};
  const auto add = [&](std::string_view name, nlohmann::ordered_json own) {
    keys[std::string(name)] = std::move(own);
    kept.push_back(name);
  };
  for (const auto& part : model.parts) {
    if (part.get() != &backbone) add(part->name, part_keys(*part));
  }
  if (const auto& second = model.second_transformer) add(second->name, part_keys(*second));
  for (const auto& part : model.costed_parts) add(part->name, costed_keys(*part));
  // Training would leave them out.
  if (model.has_costed_parts()) keys["parts"] = kept;
  return keys;
}

}  // namespace meshwright
