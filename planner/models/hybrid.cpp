#include "planner/models/hybrid.h"

#include <algorithm>
#include <string>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/base/integers.h"
#include "planner/base/limits.h"
#include "planner/models/transformer.h"

namespace meshwright {
namespace {

constexpr int64_t kMostTaps = 64;

/// The numbers in one sample's state of a layer.
constexpr int64_t kLargestState = int64_t{1} << 28;

SavedTensor rows_in_turn(const std::vector<SavedTensor>& parts, int64_t heads) {
  std::vector<int64_t> shape = parts.front().shape;
  shape.front() = 0;
  for (const SavedTensor& part : parts) shape.front() += part.shape.front();
  Floats packed;
  for (int64_t head = 0; head < heads; ++head) {
    for (const SavedTensor& part : parts) {
      const auto& values = std::get<Floats>(part.values);
      const int64_t size = std::ssize(values) / heads;
      packed.insert(packed.end(), values.begin() + head * size, values.begin() + (head + 1) * size);
    }
  }
  return {shape, packed};
}

}  // namespace

// A twin's widths are unlike, so that one cannot pass for another.
ModelFields recurrent_fields(const RecurrentWords& words, RecurrentLayer& layer) {
  return {size_field(words.heads, layer.heads, limits::kHeads),
          size_field(words.key_heads, layer.key_heads, limits::kHeads),
          size_field(words.key_dim, layer.key_dim, limits::kHeads, {.twin = 6}),
          size_field(words.value_dim, layer.value_dim, limits::kHeads, {.twin = 5}),
          size_field("conv_kernel", layer.conv_kernel, kMostTaps, {.least = 2})};
}

ModelFields without_fields(ModelFields fields, std::initializer_list<std::string_view> names) {
  std::erase_if(fields,
                [&](const ModelField& field) { return std::ranges::count(names, field.name) > 0; });
  return fields;
}

void check_recurrent_sizes(const Field& field, const RecurrentWords& words,
                           const RecurrentLayer& layer) {
  if (layer.heads % layer.key_heads != 0) {
    reject_sizes(
        field,
        fmt::format("{} cannot be shared equally among {} {}", format_count(layer.heads, "head"),
                    layer.key_heads, words.key_heads_in_messages),
        fmt::format("make `{}` a divisor of `{}`", words.key_heads, words.heads));
  }
  if (layer.heads * layer.key_dim * layer.value_dim > kLargestState) {
    field.reject("input.limit",
                 fmt::format("{} states of {} × {} are more than Meshwright handles", layer.heads,
                             layer.key_dim, layer.value_dim),
                 fmt::format("keep the product of `{}`, `{}` and `{}` at {} or less", words.heads,
                             words.key_dim, words.value_dim, format_count(kLargestState)));
  }
}

void check_recurrent_split(const RecurrentWords& words, const RecurrentLayer& layer,
                           bool copies_keys, const Layout& layout, Diagnostics& diagnostics) {
  const int64_t tp = layout.tp();
  if (layer.key_heads % tp != 0) return;  // `split_counts` reports that.
  const int64_t heads = layer.heads / tp;
  const int64_t key_heads = layer.key_heads / tp;
  const auto fits = [&](int64_t sp) {
    return key_heads % sp == 0 || (copies_keys && sp % key_heads == 0 && heads % sp == 0);
  };
  if (fits(layout.sp())) return;
  std::vector<int64_t> degrees = divisors(heads);
  std::erase_if(degrees, [&](int64_t sp) { return !fits(sp); });
  diagnostics.push_back(
      {"shape.recurrent_heads", layout.ring() > 1 ? "layout.ring" : "layout.ulysses",
       fmt::format("{}{} {}{} do not split over sp {}, and a scan needs all tokens of its heads on "
                   "one rank",
                   copies_keys ? fmt::format("{} heads in ", heads) : "", key_heads,
                   words.key_heads_in_messages, tp > 1 ? fmt::format(" (left by tp {})", tp) : "",
                   layout.sp()),
       fmt::format("make `ring` × `ulysses` one of {}", fmt::join(degrees, ", "))});
}

void pack_modules(SavedTensors& tensors, std::string_view whole, std::string_view stem,
                  std::initializer_list<std::string_view> parts, int64_t heads) {
  const std::string first = fmt::format(".{}{}.", stem, *parts.begin());
  // What comes before and after the module in each name.
  std::vector<std::pair<std::string, std::string>> places;
  for (const auto& [name, tensor] : tensors) {
    const size_t at = name.find(first);
    if (at != name.npos) places.emplace_back(name.substr(0, at), name.substr(at + first.size()));
  }
  for (const auto& [before, after] : places) {
    std::vector<SavedTensor> taken;
    for (const std::string_view part : parts) {
      const std::string name = fmt::format("{}.{}{}.{}", before, stem, part, after);
      taken.push_back(std::move(tensors.at(name)));
      tensors.erase(name);
    }
    tensors[fmt::format("{}.{}.{}", before, whole, after)] = rows_in_turn(taken, heads);
  }
}

void pack_convolutions(SavedTensors& tensors, std::initializer_list<std::string_view> parts,
                       const RecurrentLayer& layer) {
  pack_modules(tensors, "conv1d", "conv1d_", parts);
  const int64_t features = 2 * layer.key_heads * layer.key_dim + layer.heads * layer.value_dim;
  const std::vector<int64_t> flat{features * layer.conv_kernel};
  for (auto& [name, tensor] : tensors) {
    if (name.ends_with(".conv1d.weight") && tensor.shape == flat) {
      tensor.shape = {features, 1, layer.conv_kernel};
    }
  }
}

}  // namespace meshwright
