#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/base/field.h"
#include "planner/job/layout.h"
#include "planner/job/workload.h"

namespace meshwright {

/// What a model is shrunk for, to make its twin.
struct Twin {
  const Layout& layout;
  std::vector<int64_t> kept_layers;  ///< Sorted.
  int64_t seq_len;
  int64_t heads = 0;  ///< 0 keeps them.
};

/// A key of `model` in a plan, bound to a member of one part. The member's first value is the
/// default.
struct ModelField {
  std::string_view name;
  std::function<void(const Field&)> read;
  std::function<nlohmann::ordered_json()> write;  ///< Null leaves the key out.
  std::function<void(const Twin&)> shrink;        ///< Empty if the twin keeps it.
  std::string_view example;  ///< If there is one, the key is required while the member is 0.
  bool needs_experts = false;
};

using ModelFields = std::vector<ModelField>;

struct SizeOptions {
  int64_t least = 1;
  std::optional<int64_t> twin;  ///< The most that a twin has.
  std::string_view example;
};

ModelField size_field(std::string_view name, int64_t& size, int64_t most, SizeOptions options = {});
ModelField number_field(std::string_view name, double& number, double least, double most);
ModelField switch_field(std::string_view name, bool& is_on);
ModelField extent_field(std::string_view name, Extent& extent, int64_t most);
/// Some of `depth` layers: a list in which -1 is the last, or the number of leading ones.
ModelField layers_field(std::string_view name, std::vector<int64_t>& layers, const int64_t& depth);

/// The fields of `more` after those of `fields`.
ModelFields operator+(ModelFields fields, const ModelFields& more);

/// Counts the negative numbers of a `layers_field` from the end, drops what a smaller depth has cut
/// off, and sorts the rest.
void number_layers(int64_t depth, std::vector<int64_t>& layers);

/// `[frames, height, width]`.
std::optional<Extent> read_extent(const Field& field, int64_t most);

inline void cap(int64_t& size, int64_t most) { size = std::min(size, most); }

}  // namespace meshwright
