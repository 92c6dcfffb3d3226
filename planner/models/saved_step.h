#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "planner/ir/attributes.h"
#include "planner/job/workload.h"

// What `check --save` writes, for transformers or diffusers to repeat the step.
namespace meshwright {

using Floats = std::vector<float>;

struct SavedTensor {
  std::vector<int64_t> shape;
  std::variant<Floats, std::vector<int64_t>> values;  ///< Row-major.
};

using SavedTensors = std::map<std::string, SavedTensor>;

enum class TensorsOf : uint8_t { weights, gradients };

/// The step's data, as a feed gives it for a position of a sample.
struct TestBatch {
  const Workload& workload;
  std::function<int64_t(Feed, int64_t sample, int64_t position)> id;
  std::function<float(Feed, int64_t sample, int64_t position, int64_t feature)> real;
};

/// A feed as [sample, position, feature].
SavedTensor saved_feed(const TestBatch& batch, Feed feed, int64_t tokens, int64_t features);

using Renaming = std::pair<std::string_view, std::string_view>;

/// Replaces the first occurrence of each text in each name, in turn.
void rename_tensors(SavedTensors& tensors, std::span<const Renaming> renamings);

/// For norms that the library computes with 1 + w: the weights whose names end so.
void subtract_one(SavedTensors& tensors, TensorsOf kind, std::string_view ending);

/// Swaps the last two dimensions.
SavedTensor transposed(const SavedTensor& tensor);

/// Tensors of one shape, laid along a new dimension before their `dim`-th.
SavedTensor stacked(const std::vector<SavedTensor>& tensors, size_t dim);

/// Removes the tensors `{module}.0.{name}`, `{module}.1.{name}` and so on, and gives them stacked.
SavedTensor take_experts(SavedTensors& tensors, const std::string& module, std::string_view name);

[[noreturn]] void refuse_to_save(const std::string& why, std::string help);

}  // namespace meshwright
