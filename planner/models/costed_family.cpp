#include "planner/models/costed_family.h"

#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

namespace meshwright {

std::map<std::string_view, CostedFamily>& costed_families() {
  static std::map<std::string_view, CostedFamily> registered;
  return registered;
}

ModelField levels_field(std::string_view name, std::vector<int64_t>& numbers, int64_t least,
                        int64_t most) {
  const auto read = [=, &numbers](const Field& field) {
    const auto items = field.list();
    if (!items) return;
    if (std::ssize(*items) > kVaeLevels) {
      field.reject("input.limit", fmt::format("`{}` has too many levels", field.key()),
                   fmt::format("list at most {}", kVaeLevels));
      return;
    }
    numbers.clear();
    for (const Field& item : *items) numbers.push_back(item.integer(least, most).value_or(least));
  };
  return {name, read, [&numbers] { return nlohmann::ordered_json(numbers); }};
}

void read_as_fields(Section& config, CostedArchitecture& part,
                    std::initializer_list<std::pair<std::string_view, std::string_view>> keys) {
  const ModelFields fields = part.fields();
  for (const auto& [name, key] : keys) {
    const auto index = std::ranges::find(fields, name, &ModelField::name) - fields.begin();
    fields.at(index).read(config[key]);
  }
}

std::unique_ptr<CostedArchitecture> read_costed_part(const Field& field, std::string_view name,
                                                     std::unique_ptr<CostedArchitecture> part) {
  std::vector<std::string_view> among;
  for (const auto& [family_name, family] : costed_families()) {
    if (family.can_be(name)) among.push_back(family_name);
  }
  Section section(field);
  const Field family = part ? section["family"] : section.required("family", among.front());
  if (const auto index = family.choice(among); index && (!part || part->family != among[*index])) {
    part = costed_families().at(among[*index]).make();
  }
  const auto dtype = section["dtype"].choice(kNames<Format>);
  if (part) {
    part->name = name;
    if (dtype) part->dtype = static_cast<Format>(*dtype);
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
  if (part.dtype) keys["dtype"] = name_of(*part.dtype);
  for (const ModelField& field : copy->fields()) {
    nlohmann::ordered_json value = field.write();
    if (!value.is_null()) keys[std::string(field.name)] = std::move(value);
  }
  return keys;
}

}  // namespace meshwright
