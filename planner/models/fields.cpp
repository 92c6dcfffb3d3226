#include "planner/models/fields.h"

#include <numeric>
#include <set>

#include <fmt/format.h>

#include "planner/base/limits.h"

namespace meshwright {
namespace {

std::optional<std::vector<int64_t>> read_layers(const Field& field, int64_t depth) {
  std::vector<int64_t> layers;
  if (field.is_list()) {
    for (const Field& item : field.list().value_or(std::vector<Field>{})) {
      if (const auto layer = item.integer(-depth, depth - 1)) layers.push_back(*layer);
    }
    return layers;
  }
  const auto leading = field.integer(0, depth);
  if (!leading) return std::nullopt;
  layers.resize(*leading);
  std::iota(layers.begin(), layers.end(), 0);
  return layers;
}

template <class T>
auto writer_of(const T& member) {
  return [&member] { return nlohmann::ordered_json(member); };
}

}  // namespace

ModelField size_field(std::string_view name, int64_t& size, int64_t most, SizeOptions options) {
  return {name,
          [=, &size](const Field& field) { assign(size, field.integer(options.least, most)); },
          writer_of(size), [=, &size](const Twin&) { cap(size, options.twin.value_or(size)); },
          options.example};
}

ModelField number_field(std::string_view name, double& number, double least, double most) {
  return {name, [=, &number](const Field& field) { assign(number, field.number(least, most)); },
          writer_of(number)};
}

ModelField switch_field(std::string_view name, bool& is_on) {
  return {name, [&](const Field& field) { assign(is_on, field.boolean()); }, writer_of(is_on)};
}

ModelField extent_field(std::string_view name, Extent& extent, int64_t most) {
  return {name, [=, &extent](const Field& field) { assign(extent, read_extent(field, most)); },
          writer_of(extent)};
}

ModelField layers_field(std::string_view name, std::vector<int64_t>& layers, const int64_t& depth) {
  const auto read = [&](const Field& field) {
    assign(layers, read_layers(field, depth > 0 ? depth : limits::kLayers));
  };
  const auto renumber = [&](const Twin& twin) {
    std::vector<int64_t> kept;
    for (int64_t i = 0; i < std::ssize(twin.kept_layers); ++i) {
      if (std::ranges::binary_search(layers, twin.kept_layers[i])) kept.push_back(i);
    }
    layers = kept;
  };
  return {name, read, writer_of(layers), renumber};
}

ModelFields operator+(ModelFields fields, const ModelFields& more) {
  fields.insert(fields.end(), more.begin(), more.end());
  return fields;
}

void number_layers(int64_t depth, std::vector<int64_t>& layers) {
  std::set<int64_t> kept;
  for (const int64_t layer : layers) {
    if (layer >= -depth && layer < depth) kept.insert(layer < 0 ? depth + layer : layer);
  }
  layers.assign(kept.begin(), kept.end());
}

std::optional<Extent> read_extent(const Field& field, int64_t most) {
  const auto items = field.list();
  if (!items) return std::nullopt;
  Extent extent{};
  if (items->size() != extent.size()) {
    field.reject(
        "input.value",
        fmt::format("`{}` has {}, not 3", field.key(), format_count(std::ssize(*items), "number")),
        "write `[frames, height, width]`");
    return std::nullopt;
  }
  for (size_t i = 0; i < extent.size(); ++i) assign(extent[i], (*items)[i].integer(1, most));
  if (std::ranges::min(extent) == 0) return std::nullopt;
  return extent;
}

}  // namespace meshwright
