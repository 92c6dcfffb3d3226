#pragma once

#include <span>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include "planner/nn/model.h"

namespace meshwright {

/// A key of `model` that only some models have.
struct ModelKey {
  std::string_view name;
  EnumTable<Family, bool> families;
  bool needs_experts = false;

  [[nodiscard]] bool applies_to(const Model& model) const {
    return families[model.family] && (!needs_experts || model.experts.count > 0);
  }
};

std::span<const ModelKey> optional_model_keys();

/// A mapping that a plan file reads back as the same model.
nlohmann::ordered_json model_keys(const Model& model);

nlohmann::ordered_json rope_scaling_keys(const RopeScaling& scaling);

}  // namespace meshwright
