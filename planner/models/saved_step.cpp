#include "planner/models/saved_step.h"

#include <functional>
#include <numeric>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "planner/base/diagnostic.h"

namespace meshwright {

SavedTensor saved_feed(const TestBatch& batch, Feed feed, int64_t tokens, int64_t features) {
  Floats values(batch.workload.global_batch * tokens * features);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = batch.real(feed, i / features / tokens, i / features % tokens, i % features);
  }
  return {{batch.workload.global_batch, tokens, features}, values};
}

void rename_tensors(SavedTensors& tensors, std::span<const Renaming> renamings) {
  for (auto& [name, tensor] : std::exchange(tensors, {})) {
    std::string changed = name;
    for (const auto& [from, to] : renamings) boost::replace_first(changed, from, to);
    tensors[changed] = std::move(tensor);
  }
}

void subtract_one(SavedTensors& tensors, TensorsOf kind, std::string_view ending) {
  for (auto& [name, tensor] : tensors) {
    if (kind != TensorsOf::weights || !name.ends_with(ending)) continue;
    for (float& value : std::get<Floats>(tensor.values)) value -= 1;
  }
}

SavedTensor transposed(const SavedTensor& tensor) {
  std::vector<int64_t> shape = tensor.shape;
  const int64_t rows = shape.rbegin()[1];
  const int64_t columns = shape.back();
  std::swap(shape.rbegin()[1], shape.back());
  const auto& values = std::get<Floats>(tensor.values);
  Floats swapped(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t within = i % (rows * columns);
    swapped[i - within + within % columns * rows + within / columns] = values[i];
  }
  return {shape, swapped};
}

SavedTensor stacked(const std::vector<SavedTensor>& tensors, size_t dim) {
  std::vector<int64_t> shape = tensors.front().shape;
  const auto at = shape.begin() + static_cast<ptrdiff_t>(dim);
  const int64_t outer = std::accumulate(shape.begin(), at, int64_t{1}, std::multiplies{});
  const int64_t inner = std::accumulate(at, shape.end(), int64_t{1}, std::multiplies{});
  Floats values;
  for (int64_t i = 0; i < outer; ++i) {
    for (const SavedTensor& tensor : tensors) {
      const auto first = std::get<Floats>(tensor.values).begin() + i * inner;
      values.insert(values.end(), first, first + inner);
    }
  }
  shape.insert(at, std::ssize(tensors));
  return {shape, values};
}

SavedTensor take_experts(SavedTensors& tensors, const std::string& module, std::string_view name) {
  std::vector<SavedTensor> experts;
  while (auto next = tensors.extract(fmt::format("{}.{}.{}", module, experts.size(), name))) {
    experts.push_back(std::move(next.mapped()));
  }
  return stacked(experts, 0);
}

void refuse_to_save(const std::string& why, std::string help) {
  throw Failure(Diagnostic{.rule = "input.nothing_to_save",
                           .message = fmt::format("the step cannot be saved: {}", why),
                           .help = std::move(help)});
}

}  // namespace meshwright
