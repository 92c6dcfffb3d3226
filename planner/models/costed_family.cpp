#include "planner/models/costed_family.h"

#include <string>
#include <utility>
#include <vector>

namespace meshwright {

std::map<std::string_view, CostedFamily>& costed_families() {
  static std::map<std::string_view, CostedFamily> registered;
  return registered;
}

std::unique_ptr<CostedArchitecture> read_costed_part(const Field& field, std::string_view name,
                                                     std::unique_ptr<CostedArchitecture> part) {
  std::vector<std::string_view> among;
  for (const auto& [family_name, family] : costed_families()) {
    if (family.can_be(name)) among.push_back(family_name);
  }
  if (among.empty()) return nullptr;
  Section section(field);
  const Field family = part ? section["family"] : section.required("family", among.front());
  if (const auto index = family.choice(among); index && (!part || part->family != among[*index])) {
    part = costed_families().at(among[*index]).make();
  }
  if (part) {
    part->name = name;
    for (const ModelField& each : part->fields()) {
      const bool is_required = !each.example.empty() && each.write() == 0;
      each.read(is_required ? section.required(each.name, each.example) : section[each.name]);
    }
  } else {
    for (const std::string_view other : among) {
      const auto any = costed_families().at(other).make();
      for (const ModelField& each : any->fields()) each.read(section[each.name]);
    }
  }
  section.reject_unknown_keys();
  return part;
}

nlohmann::ordered_json costed_keys(const CostedPart& part) {
  const auto copy = costed_families().at(part.family).copy(part);
  nlohmann::ordered_json keys{{"family", part.family}};
  for (const ModelField& field : copy->fields()) {
    nlohmann::ordered_json value = field.write();
    if (!value.is_null()) keys[std::string(field.name)] = std::move(value);
  }
  return keys;
}

}  // namespace meshwright
