#include "planner/models/library_keys.h"

#include <stdexcept>

#include <fmt/format.h>

namespace meshwright {
namespace {

const ModelField& field_named(const ModelFields& fields, std::string_view name) {
  const auto found = std::ranges::find(fields, name, &ModelField::name);
  if (found == fields.end()) throw std::logic_error(fmt::format("no field is named `{}`", name));
  return *found;
}

void reject_null(const Field& field) {
  if (field) return;
  field.reject("input.missing_key", fmt::format("`{}` is null", field.key()), "give a number");
}

}  // namespace

void read_spelled(Section& config, std::span<const Spelling> spellings, Architecture& part) {
  const ModelFields fields = part.fields();
  for (const auto& [name, key, fallback] : spellings) {
    const ModelField& field = field_named(fields, name);
    const Field value = fallback.empty() ? config[key] : either(config, key, fallback);
    if (!field.example.empty()) reject_null(value);
    field.read(value);
  }
}

nlohmann::ordered_json write_spelled(std::span<const Spelling> spellings, const Part& part) {
  const auto copy = families().at(part.family).copy(part);
  const ModelFields fields = copy->fields();
  nlohmann::ordered_json config;
  for (const Spelling& each : spellings) {
    config[std::string(each.key)] = field_named(fields, each.field).write();
  }
  return config;
}

Field either(Section& config, std::string_view first, std::string_view second) {
  return config[first] ? config[first] : config[second];
}

int64_t size_of(const Field& field, int64_t most) {
  reject_null(field);
  return field.integer(1, most).value_or(0);
}

bool is_on(const Field& field) { return field.boolean().value_or(false); }

void refuse_not_modelled(const Field& field, std::string_view what) {
  field.reject("input.unsupported",
               fmt::format("`{}` asks for {}, which is not modelled", field.key(), what),
               "give the sizes of the nearest model by hand, with `family`");
}

void warn_not_modelled(const Field& field, std::string_view value, std::string_view instead) {
  field.warn("shape.not_modelled",
             fmt::format("`{}` is {}, which is not modelled", field.key(), value),
             fmt::format("the layout is still checked, with {}", instead));
}

}  // namespace meshwright
