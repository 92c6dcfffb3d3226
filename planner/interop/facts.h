#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "planner/interop/dialect.h"
#include "planner/plan/plan.h"

namespace meshwright::interop {

/// The fact, if it is an integer from 0 to the largest count in a plan.
std::optional<int64_t> count_of(const Facts& facts, const std::string& key);

/// Nothing unless all are counts, and their product is one too.
std::optional<int64_t> product_of(const Facts& facts, std::span<const std::string> keys);

/// Nested mappings as dotted keys, and back.
Facts flattened(const nlohmann::ordered_json& sections);
nlohmann::ordered_json nested(const Facts& facts);

/// Takes away a key and all that is nested in it.
void erase_below(const std::string& key, Facts& facts);

/// What a launcher must start. Throws a `Failure` if the nodes would not be alike.
struct Nodes {
  int64_t count;
  int64_t gpus_each;
};
Nodes nodes_of(const Plan& plan, const Layout& layout);

/// What a dialect's tables may ask of a model, under `job`: its `family`, `layers` and `hidden`;
/// and of a diffusion model, whether it `makes` an image or a video.
Facts model_traits(const Model& model);

/// As `layout_keys`, with those that it leaves out while they have their defaults.
nlohmann::ordered_json all_layout_keys(const Layout& layout);

/// All that the plan says. A key that it leaves unknown is absent.
Facts facts_of(const Plan& plan, const Layout& layout);

}  // namespace meshwright::interop
